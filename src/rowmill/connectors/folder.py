"""A folder of files, one for each value of some fields. It appears whole, or not at all."""

import glob
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, BinaryIO

from msgspec import Meta

from rowmill.connectors.file import MANIFEST, FileSinkOptions, writer_for
from rowmill.connectors.file_output import FileOutput
from rowmill.core import columns, frames, values
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, os_errors, suggestion
from rowmill.core.files import require_folder, sync_folder, temporary_beside
from rowmill.core.interrupts import interruptible
from rowmill.core.location import Location
from rowmill.core.names import match_names, safe_name
from rowmill.core.options import parse_options
from rowmill.core.protocols import Context, Parcel, Receipt, Sink
from rowmill.core.spool import Spool

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
OWN_FILE = re.compile(rf"part-[0-9]+(-[0-9a-f]+)*\.[a-z0-9.]+|{MANIFEST}")

Payload = tuple[dict[str, Any], set[str]]
"""What was encoded for each subfolder, and which of the fields the batch had."""


class FolderOptions(FileSinkOptions, frozen=True):
    partition_by: Annotated[str | list[str], Meta(description="Fields that name subfolders.")] = []  # noqa: RUF012
    max_partitions: Annotated[int, Meta(ge=1, description="More are refused. Default: 10,000.")] = 10_000


class PartitionedSink(Sink[Payload]):
    """Records wait in a temporary file until `seal`, so that only one output is open at a time."""

    Options = FolderOptions
    atomic = rolls = True
    gains_from_workers = False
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
        self.tabular, self.typed, self.refuses = writer.tabular, writer.typed, writer.refuses
        self._ending = (
            f"{writer.ending or self.format}{self._compression.ending if self._compression else ''}"
        )
        self._encoder = partial(_partition, self._fields, writer.encoder())
        self._places: dict[str, list[int]] = {}
        self._seen: set[str] = set()
        self._spool = Spool()

    def encoder(self) -> Callable[[Batch], Payload]:
        return self._encoder

    def write(self, parcel: Parcel[Payload]) -> Receipt:
        pieces, seen = parcel.payload
        self._seen |= seen
        for folder, piece in pieces.items() if parcel.rows or self._keeps_empty else ():
            self._places.setdefault(folder, []).append(self._spool.put(piece))
        self._check_partitions()
        return Receipt.for_all(parcel)

    def _check_partitions(self) -> None:
        if len(self._places) > self._options.max_partitions:
            raise RowmillError(
                f"{self.name} would have more than {self._options.max_partitions:,} partitions: "
                "choose a field with fewer values, or raise --max-partitions"
            )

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
                output.write(self._spool.get(place))
            output.finish()
        except BaseException:
            output.abort()
            raise


class FolderSink(PartitionedSink):
    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        super().__init__(location, part, options)
        self.path = location.path.rstrip("/") or "/"
        self._made_folder = False

    def open(self, context: Context) -> None:
        self._context, self._real = context, os.path.realpath(str(self.path))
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

    def seal(self) -> None:
        self._check_fields()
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
        if temporary and not os.path.exists(real := os.path.realpath(str(self.path))):
            with suppress(OSError):
                os.rename(f"{temporary}.old", real)
        super().clear(temporary and f"{temporary}.old")
        super().clear(temporary)

    def abort(self) -> Receipt:
        self._spool.close()
        if self.temporary:
            with suppress(OSError):  # a commit that failed between its two renames
                os.rename(f"{self.temporary}.old", self._real)
            shutil.rmtree(self.temporary, ignore_errors=True)
        if self._made_folder:
            with suppress(OSError):  # another run has added its part
                os.rmdir(self._real)
        return Receipt()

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


def _partition(fields: list[str], encode: Callable[[Batch], Any], batch: Batch) -> Payload:
    if batch.dialect and not fields:
        keys, found = batch.dialect.partitions(batch), set[str]()
    else:
        keys, found = _values_of(fields, batch)
    groups: dict[tuple[Any, ...], list[int]] = {} if keys else {(): list(range(len(batch)))}
    for index, key in enumerate(
        zip(*([value or None for value in each] for each in keys.values()), strict=True)
    ):
        groups.setdefault(key, []).append(index)
    parts = {"/".join(map(_folder_name, keys, key)): batch.part(indexes) for key, indexes in groups.items()}
    pieces = {folder: encode(part) for folder, part in parts.items()}
    batch.take_account_of(parts.values())
    return pieces, found


def _values_of(fields: list[str], batch: Batch) -> tuple[dict[str, list[str | None]], set[str]]:
    present = batch.columns if batch.columns is not None else columns.names_in(batch.dicts())
    found = match_names(fields, present)
    if batch.columns and (missing := [name for name in fields if name not in found]):
        raise RowmillError(
            f"there is no field {missing[0]} to partition by: {suggestion(missing[0], present)}"
        )
    spellings = [found.get(name, name) for name in fields]
    if batch.frame is None or not batch.columns:
        given = columns.basic_columns(batch, spellings)
        keys = [list(map(values.text_of, given[name])) for name in spellings]
    else:
        keys = [frames.as_text(frames.columns_of(batch.frame)[name]).to_list() for name in spellings]
    return dict(zip(fields, keys, strict=True)), set(found)


def _folder_name(field: str, value: str | None) -> str:
    """As Hive spells it, so that query engines read the values back."""
    return f"{safe_name(field)}={NULL_PARTITION if value is None else safe_name(value)}"
