"""HTTP: the matching API, the log collector's routes, and pages."""
