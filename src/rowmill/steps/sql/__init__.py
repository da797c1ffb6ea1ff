"""SQL expressions over one record: parsed by sqlglot, and worked out by Polars a column at a time."""
