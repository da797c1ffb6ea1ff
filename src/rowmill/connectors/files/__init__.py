"""Sources and sinks of files: local, on S3, over HTTP, and in pipes."""
