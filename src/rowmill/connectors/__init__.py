"""Where bytes and messages live."""
