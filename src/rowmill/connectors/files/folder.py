"""A folder of files, one for each value of some fields. It appears whole, or not at all."""

import glob
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, BinaryIO

import polars as pl
from msgspec import Meta, structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file import MANIFEST, FileSinkOptions, writer_for
from rowmill.connectors.files.file_output import FileOutput
from rowmill.connectors.files.folder_columns import FolderColumns, columns_of_parts
from rowmill.connectors.files.hive import NULL_PARTITION
from rowmill.connectors.files.staged import StagedLocally
from rowmill.formats.base import format_of
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors, suggestion
from rowmill.model.names import match_names, safe_name
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.support.files import require_folder, sync_folder, temporary_beside
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location
from rowmill.support.spool import EncryptedSpool, Spool

OWN_FILE = re.compile(rf"part-[0-9]+(-[0-9a-f]+)*\.[a-z0-9.]+|{MANIFEST}")

Payload = tuple[dict[str, Any], set[str]]
"""What was encoded for each subfolder, and which of the fields the batch had."""


class FolderOptions(FileSinkOptions, frozen=True):
    partition_by: Annotated[str | list[str], Meta(description="Fields that name subfolders.")] = []  # noqa: RUF012
    max_partitions: Annotated[int, Meta(ge=1, description="More are refused. Default: 10,000.")] = 10_000


class PartitionedSink(Sink[Any]):
    """Records wait in a temporary file until `prepare_commit`, so that only one output is open at a time."""

    Options = FolderOptions
    _context: Context

    def __init__(self, location: Location, part: str | None, options: dict[str, Any]) -> None:
        """A `part` is added to the folder as files named `part-PART`, one by one, replacing only those."""
        self._part, self._keeps_empty = part, part is None
        self.made_from = location, options
        self.name = f"{str(location).rstrip('/')}/"
        chosen = self._options = parse_options(FolderOptions, options, self.name)
        self._fields = (
            chosen.partition_by.split(",") if isinstance(chosen.partition_by, str) else chosen.partition_by
        )
        self.format, self._compression = chosen.format or "jsonl", chosen.compression_of()
        writer = writer_for(self.format, self._compression)
        self.spec = writer.sink_spec(SinkSpec(commit="atomic", rolls=True))
        self._ending = (
            f"{writer.ending or self.format}{self._compression.ending if self._compression else ''}"
        )
        self._encoder = partial(_partition, self.name, self._fields, chosen.max_partitions, writer.encoder())
        self._shares_columns = self.format == "parquet" or (self.format in ("csv", "tsv") and bool(part))
        self.spec = structs.replace(self.spec, refuses=writer.refuses or self._shares_columns)
        self._folder_columns: FolderColumns | None = None
        self._places: dict[str, list[int]] = {}
        self._seen: set[str] = set()
        self._spool = Spool()

    def encoder(self) -> Callable[[Batch], Payload | Batch]:
        """Where the folder's columns decide, which `open` may find anew for each part, `write` encodes."""
        return Batch.part if self._shares_columns else self._encoder

    def write(self, encoded: EncodedBatch[Payload | Batch]) -> WriteResult:
        if not isinstance(batch := encoded.payload, Batch):
            self._hold(batch, has_records=bool(encoded.rows))
            return WriteResult.for_all(encoded)
        assert self._folder_columns is not None
        with interruptible():
            self._folder_columns.fit(batch)
            payload = self._encoder(batch)
        self._hold(payload, has_records=bool(batch.rows))
        return WriteResult(Counter({encoded.origin.table: len(batch)}), batch.rejects)

    def would_erase_records(self) -> bool:
        if self._part is not None or self._options.allow_shrink:
            return False
        return any(file.has_records() for file in self._earlier_parts())

    def _use(self, context: Context) -> None:
        """For `open`. A pickled frame has the unused bytes of its buffers, which may be clear secrets."""
        self._context = context
        self._spool = EncryptedSpool() if context.redacts else Spool()

    def _hold(self, payload: Payload, *, has_records: bool) -> None:
        pieces, seen = payload
        self._seen |= seen
        for folder, piece in pieces.items() if has_records or self._keeps_empty else ():
            self._places.setdefault(folder, []).append(self._spool.put(piece))
        self._check_partitions()

    def _earlier_parts(self) -> Iterator[EarlierFile]:
        """The part files that the folder has now."""
        return iter(())

    def _format_of_part(self, name: str) -> str | None:
        """None if a file of this name is no part."""
        if not name.startswith("part-"):
            return None
        # Logs end in .tsv too, and have no header.
        return self.format if name.endswith(f".{self._ending}") else format_of(name) or self.format

    def _find_columns(self) -> None:
        """For `open`: a part that joins others takes their columns."""
        if self._shares_columns:
            earlier = {} if self._part is None else self._earlier_columns()
            self._folder_columns = FolderColumns(earlier, self._context, typed=self.spec.typed)
            casts, as_json = self.spec.typed and bool(earlier), self._folder_columns.json_columns
            self.spec = structs.replace(self.spec, casts=casts, json_columns=as_json)

    def _earlier_columns(self) -> dict[str, pl.DataType]:
        own = re.compile(rf"/part-{re.escape(str(self._part))}-[0-9]+\.[^/]*$")
        parts = self._earlier_parts()
        return columns_of_parts(
            each for each in parts if each.format == self.format and not own.search(each.name)
        )

    def _check_new_columns(self) -> None:
        """For `prepare_commit`: a run that began at the same time may have given them other types."""
        mine = self._folder_columns
        if not (mine and self.spec.typed and self._part and self._places and mine.types != mine.earlier):
            return
        for name, dtype in self._earlier_columns().items():
            if dtype not in (mine.types.get(name, dtype), mine.earlier.get(name)):
                raise RowmillError(
                    f"another run has just given {name} another type in {self.name}. Run again"
                )

    def _check_partitions(self) -> None:
        _check_partition_count(self.name, len(self._places), self._options.max_partitions)

    def _check_fields(self) -> None:
        if self._places and (unseen := [name for name in self._fields if name not in self._seen]):
            raise RowmillError(f"no record has a field {unseen[0]} to partition {self.name} by")

    def _file_name(self, number: int) -> str:
        series = "" if self._part is None else f"{self._part}-"
        return f"part-{series}{number}.{self._ending}"

    def _write_pieces(self, file: BinaryIO, places: list[int]) -> None:
        output = FileOutput(
            file, writer_for(self.format, self._compression), self._compression, self._context
        )
        try:
            for place in places:
                piece = self._spool.get(place)
                shared = self._folder_columns if self.spec.typed else None
                output.write(shared.settled(piece) if shared else piece)
            output.finish()
        except BaseException:
            output.abort()
            raise


