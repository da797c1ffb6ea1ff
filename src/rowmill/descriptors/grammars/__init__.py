"""Grammars: each turns one source of a descriptor into records."""
