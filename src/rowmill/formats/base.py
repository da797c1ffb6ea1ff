"""What a format's reader and writer must do, the options of reading, and which format a name means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Any, BinaryIO, Protocol

from msgspec import Meta

from rowmill.core.batch import Batch
from rowmill.core.options import Options
from rowmill.core.protocols import Chunk

MIB = 1 << 20
BLOCK = MIB
"""Bytes of input in a chunk."""

_ENDINGS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}


class ReadOptions(Options, frozen=True):
    format: Annotated[str | None, Meta(description="The input's format, if its name does not tell.")] = None
    max_record_bytes: Annotated[
        int, Meta(ge=1, description="A longer record is rejected. Default: 16 MiB.")
    ] = 16 * MIB
    max_depth: Annotated[int, Meta(ge=1, description="A record nested deeper is rejected. Default: 200.")] = (
        200
    )


class Input(Protocol):
    """The bytes of one file, download or pipe."""

    name: str
    consumed: int
    """Stored bytes that have been read. A reader that goes to `plain_file` keeps it up to date."""

    @property
    def plain_file(self) -> str | None:
        """Its path, if it is a regular local file that is not compressed."""

    def blocks(self) -> Iterator[bytes]:
        """Its content, inflated, cut anywhere. An empty block says that the input is waiting."""


class Reader(ABC):
    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    @abstractmethod
    def chunks(self, data: Input) -> Iterator[Chunk | None]: ...


class Writer(ABC):
    """Writes one output in one format."""

    @abstractmethod
    def encoder(self) -> Callable[[Batch], Any]:
        """See `Sink.encoder`."""

    def write(self, payload: Any, out: BinaryIO) -> None:
        out.write(payload)


def format_of(name: str) -> str | None:
    """The format that a file's ending stands for, under any `.gz`."""
    return _ENDINGS.get(name.lower().removesuffix(".gz").rpartition(".")[2])
