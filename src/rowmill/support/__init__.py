"""Plumbing that knows nothing of records: atomic files, spools, signals, retries, URLs and keys."""
