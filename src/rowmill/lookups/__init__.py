"""Named, keyed, typed tables: kept locally, sent to Devo, and joined to records."""
