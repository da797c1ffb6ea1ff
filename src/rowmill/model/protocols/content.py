"""What a source tells a sink that remembers its inputs, and what that sink answers."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from rowmill.model.protocols.split import Split


class Content(Struct, frozen=True, kw_only=True):
    """One file, download or pipe, identified before any of its records is read."""

    name: str
    """The input's name in messages."""
    path: str
    """The input's path or URL, the same from any working folder. It holds no secret."""
    size: int
    """The input's size in bytes, after decompression."""
    sha256: str
    part: str | None = None
    """The records key that was asked for, or the sheets, joined by the / that no sheet's name has."""
    options: str | None = None
    """A digest of the other reading options. None says that the path alone identifies the records, so
    that an earlier load counts whatever its options and steps were."""
    blocks: Callable[[], Iterable[bytes]] = tuple
    """A function that gives the input's bytes again, from the start."""
    splits: Callable[[int], Iterator[Split | None]] = lambda _: iter(())
    """A function that reads the given number of first bytes as if they were the whole input."""


class Loaded(Struct, frozen=True):
    """The beginning of an input that a sink has from an earlier run."""

    size: int
    """How many bytes the sink has. If these are all of them, the sink wants nothing of the input."""
    rejects_cut_record: bool = False
    """A record in which the earlier load ended is a reject. Otherwise it stops the run."""
