"""A statement's rows as splits, whose batches have their table's types, key and row numbers."""

from collections.abc import Iterator, Sequence

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.reader import Cells, Reader, Relation, Rows, Select
from rowmill.formats.typed_frames import rows_a_batch
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.native import NativeColumn
from rowmill.model.protocols import Context
from rowmill.model.reject import Layout


class TableSplit(Struct, frozen=True):
    """Some rows of a table or query."""

    source: str
    dialect: str
    relation: Relation
    rows: Rows | None
    """None stands for no rows."""
    first_line: int
    table: str | None
    """The name of the source's declared table, if it has several."""
    fixed: bool
    """See `Batch.fixed`."""
    position: object = None
    continues: bool = False

    def decode(self) -> Batch:
        columns, key = self.relation.columns, tuple(self.relation.key)
        if self.rows is None:
            cells = Cells({column.name: pl.Series(dtype=_or_text(column.dtype)) for column in columns})
        else:
            cells = self.rows.decode()
        frame = frames.frame_of({column.name: cells.values[column.name] for column in columns})
        origin = Origin(
            self.source, Layout("sql", key=key), _RawRows(cells), frame.height, self.first_line, self.table
        )
        batch = Batch(origin, first_rows(frame.height), frame=frame)
        batch.fixed = self.fixed
        batch.natives = {
            column.name: NativeColumn(
                self.dialect,
                column.types,
                column.required,
                (key.index(column.name), len(key)) if column.name in key else None,
                cells.texts.get(column.name),
                cells.unheld.get(column.name, {}),
                column.is_number,
            )
            for column in columns
        }
        batch.reject(cells.faults)
        return batch


def table_splits(
    reader: Reader, select: Select, context: Context, *, table: str | None = None, first_line: int = 1
) -> Iterator[TableSplit]:
    """Yield at least one split, so that a table without rows has its columns.

    Args:
        reader: A reader that has begun.
        select: The statement.
        context: The run's context.
        table: The name of the source's declared table, if it has several.
        first_line: The number of the first row.
    """
    relation, line = select.relation, first_line
    source = f"{reader.name} (table {relation.name})" if relation.name else f"{reader.name} (query)"
    is_typed = all(column.dtype != pl.Null for column in relation.columns)
    fixed = is_typed and (context.one_input or table is not None)
    for rows in reader.stream(select, rows_a_batch(len(relation.columns))):
        yield TableSplit(source, reader.dialect, relation, rows, line, table, fixed)
        line += len(rows)
    if line == first_line:
        yield TableSplit(source, reader.dialect, relation, None, line, table, fixed)


def _or_text(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if dtype == pl.Null else dtype


class _RawRows(Sequence[bytes]):
    """The raw text of rows, as that of a Parquet file's. An unheld value is its text."""

    def __init__(self, cells: Cells) -> None:
        self._frame, self._unheld = frames.frame_of(dict(cells.values)), cells.unheld

    def __len__(self) -> int:
        return self._frame.height

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        columns = frames.columns_of(self._frame.slice(row, 1))
        columns |= {name: pl.Series([texts[row]]) for name, texts in self._unheld.items() if row in texts}
        try:
            return frames.FrameTexts(frames.frame_of(columns), typed=True)[0]
        except (RecursionError, ValueError):  # JSON that the database holds, and Python cannot decode
            texts = {name: frames.comparable(each) for name, each in columns.items()}
            return frames.FrameTexts(frames.frame_of(texts), typed=True)[0]