class FolderSink(StagedLocally, PartitionedSink):
    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        super().__init__(location, part, options)
        self._path = location.path.rstrip("/") or "/"
        self.spec = structs.replace(self.spec, path=self._path)
        self._made_folder = False

    def open(self, context: Context) -> None:
        self._use(context)
        self._real = os.path.realpath(self._path)
        self._find_columns()
        if self._part is not None:
            self._open_part()
            return
        self._check_replaceable()
        temporary = temporary_beside(self._real)
        require_folder(temporary, self.name)
        with os_errors(f"write {self.name}"):
            os.mkdir(temporary)
            self.temporary = temporary
            if os.path.isdir(self._real):
                shutil.copymode(self._real, temporary)

    def prepare_commit(self) -> None:
        self._check_fields()
        self._check_new_columns()
        with os_errors(f"write {self.name}"), interruptible():
            for folder, places in self._places.items():
                self._write_file(os.path.join(str(self.temporary), folder), places)

    def commit(self) -> None:
        assert self.temporary is not None
        if self._part is not None:
            self._commit_part(self.temporary)
            return
        self._check_replaceable()
        old = f"{self.temporary}.old"
        with os_errors(f"write {self.name}"):
            if os.path.exists(self._real):
                os.rename(self._real, old)
            os.rename(self.temporary, self._real)
        sync_folder(self._real)
        shutil.rmtree(old, ignore_errors=True)
        self._spool.close()

    def clear(self, temporary: str | None) -> None:
        """A crash between the commit's two renames has left the folder that was there under another name."""
        if temporary and not os.path.exists(real := os.path.realpath(self._path)):
            with suppress(OSError):
                os.rename(f"{temporary}.old", real)
        super().clear(temporary and f"{temporary}.old")
        super().clear(temporary)

    def abort(self) -> WriteResult:
        self._spool.close()
        if self.temporary:
            with suppress(OSError):  # a commit that failed between its two renames
                os.rename(f"{self.temporary}.old", self._real)
            shutil.rmtree(self.temporary, ignore_errors=True)
        if self._made_folder:
            with suppress(OSError):  # another run has added its part
                os.rmdir(self._real)
        return WriteResult()

    def _earlier_parts(self) -> Iterator[EarlierFile]:
        for folder, inner, names in os.walk(self._real):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for name in names:
                if format := self._format_of_part(name):
                    yield EarlierFile.local(os.path.join(folder, name), format)

    def _open_part(self) -> None:
        """Query engines pass over a hidden folder. Its name is fixed, so a repeat clears what a kill left."""
        temporary = os.path.join(self._real, f".{self._part}.part")
        with os_errors(f"write {self.name}"):
            with suppress(FileExistsError):
                os.mkdir(self._real)
                self._made_folder = True
                sync_folder(self._real)
            shutil.rmtree(temporary, ignore_errors=True)
            os.makedirs(temporary)  # a run that failed may just have taken the folder back
        self.temporary = temporary

    def _commit_part(self, temporary: str) -> None:
        with os_errors(f"write {self.name}"):
            for made in (
                () if self._context.overwrite else glob.glob("**/part-*", root_dir=temporary, recursive=True)
            ):
                if os.path.isfile(os.path.join(self._real, made)):
                    raise RowmillError(
                        f"{self.name}{made} already exists: name another --part, or pass --overwrite"
                    )
            for made, _, names in os.walk(temporary):
                folder = os.path.normpath(os.path.join(self._real, os.path.relpath(made, temporary)))
                os.makedirs(folder, exist_ok=True)
                sync_folder(folder)
                for name in names:
                    os.replace(os.path.join(made, name), path := os.path.join(folder, name))
                    sync_folder(path)
        shutil.rmtree(temporary, ignore_errors=True)
        self._spool.close()

    def _write_file(self, folder: str, places: list[int]) -> None:
        os.makedirs(folder, exist_ok=True)
        # Where file names ignore letter case, two values can share a folder.
        path = os.path.join(folder, self._file_name(len(os.listdir(folder))))
        with open(path, "xb") as file:
            self._write_pieces(file, places)
            file.flush()
            os.fsync(file.fileno())
        sync_folder(path)

    def _check_replaceable(self) -> None:
        if os.path.isfile(self._real):
            raise RowmillError(f"{self.name} is a file, and the output is a folder")
        names = [name for _, _, names in os.walk(self._real) for name in names]
        if foreign := [name for name in names if not OWN_FILE.fullmatch(name)]:
            raise RowmillError(
                f"{self.name} holds files that rowmill did not make, such as {foreign[0]}: name another"
            )
        if names and not self._context.overwrite:
            raise RowmillError(f"{self.name} already exists: pass --overwrite to replace it")


