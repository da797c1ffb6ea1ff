"""Records split by the values of some fields, which wait to be written as one file for each subfolder."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from itertools import chain
from typing import Annotated, Any, BinaryIO

from msgspec import Meta

from rowmill.connectors.drift_options import NewColumns
from rowmill.connectors.files.file_output import FileOutput, FileSinkOptions, writer_for
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.partitioning import Payload, check_partition_count, partition
from rowmill.connectors.files.pieces import Pieces
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, SinkSpec
from rowmill.support.threads import ThreadPool

Settle = Callable[[Any], Any] | None
"""A function that changes each frame just before it is written."""


class FolderOptions(FileSinkOptions, frozen=True):
    partition_by: Annotated[str | list[str], Meta(description="Fields that name subfolders.")] = []  # noqa: RUF012
    max_partitions: Annotated[int, Meta(ge=1, description="More are refused. Default: 10,000.")] = 10_000
    new_columns: NewColumns = None


class Partitions:
    """Records wait until the commit, so that only a few outputs are open at a time."""

    _is_fitted = True
    """Frames for Parquet come in the types that it stores, and without the records that it cannot hold."""

    def __init__(self, name: str, part: str | None, options: FolderOptions) -> None:
        """`name` is the folder's. `part` goes into the names of the files."""
        self._name, self._part, self._limit = name, part, options.max_partitions
        fields = options.partition_by
        self._fields = fields.split(",") if isinstance(fields, str) else fields
        self.format, self._compression = options.format or "jsonl", options.compression_of()
        self._new_writer = partial(writer_for, self.format, self._compression, options.for_spreadsheet)
        writer = self._writer = self._new_writer()
        self.spec = writer.sink_spec(SinkSpec(commit="atomic", rolls=True))
        self.ending = (writer.ending or self.format) + (self._compression.ending if self._compression else "")
        self.encode = partial(partition, name, self._fields, self._limit, writer.encoder(), self.format)
        self.folders: dict[str, None] = {}
        self.seen: set[str] = set()
        """The fields to partition by that any record has had."""
        self._pieces = Pieces(encrypted=False)
        self._is_stopped = False

    def open(self, context: Context) -> None:
        self._context = context
        # A pickled frame has the unused bytes of its buffers, which may be clear secrets.
        self._pieces = Pieces(encrypted=context.redacts)

    def hold(self, payload: Payload, *, is_wanted: bool) -> None:
        """Keep an encoded batch. `is_wanted` is False for one without records that should make no file."""
        pieces, seen = payload
        self.add(pieces if is_wanted else (), seen)
        if is_wanted:
            self._pieces.add(pieces)

    def add(self, folders: Iterable[str], seen: set[str]) -> None:
        """Count these subfolders and fields, and fail if there are too many subfolders."""
        self.seen |= seen
        self.folders |= dict.fromkeys(folders)
        check_partition_count(self._name, len(self.folders), self._limit)

    def check_fields(self) -> None:
        if self.folders and (unseen := [name for name in self._fields if name not in self.seen]):
            raise RowmillError.public(f"no record has a field {unseen[0]} to partition {self._name} by")

    def file_name(self, number: int) -> str:
        series = "" if self._part is None else f"{self._part}-"
        return f"part-{series}{number}.{self.ending}"

    def write_all(self, store: FolderStore, settle: Settle) -> None:
        def write_one(folder: str) -> None:
            with store.create(folder, self.file_name) as file:
                self.write(folder, file, settle)

        if store.max_writers == 1:  # on this thread, a signal can end a wait for the store
            list(map(write_one, self.folders))
            return
        with ThreadPool(store.max_writers, "rowmill-partition") as threads:
            try:
                list(threads.map(write_one, self.folders))
            finally:
                self._is_stopped = True

    def write(
        self, folder: str, file: BinaryIO, settle: Settle = None, context: Context | None = None
    ) -> None:
        """Write a subfolder's records to a file."""
        rest = map(settle, self._pieces.of(folder)) if settle else self._pieces.of(folder)
        first: list[Any] = []
        if self.format == "parquet" and self._is_fitted:
            from rowmill.formats.parquet_writer import write_if_small

            if not (first := write_if_small(rest, file)):
                return
        output = FileOutput(file, self._new_writer(), self._compression, context or self._context)
        try:
            for piece in chain(first, rest):
                if self._is_stopped:
                    raise CancelledError
                output.write(piece)
            output.finish()
        except BaseException:
            output.abort()
            raise

    def close(self) -> None:
        self._pieces.close()
