"""What an executor must do: turn the sources' splits into results, in input order."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from rowmill.engine.job import Encoder, Piece
from rowmill.model.protocols import Context, Source, Split


class SplitResult(Struct):
    """What became of one split."""

    source: Source
    position: object
    pieces: Iterator[Piece]
    """The result's one or more pieces, which must all be taken before those of the next split."""


class SplitFilter(Protocol):
    """Leaves out of a source's splits what earlier runs have delivered."""

    def __call__(self, splits: Iterator[Split | None]) -> Iterator[Split | None]: ...

    @property
    def is_behind(self) -> bool:
        """Whether the next record is still behind a checkpoint."""


class Executor(Protocol):
    """Runs the job on each split of the plan's sources, here or elsewhere."""

    def open(self, source_context: Context, sink_context: Context) -> None:
        """Connect, after the sources are open and before the sinks are."""

    def results(
        self, encoders: Sequence[Encoder], wanted: SplitFilter
    ) -> Generator[SplitResult | None, None, None]:
        """Yield each split's result, and None when all that was read is given out and the source is idle."""

    def fraction(self) -> float | None:
        """Return the share of the input that is done, or None if its size is not known."""

    def close(self) -> None:
        """Release everything, however the run has ended."""
