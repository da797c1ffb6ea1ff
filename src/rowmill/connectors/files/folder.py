"""A folder of files, one for each value of some fields. It appears whole, or not at all."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.files.folder_columns import FolderColumns, columns_of_parts
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.partitions import FolderOptions, Partitions, Payload
from rowmill.formats.base import format_of
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, EncodedBatch, Sink, WriteResult
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

_STORES = {
    "file": ("connectors.files.local_folder", "LocalFolder"),
    "s3": ("connectors.files.s3_folder", "S3Folder"),
}


class FolderSink(Sink[Any]):
    """Partitions the records, and gives the files to the store of the folder's scheme."""

    Options = FolderOptions

    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        """A `part` is added to the folder as files named `part-PART`, one by one, replacing only those."""
        self._part, self.made_from = part, (location, options)
        self.name = f"{str(location).rstrip('/')}/"
        self._options = parse_options(FolderOptions, options, self.name)
        self._partitions = Partitions(self.name, part, self._options)
        self.format, spec = self._partitions.format, self._partitions.spec
        kind = registry.import_part(*_STORES[location.scheme], f"the {location.scheme} folder sink")
        self._store: FolderStore = kind(location, self.name, part)
        self._shares_columns = self.format == "parquet" or (self.format in ("csv", "tsv") and bool(part))
        self.spec = structs.replace(spec, refuses=spec.refuses or self._shares_columns, path=self._store.path)
        self._folder_columns: FolderColumns | None = None

    @property
    def temporary(self) -> str | None:
        return self._store.temporary

    def open(self, context: Context) -> None:
        self._partitions.open(context)
        self._store.open(context)
        if self._shares_columns:  # a part that joins others takes their columns
            with interruptible():
                earlier = {} if self._part is None else self._earlier_columns()
            self._folder_columns = FolderColumns(earlier, context, typed=self.spec.typed)
            self.spec = self._folder_columns.added_to(self.spec)

    def encoder(self) -> Callable[[Batch], Payload | Batch]:
        """Return the encoder. If the folder's columns decide, `write` encodes: `open` may find them anew."""
        return Batch.part if self._shares_columns else self._partitions.encode

    def write(self, encoded: EncodedBatch[Payload | Batch]) -> WriteResult:
        keeps_empty = self._part is None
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
        if self._part is not None or self._options.allow_shrink:
            return False
        return any(file.has_records() for file in self._store.earlier_files(self._format_of_part))

    def prepare_commit(self) -> None:
        partitions = self._partitions
        partitions.check_fields()
        settle = self._folder_columns.settled if self._folder_columns and self.spec.typed else None
        with interruptible():
            self._check_new_columns()
            for folder in partitions.folders:
                with self._store.create(folder, partitions.file_name) as file:
                    partitions.write(folder, file, settle)
            self._store.prepare_commit()

    def commit(self) -> None:
        self._store.commit()
        self._partitions.close()

    def abort(self) -> WriteResult:
        self._partitions.close()
        self._store.abort()
        return WriteResult()

    def clear(self, temporary: str | None) -> None:
        self._store.clear(temporary)

    def commit_token(self) -> Any:
        return self._store.commit_token()

    def has_committed(self, context: Context, token: Any) -> bool:
        return self._store.has_committed(context, token)

    def _format_of_part(self, name: str) -> str | None:
        """Return the format of a part, or None if a file of this name is no part."""
        if not name.startswith("part-"):
            return None
        # Logs end in .tsv too, and have no header.
        return self.format if name.endswith(f".{self._partitions.ending}") else format_of(name) or self.format

    def _earlier_columns(self) -> dict[str, pl.DataType]:
        own = re.compile(rf"/part-{re.escape(str(self._part))}-[0-9]+\.[^/]*$")
        parts = self._store.earlier_files(self._format_of_part)
        return columns_of_parts(
            each for each in parts if each.format == self.format and not own.search(each.name)
        )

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
