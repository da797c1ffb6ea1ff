"""The unit of work that a source hands to an executor."""

from typing import Protocol

from rowmill.model.batch import Batch


class Split(Protocol):
    """A picklable piece of a source that begins and ends between records."""

    @property
    def position(self) -> object:
        """Where the source stands after this split. A queue is acknowledged up to such a position."""

    @property
    def continues(self) -> bool:
        """True if the split counts lines from its own start, so that the engine must add those before it."""

    def decode(self) -> Batch:
        """Parse the split. This is a pure function, and may run in another process."""
