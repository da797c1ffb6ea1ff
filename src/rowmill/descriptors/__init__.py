"""DaCHS resource descriptors, as a source of several tables."""
