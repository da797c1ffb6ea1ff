"""The tables of a run's sources: which sinks can take them, and which have had a batch."""

from collections.abc import Iterator, Sequence
from typing import Any

from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Sink
from rowmill.model.reject import Layout
from rowmill.model.tables import MAIN_TABLE, Table


class DeclaredTables:
    """The tables of a run. `with_rows` has those that are not views, by name."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.with_rows: dict[str | None, Table] = {}
        for table in tables:
            if not table.is_view and self.with_rows.setdefault(table.name or None, table) is not table:
                raise UsageError(f"two tables are called {table.name}: load them in separate runs")
        self.names = [name for name in self.with_rows if name]
        self._unseen = dict(self.with_rows)
        self._stored = [table for table in self.with_rows.values() if table.is_stored]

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
        if origin.table not in self.with_rows:
            raise RowmillError(f"records from {origin.source} are for {origin.table}, not a declared table")
        self._unseen.pop(origin.table, None)

    def is_for(self, sink: Sink[Any], origin: Origin) -> bool:
        """Whether a sink takes this batch. Only some sinks take those of temporary tables."""
        return not self.with_rows[origin.table].temporary or sink.spec.tables == "all"

    def params_left_out(self, sink: Sink[Any]) -> list[str]:
        """Return the names of the tables whose `params` this sink cannot keep."""
        return [] if sink.spec.holds_params else [table.name for table in self._stored if table.params]

    def missing_batches(self, source: str) -> Iterator[Batch]:
        """Yield an empty batch for each table that has had none, so that its output has its columns."""
        for name, table in list(self._unseen.items()):
            origin = Origin(source, Layout("jsonl"), [], 0, table=name)
            if table is MAIN_TABLE:
                yield Batch(origin, [], dicts=[])
                continue
            from rowmill.schema.table_frames import empty_frame

            batch = Batch(origin, [], frame=empty_frame(table))
            batch.schema, batch.fixed, batch.spells_nan = table.schema, True, True
            yield batch
