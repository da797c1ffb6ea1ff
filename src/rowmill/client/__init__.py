"""A client of the matching API. It needs no extra."""
