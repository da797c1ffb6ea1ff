"""Database tables as sinks."""
