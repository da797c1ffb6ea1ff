"""Delta Lake tables, on the local disk or on S3, through the `deltalake` library."""