def _check_partition_count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise RowmillError(
            f"{name} would have more than {limit:,} partitions: "
            "choose a field with fewer values, or raise --max-partitions"
        )


def _partition(
    name: str, fields: list[str], limit: int, encode: Callable[[Batch], Any], batch: Batch
) -> Payload:
    if batch.columns == []:  # there is nothing to split it by
        return {"": encode(batch)}, set()
    if batch.dialect and not fields:
        keys, found = batch.dialect.partitions(batch), set[str]()
    else:
        keys, found = _values_of(fields, batch)
    groups: dict[tuple[Any, ...], list[int]] = {} if keys else {(): list(range(len(batch)))}
    for index, key in enumerate(
        zip(*([value or None for value in each] for each in keys.values()), strict=True)
    ):
        groups.setdefault(key, []).append(index)
    _check_partition_count(name, len(groups), limit)
    parts = {"/".join(map(_folder_name, keys, key)): batch.part(indexes) for key, indexes in groups.items()}
    pieces = {folder: encode(part) for folder, part in parts.items()}
    batch.take_account_of(parts.values())
    return pieces, found


def _values_of(fields: list[str], batch: Batch) -> tuple[dict[str, list[str | None]], set[str]]:
    present = batch.names()
    found = match_names(fields, present)
    if batch.columns and (missing := [name for name in fields if name not in found]):
        raise RowmillError(
            f"there is no field {missing[0]} to partition by: {suggestion(missing[0], present)}"
        )
    keys = {name: frames.as_text(column).to_list() for name, column in batch.series(fields).items()}
    return keys, set(found)


def _folder_name(field: str, value: str | None) -> str:
    """As Hive spells it, so that query engines read the values back."""
    return f"{safe_name(field)}={NULL_PARTITION if value is None else safe_name(value)}"
