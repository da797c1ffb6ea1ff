"""Many rows in one SQLite statement give the same table and faults as one row in each."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.connectors.sql.sqlite import connection
from rowmill.model.protocols import Context

TABLES = [
    "(id INTEGER PRIMARY KEY, n INTEGER)",
    "(id INTEGER PRIMARY KEY, n INTEGER) STRICT",
    "(id TEXT PRIMARY KEY, n INTEGER NOT NULL CHECK (n <> 2))",
    "(id TEXT PRIMARY KEY ON CONFLICT IGNORE, n INTEGER UNIQUE ON CONFLICT REPLACE)",
]
CELLS = st.sampled_from([*"0123456789", "x", None])
ROWS = st.lists(st.tuples(CELLS, CELLS), max_size=14)


def loaded(definition, insert):
    database = connection.SqliteConnection("test", ":memory:")
    database.begin(Context(print, print), defer_constraints=False)
    database.execute(f"CREATE TABLE t {definition}")
    result = insert(database), database.execute("SELECT * FROM t ORDER BY rowid")
    database.close()
    return result


@given(st.sampled_from([*TABLES, "(id INTEGER, n INTEGER) STRICT"]), ROWS, st.booleans())
def test_rows_in_one_statement_fare_as_they_would_alone(definition, rows, upserts):
    key = ["id"] if upserts and definition in TABLES else []
    frame = pl.DataFrame(rows, {"id": pl.String, "n": pl.String}, orient="row")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "MAX_PARAMETERS", 6)
        patch.setattr(connection, "CELLS_A_SLICE", 12)
        together = loaded(definition, lambda database: database.insert_rows("t", frame, key))
    assert together == loaded(
        definition, lambda database: database.insert_each("t", ["id", "n"], rows, key, None)
    )
