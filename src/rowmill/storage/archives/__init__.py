"""Zip and tar archives: their members are listed and read in place, and never extracted."""
