"""Records split by the values of some fields, which wait to be written as one file for each subfolder."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, BinaryIO

from msgspec import Meta

from rowmill.connectors.files.file_output import FileOutput, FileSinkOptions, writer_for
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.hive import NULL_PARTITION
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names, safe_name
from rowmill.model.protocols import Context, SinkSpec
from rowmill.support.spool import Spool, new_spool

Payload = tuple[dict[str, Any], set[str]]
"""What was encoded for each subfolder, and which of the fields the batch had."""
Settle = Callable[[Any], Any] | None
"""A function that changes each encoded piece just before it is written."""


class FolderOptions(FileSinkOptions, frozen=True):
    partition_by: Annotated[str | list[str], Meta(description="Fields that name subfolders.")] = []  # noqa: RUF012
    max_partitions: Annotated[int, Meta(ge=1, description="More are refused. Default: 10,000.")] = 10_000


class Partitions:
    """Encoded records wait in a temporary file, so that only one output is open at a time."""

    def __init__(self, name: str, part: str | None, options: FolderOptions) -> None:
        """`name` is the folder's. `part` goes into the names of the files."""
        self._name, self._part, self._limit = name, part, options.max_partitions
        fields = options.partition_by
        self._fields = fields.split(",") if isinstance(fields, str) else fields
        self.format, self._compression = options.format or "jsonl", options.compression_of()
        writer = self._writer = writer_for(self.format, self._compression)
        self.spec = writer.sink_spec(SinkSpec(commit="atomic", rolls=True))
        self.ending = (writer.ending or self.format) + (self._compression.ending if self._compression else "")
        self.encode = partial(_partition, name, self._fields, self._limit, writer.encoder())
        self.folders: dict[str, list[int]] = {}
        """For each subfolder, the offsets of its records in the temporary file."""
        self.seen: set[str] = set()
        """The fields to partition by that any record has had."""
        self._spool = Spool()

    def open(self, context: Context) -> None:
        self._context = context
        # A pickled frame has the unused bytes of its buffers, which may be clear secrets.
        self._spool = new_spool(encrypted=context.redacts)

    def hold(self, payload: Payload, *, is_wanted: bool) -> None:
        """Keep an encoded batch. `is_wanted` is False for one without records that should make no file."""
        pieces, seen = payload
        self.add(pieces if is_wanted else (), seen)
        for folder, piece in pieces.items() if is_wanted else ():
            self.folders[folder].append(self._spool.put(piece))

    def add(self, folders: Iterable[str], seen: set[str]) -> None:
        """Count these subfolders and fields, and fail if there are too many subfolders."""
        self.seen |= seen
        for folder in folders:
            self.folders.setdefault(folder, [])
        _check_partition_count(self._name, len(self.folders), self._limit)

    def check_fields(self) -> None:
        if self.folders and (unseen := [name for name in self._fields if name not in self.seen]):
            raise RowmillError.public(f"no record has a field {unseen[0]} to partition {self._name} by")

    def file_name(self, number: int) -> str:
        series = "" if self._part is None else f"{self._part}-"
        return f"part-{series}{number}.{self.ending}"

    def write_all(self, store: FolderStore, settle: Settle) -> None:
        for folder in self.folders:
            with store.create(folder, self.file_name) as file:
                self.write(folder, file, settle)

    def write(
        self, folder: str, file: BinaryIO, settle: Settle = None, context: Context | None = None
    ) -> None:
        """Write a subfolder's records to a file."""
        writer = writer_for(self.format, self._compression)
        output = FileOutput(file, writer, self._compression, context or self._context)
        try:
            for piece in map(self._spool.get, self.folders[folder]):
                output.write(settle(piece) if settle else piece)
            output.finish()
        except BaseException:
            output.abort()
            raise

    def close(self) -> None:
        self._spool.close()


def _check_partition_count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise RowmillError.public(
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
            Message(
                "there is no field {} to partition by: {}",
                Public(missing[0]),
                suggestion(missing[0], present),
            )
        )
    keys = {name: frames.as_text(column).to_list() for name, column in batch.series(fields).items()}
    return keys, set(found)


def _folder_name(field: str, value: str | None) -> str:
    """Return a partition's folder name as Hive spells it, so that query engines read the values back."""
    return f"{safe_name(field)}={NULL_PARTITION if value is None else safe_name(value)}"
