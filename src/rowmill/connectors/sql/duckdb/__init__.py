"""DuckDB: `duckdb:///relative.duckdb`, or four slashes for an absolute path."""
