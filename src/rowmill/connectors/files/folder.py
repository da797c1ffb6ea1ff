"""A folder of files, one for each table or for each value of some fields. All appear, or none."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import polars as pl
from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.drift import MAX_FOLLOWED_COLUMNS
from rowmill.connectors.files.folder_columns import FolderColumns, columns_of_parts
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.partitioning import Payload
from rowmill.connectors.files.partitions import FolderOptions, Partitions
from rowmill.connectors.files.table_files import TableFiles, stems_of
from rowmill.formats.base import format_of
from rowmill.formats.formula_guard import unguarded_name
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context, EncodedBatch, Sink, WriteResult
from rowmill.model.reject import TYPED_FORMATS
from rowmill.model.tables import Table, TableSet
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

_DATABASES = (".db", ".sqlite", ".sqlite3")
_STORES = {
    "file": ("connectors.files.local_folder", "LocalFolder"),
    "s3": ("connectors.files.s3_folder", "S3Folder"),
    **dict.fromkeys(["sftp", "gs", "az"], ("connectors.files.remote_folder", "FsspecFolder")),
}


class FolderSink(Sink[Any]):
    """Splits the records among files, and gives the files to the store of the folder's scheme."""

    Options = FolderOptions

    def __init__(
        self, location: Location, *, part: str | None = None, tables: TableSet = "one", **options: Any
    ) -> None:
        """A `part` is added to the folder as files named `part-PART`, and named `tables` as a file each.

        Those replace only files of the same names. Otherwise the whole folder is replaced.
        """
        self.made_from, self.name = (location, options), f"{str(location).rstrip('/')}/"
        self._options = parse_options(FolderOptions, options, self.name)
        self._by_table = tables != "one"
        if self._by_table:
            if location.path.lower().endswith(_DATABASES) and not os.path.isdir(location.path):
                raise UsageError(f"write sqlite:///{location} for a database, or {self.name} for a folder")
            self._partitions: Partitions = TableFiles(self.name, self._options)
            part = os.urandom(4).hex()  # other runs may be adding other tables
        else:
            self._partitions = Partitions(self.name, part, self._options)
        self._part, self.format, spec = part, self._partitions.format, self._partitions.spec
        kind = registry.import_part(*_STORES[location.scheme], f"the {location.scheme} folder sink")
        self._store: FolderStore = kind(location, self.name, part)
        self._store.is_part_random = self._by_table
        has_columns = self.format in TYPED_FORMATS or (self.format in ("csv", "tsv") and bool(part))
        self._shares_columns = has_columns and not self._by_table
        is_nameless = self._by_table and os.path.basename(str(self._store.path)) in ("", ".", "..")
        path = None if is_nameless else self._store.path
        self.spec = structs.replace(spec, may_shrink=self._options.allow_shrink, path=path)
        self._folder_columns: FolderColumns | None = None
        self._room = MAX_FOLLOWED_COLUMNS
        if self._options.new_columns and self.format not in TYPED_FORMATS:
            raise UsageError(
                f"new-columns is for tables, and folders of Parquet, Arrow or Avro: not {self.format}",
                "new_columns",
            )

    @property
    def temporary(self) -> str | None:
        return self._store.temporary

    def files(self, tables: Sequence[Table]) -> list[str]:
        if not (self._by_table and self._store.path):
            return [self.spec.path] if self.spec.path else []
        return [*self._paths(tables, self._partitions.ending), *self._paths(tables, "params.json")]

    def open(self, context: Context) -> None:
        self._partitions.open(context)
        self._store.open(context)
        stems = stems_of(context.tables) if self._by_table else ()
        with interruptible():
            names = [f"{stem}.{self._partitions.ending}" for stem in stems]
            self._replaced = self._store.files_called(names, self.format) if names else []
        if self._replaced and not context.overwrite:
            raise RowmillError.public(
                f"{self._replaced[0].name} already exists: pass --overwrite to replace it"
            )
        if self._shares_columns:  # a part that joins others takes their columns
            with interruptible():
                earlier = {} if self._part is None else self._earlier_columns()
            self._folder_columns = FolderColumns(
                earlier,
                context,
                typed=self.spec.typed,
                name=self.name,
                new_columns=self._options.new_columns,
            )
            self._folder_columns.room, self._add_change = self._room, context.add_change
            self.spec = self._folder_columns.added_to(self.spec)

    def succeed(self, previous: Self) -> None:
        self._room = previous._folder_columns.room if previous._folder_columns else previous._room

    def survey(self, encoded: EncodedBatch[Batch]) -> None:
        assert self._folder_columns is not None
        self._folder_columns.survey(encoded.payload)

    def encoder(self) -> Callable[[Batch], Payload | Batch]:
        """Return the encoder. If the folder's columns decide, `write` encodes: `open` may find them anew."""
        return Batch.part if self._shares_columns else self._partitions.encode

    def write(self, encoded: EncodedBatch[Payload | Batch]) -> WriteResult:
        keeps_empty = self._part is None or self._by_table
        if not isinstance(batch := encoded.payload, Batch):
            self._partitions.hold(batch, is_wanted=bool(encoded.rows) or keeps_empty)
            return WriteResult.for_all(encoded)
        assert self._folder_columns is not None
        with interruptible():
            self._folder_columns.fit(batch)
            payload = self._partitions.encode(batch)
        self._partitions.hold(payload, is_wanted=bool(batch.rows) or keeps_empty)
        return WriteResult(Counter({encoded.origin.table: len(batch)}), batch.rejects)

    def would_erase_records(self) -> bool:
        earlier = self._store.earlier_files(self._format_of_part) if self._part is None else self._replaced
        return not self._options.allow_shrink and any(file.has_records() for file in earlier)

    def has_earlier_records(self) -> bool:
        earlier = self._replaced if self._by_table else self._store.earlier_files(self._format_of_part)
        return any(file.has_records() for file in earlier)

    def prepare_commit(self) -> None:
        self._partitions.check_fields()
        settle = self._folder_columns.settled if self._folder_columns and self.spec.typed else None
        with interruptible():
            self._check_new_columns()
            self._partitions.write_all(self._store, settle)
            self._store.prepare_commit()

    def commit(self) -> None:
        self._store.commit()
        for change in (
            self._folder_columns.changes() if self._folder_columns and self._partitions.folders else ()
        ):
            self._add_change(change)
        self._partitions.close()

    def abort(self) -> WriteResult:
        self._partitions.close()
        self._store.abort()
        return WriteResult()

    def clear(self, temporary: str | None) -> None:
        self._store.clear(temporary)

    def commit_token(self) -> Any:
        return None if self._by_table else self._store.commit_token()

    def has_committed(self, context: Context, token: Any) -> bool:
        return self._store.has_committed(context, token)

    def _paths(self, tables: Sequence[Table], ending: str) -> list[str]:
        return [os.path.join(str(self._store.path), f"{stem}.{ending}") for stem in stems_of(tables)]

    def _format_of_part(self, name: str) -> str | None:
        """Return the format of a part, or None if a file of this name is no part."""
        if not name.startswith("part-"):
            return None
        # Logs end in .tsv too, and have no header.
        return self.format if name.endswith(f".{self._partitions.ending}") else format_of(name) or self.format

    def _earlier_columns(self) -> dict[str, pl.DataType]:
        own = re.compile(rf"/part-{re.escape(str(self._part))}-[0-9]+\.[^/]*$")
        parts = self._store.earlier_files(self._format_of_part)
        columns = columns_of_parts(
            each for each in parts if each.format == self.format and not own.search(each.name)
        )
        if self._options.for_spreadsheet:
            return {unguarded_name(name): dtype for name, dtype in columns.items()}
        return columns

    def _check_new_columns(self) -> None:
        """Raise before the commit if a run that began at the same time gave new columns other types."""
        mine = self._folder_columns
        adds_files = self._part and self._partitions.folders
        if not (mine and self.spec.typed and adds_files and mine.types != mine.earlier):
            return
        for name, dtype in self._earlier_columns().items():
            if dtype not in (mine.types.get(name, dtype), mine.earlier.get(name)):
                raise RowmillError.public(
                    f"another run has just given {name} another type in {self.name}. Run again"
                )
