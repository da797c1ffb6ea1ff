"""What a source must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from rowmill.model.batch import Batch
from rowmill.model.protocols.context import Context

if TYPE_CHECKING:
    from rowmill.model.tables import Table


class Split(Protocol):
    """A picklable piece of a source that begins and ends between records."""

    @property
    def position(self) -> object:
        """Where the source stands after this split."""

    @property
    def continues(self) -> bool:
        """The split does not know its line numbers: they follow on from those of the split before."""

    def decode(self) -> Batch:
        """A pure function; it may run in another process."""


class Source(ABC):
    name: str
    """For messages: holds no secret."""
    size: int | None = None
    """Bytes in all, where `open` can tell."""
    consumed = 0
    """Bytes of `size` that have been handed out."""
    paths: Sequence[str] = ()
    """The local files that it reads, known after `open`."""
    gains_from_workers = True
    """Decoding keeps one core busy, so that more processes are faster."""
    declares_tables = False
    """Known before `open`: each of its batches belongs to one of `tables`."""
    tables: Sequence[Table] = ()
    """Known after `open`."""
    place: str | None = None
    """What it reads, from any working folder, if running again would read that again. It is only hashed."""
    acknowledges = False
    """It is a queue, which keeps what it has handed out until `ack`."""
    needs_ack = False
    """Its queue will give no more until then, so the round should end when it next gives None."""
    address: str | None = None
    """Known after `open`: a queue's, the same however it was spelt. No sink of the run may have it too."""

    def open(self, context: Context) -> None:  # noqa: B027
        """Fail here for whatever can be known before a sink is touched."""

    def version(self) -> object:
        """After `open`: anything that changes when its records may have. None if there is no telling."""
        return None

    def reads(self, url: str) -> bool:
        """After `open`: whether an output at this URL would replace some of it. For files, see `paths`."""
        return False

    @abstractmethod
    def splits(self) -> Iterator[Split | None]:
        """Splits in order. None says that the source is waiting, so what came before should be delivered."""

    def ack(self, position: object) -> None:  # noqa: B027
        """Everything up to `position` is durably delivered, or safe in the reject file.

        It is called between splits or after the last, perhaps long after. Positions may be passed over.
        """

    def close(self) -> None:  # noqa: B027
        """The last call, however the run ends, even if `open` failed. Quick, and never raises."""
