"""SQLite: `sqlite:///relative.db`, or four slashes for an absolute path."""
