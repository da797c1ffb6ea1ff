"""Devo's two routes for a lookup, and the receiving end of one."""
