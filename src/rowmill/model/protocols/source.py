"""The protocol of a source, which hands out its input as splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rowmill.model.protocols.context import Context
from rowmill.model.protocols.cursors import Incremental
from rowmill.model.protocols.split import Split
from rowmill.model.tables import MAIN_TABLE, Table, TableSet


class SourceSpec(Struct, frozen=True, kw_only=True):
    """What the planner must know of a source before it is opened."""

    source_id: str | None = None
    """A stable id of the input, the same from any working folder, for the checkpoint's key. None for an
    input that cannot be read twice, such as a pipe or a queue. It is stored only as a digest."""
    tables: TableSet = "one"
    takes_steps: bool = True
    """False for tables that have nothing in common, so that no one step, schema or limit could suit them."""
    cpu_bound: bool = False
    """Decoding the splits keeps a core busy, so worker processes make the run faster."""


class Source(ABC):
    """Where records come from. The engine calls `open`, iterates `splits`, and always calls `close`."""

    name: str
    """The source's name in messages. It holds no secret."""
    spec = SourceSpec()
    tables: Sequence[Table] = (MAIN_TABLE,)
    """The source's tables, known after `open`. Each batch belongs to one of them."""
    paths: Sequence[str] = ()
    """The local files that the source reads, known after `open`. No output may replace one."""
    size: int | None = None
    """The input's bytes, for the progress bar, if `open` can tell."""
    consumed = 0
    """How many of those bytes have been handed out."""
    incremental: Incremental | None = None
    """What takes and gives the source's cursors, if it reads only what its destinations lack."""

    def open(self, context: Context) -> None:  # noqa: B027
        """Connect, and fail for whatever can be known before a sink is touched."""

    @abstractmethod
    def splits(self) -> Iterator[Split | None]:
        """Yield the splits in input order, and None while the source is idle.

        After a None, the engine delivers everything that came before it.
        """

    def close(self) -> None:  # noqa: B027
        """Release the input, even if `open` failed. This must be quick, and must not raise."""
