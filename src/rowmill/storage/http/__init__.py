"""HTTP and HTTPS: connections, and downloads that resume."""
