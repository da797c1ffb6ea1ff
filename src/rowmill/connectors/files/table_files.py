"""The records of named tables, which wait to be written as one file for each table."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec import structs

from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.partitioning import Payload
from rowmill.connectors.files.partitions import FolderOptions, Partitions, Settle
from rowmill.model import spelling, values
from rowmill.model.batch import Batch
from rowmill.model.names import safe_name
from rowmill.model.protocols import Context
from rowmill.model.tables import Table


class TableFiles(Partitions):
    """Each table is a partition, whose file has the table's name. Its params may have another."""

    _is_fitted = False

    def __init__(self, name: str, options: FolderOptions) -> None:
        super().__init__(name, None, options)
        self.ending = self.ending.replace("votable", "vot")
        self.spec = structs.replace(self.spec, tables="all", holds_params=True, rolls=False, cpu_bound=True)
        self.encode = partial(_whole, self._writer.encoder())

    def open(self, context: Context) -> None:
        super().open(context)
        self.folders = {table.name: None for table in context.tables if not table.is_view}
        self._limit = len(self.folders)

    def write_all(self, store: FolderStore, settle: Settle) -> None:
        for stem, table in stems_of(self._context.tables).items():
            with store.create("", _unnumbered(f"{stem}.{self.ending}")) as file:
                self.write(table.name, file, context=structs.replace(self._context, tables=[table]))
            if table.params and not self._writer.holds_params:
                with store.create("", _unnumbered(f"{stem}.params.json")) as file:
                    file.write(msgspec.json.format(values.lenient_line(spelling.spelt(table.params))) + b"\n")


def _unnumbered(name: str) -> Callable[[int], str]:
    return lambda _: name


def _whole(encode: Callable[[Batch], Any], batch: Batch) -> Payload:
    return {str(batch.origin.table): encode(batch)}, set()


def stems_of(tables: Sequence[Table]) -> dict[str, Table]:
    """Name each table's files. Some file systems take `Main` for `main`, so the later gets a number."""
    stems: dict[str, tuple[str, Table]] = {}
    for table in (each for each in tables if not each.is_view):
        name = safe_name(table.name).replace(".", "%2E")
        choices = (f"{name}~{number}" if number > 1 else name for number in count(1))
        stem = next(each for each in choices if each.lower() not in stems)
        stems[stem.lower()] = stem, table
    return dict(stems.values())
