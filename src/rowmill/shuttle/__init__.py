"""Log schemas, the typed loggers that are generated from them, and the pipeline that receives their logs."""
