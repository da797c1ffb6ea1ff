"""How a run tells a user interface what is going on."""

from collections.abc import Callable
from typing import Any

from rowmill.model.protocols import EncodedBatch
from rowmill.model.reject import Reject
from rowmill.model.report import Report


class Watcher:
    """Receives the events of a run. Its methods do nothing: override those that are of interest."""

    def notice(self, text: str) -> None:
        """Take a message for the user. Any thread may call this."""

    def rejected(self, rejects: list[Reject]) -> None:
        """Take rejects that have just been written to the reject file."""

    def handing_over(self, encoded: EncodedBatch[Any]) -> None:
        """Take note of records that the first sink is about to be given."""

    def exit_code(self, usual: int) -> int:
        """Return the run's exit code. A command whose exit codes are another tool's overrides this."""
        return usual

    def progress(self, report: Report, fraction: Callable[[], float | None]) -> None:
        """Take the counts so far. The run calls this often.

        `fraction` gives the share of the input's bytes that has been read, if their number is known.
        """
