"""A small source of declared tables, which uses a database's session as a real one does."""

import polars as pl

from rowmill.descriptors.dbapi.script_session import script_session
from rowmill.formats.base import Decoded
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols import Source, SourceSpec
from rowmill.model.reject import Fault, Layout
from rowmill.model.schema import Constraints, Field, Schema
from rowmill.model.tables import Table
from rowmill.schema.table_frames import empty_frame

BAD = object()
"""A row that the source rejects."""

_TYPES = {"smallint": "integer", "integer": "integer", "bigint": "integer", "timestamp": "datetime"}
_TYPES |= {
    "real": "number",
    "double precision": "number",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
}


def table(name, columns=None, key=(), required=(), namespace="sky", **settings):
    columns = columns or {"id": "integer", "name": "text"}
    fields = tuple(
        Field(
            column,
            "array" if "[" in kind else _TYPES.get(kind, "string"),
            constraints=Constraints(required=column in required),
        )
        for column, kind in columns.items()
    )
    return Table(name, namespace, Schema(fields, tuple(key)), columns, **settings)


class Declaring(Source):
    """`events` are (table name, rows), or functions that are called with each session."""

    name = "made.rd"
    spec = SourceSpec(tables="built")
    gains_from_workers = False

    def __init__(self, tables, *events, updating=False):
        self._declared, self._events, self._updating = tables, events, updating

    def open(self, context):
        self.tables, self._sessions = self._declared, context.sessions

    def splits(self):
        made = []
        for session in self._sessions:
            for each in reversed(self.tables):
                if not self._updating and session.exists(each):
                    session.drop(each)
            for each in self.tables:
                if not session.exists(each):
                    session.create(each)
                    made.append((session, each))
        lines = dict.fromkeys((each.name for each in self.tables), 1)
        for event in self._events:
            if callable(event):
                yield None
                for session in self._sessions or [None]:
                    event(session and script_session(session))
            else:
                name, rows = event
                yield Decoded(self._batch(name, rows, lines[name]))
                lines[name] += len(rows)
        yield None
        for session, each in made:
            session.finish(each)

    def _batch(self, name, rows, first_line):
        declared = next(each for each in self.tables if each.name == name)
        dtypes = empty_frame(declared).schema
        cells = [[None] * len(dtypes) if row is BAD else row for row in rows]
        frame = frames.frame_of(
            {
                column: pl.Series([row[place] for row in cells], dtype=dtype)
                for place, (column, dtype) in enumerate(dtypes.items())
            }
        )
        texts = [b"record %d" % (first_line + row) for row in range(len(rows))]
        origin = Origin("in.txt", Layout("text"), texts, len(rows), first_line, name)
        batch = Batch(origin, range(len(rows)), frame=frame)
        batch.schema, batch.fixed, batch.spells_nan = declared.schema, True, True
        batch.reject({index: Fault("is bad") for index, row in enumerate(rows) if row is BAD})
        return batch
