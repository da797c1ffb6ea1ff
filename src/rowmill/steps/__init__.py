"""What is done to records between a source and the sinks."""
