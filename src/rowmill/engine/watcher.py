"""How a run tells a user interface what is going on."""

from collections.abc import Callable
from typing import Any

from rowmill.model.protocols import EncodedBatch
from rowmill.model.reject import Reject
from rowmill.model.report import Report


class Watcher:
    """Does nothing; override what is of interest."""

    def notice(self, text: str) -> None:
        """May be called from any thread."""

    def rejected(self, rejects: list[Reject]) -> None:
        """They are in the reject file."""

    def handing_over(self, encoded: EncodedBatch[Any]) -> None:
        """The first sink is about to be given these records."""

    def exit_code(self, usual: int) -> int:
        """For a command whose exit codes are another tool's."""
        return usual

    def progress(self, report: Report, fraction: Callable[[], float | None]) -> None:
        """Called often. `fraction` gives the share read of the input's bytes, where their number is known."""
