"""DuckDB files in tests, read and written by DuckDB itself."""

import duckdb

NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
BASE = "duckdb:///shop.duckdb"


def in_duckdb(statement, path="shop.duckdb"):
    with duckdb.connect(str(path), config=NO_EXTENSIONS) as connection:
        return connection.execute("SET TimeZone = 'UTC'").execute(statement).fetchall()


def as_text(table="t", path="shop.duckdb"):
    """Each value as DuckDB spells it."""
    return in_duckdb(f"SELECT COLUMNS(*)::VARCHAR FROM {table}", path)


def types_of(table="t", path="shop.duckdb"):
    return {name: kind for name, kind, *_ in in_duckdb(f"DESCRIBE {table}", path)}
