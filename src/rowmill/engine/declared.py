"""The tables that a run's sources declare: which sinks can take them, and which have had a batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Sink
from rowmill.model.reject import Layout

if TYPE_CHECKING:
    from rowmill.model.tables import Table


class DeclaredTables:
    """The declared tables of a run. `with_rows` has those that are not views, by name."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.with_rows: dict[str | None, Table] = {}
        for table in tables:
            if not table.is_view and self.with_rows.setdefault(table.name, table) is not table:
                raise UsageError(f"two tables are called {table.name}: load them in separate runs")
        self._unseen = dict(self.with_rows)
        self._stored = [table for table in tables if table.is_stored]

    def check_sink(self, sink: Sink[Any]) -> None:
        """Raise `UsageError` if a sink holds one table, and the run has several."""
        if len(self._stored) > 1 and sink.spec.tables == "one":
            names = ", ".join(table.name for table in self._stored)
            raise UsageError(
                f"{sink.name} holds one table, and there are {len(self._stored):,} ({names}): "
                "name a folder, or a database with no table in its URL"
            )

    def see(self, origin: Origin) -> None:
        """Note that a batch's table has had one. Raises if the table was not declared."""
        if self.with_rows and origin.table not in self.with_rows:
            raise RowmillError(f"records from {origin.source} are for {origin.table}, not a declared table")
        self._unseen.pop(origin.table, None)

    def is_for(self, sink: Sink[Any], origin: Origin) -> bool:
        """Whether a sink takes this batch. Only some sinks take those of temporary tables."""
        table = self.with_rows.get(origin.table)
        return table is None or not table.temporary or sink.spec.tables == "all"

    def params_left_out(self, sink: Sink[Any]) -> list[str]:
        """Return the names of the tables whose `params` this sink cannot keep."""
        return [] if sink.spec.holds_params else [table.name for table in self._stored if table.params]

    def missing_batches(self, source: str) -> Iterator[Batch]:
        """Yield an empty batch for each table that has had none, so that its output has its columns."""
        from rowmill.schema.table_frames import empty_frame

        for table in list(self._unseen.values()):
            origin = Origin(source, Layout("jsonl"), [], 0, table=table.name)
            batch = Batch(origin, [], frame=empty_frame(table))
            batch.schema, batch.fixed, batch.spells_nan = table.schema, True, True
            yield batch
