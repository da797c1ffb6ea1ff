"""Splits that hold only some of the rows that were read."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from rowmill.connectors.sql.reader import Cells, Rows
from rowmill.connectors.sql.table_splits import TableSplit
from rowmill.model.batch import Batch


class _DecodedRows(Struct, frozen=True):
    cells: Cells
    count: int

    def __len__(self) -> int:
        return self.count

    def decode(self) -> Cells:
        return self.cells


class PartlyDelivered(Struct, frozen=True):
    """A split of which some sinks have some rows already."""

    split: TableSplit
    had: Mapping[int, Collection[int]]
    """See `Origin.had`."""
    position: object = None
    continues: bool = False

    def decode(self) -> Batch:
        batch = self.split.decode()
        batch.origin.had = self.had
        return batch


def chosen(cells: Cells, rows: list[int]) -> Rows:
    """Return the rows at these indexes."""
    places = {row: place for place, row in enumerate(rows)}
    unheld = {
        name: {places[row]: text for row, text in texts.items() if row in places}
        for name, texts in cells.unheld.items()
    }
    some = Cells(
        {name: column.gather(rows) for name, column in cells.values.items()},
        unheld,
        {name: column.gather(rows) for name, column in cells.texts.items()},
        {places[row]: fault for row, fault in cells.faults.items() if row in places},
    )
    return _DecodedRows(some, len(rows))
