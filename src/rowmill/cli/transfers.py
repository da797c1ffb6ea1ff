"""What `rowmill aidentified` shows on stderr: uploads, downloads, requests and errors."""

import logging
import time

from rowmill.cli.console import LINE_EVERY, Console
from rowmill.model.errors import RowmillError


class Transfers(Console):
    """The client's `Progress`."""

    def __init__(self, debug: bool) -> None:
        super().__init__(quiet=False, debug=debug)
        self._told: set[str] = set()

    def notice(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            super().notice(text)

    def advance(self, doing: str, share: float | None) -> None:
        if (now := time.monotonic()) >= self._next_progress:
            self._next_progress = now + (0.1 if self._terminal else LINE_EVERY)
            if self._terminal:
                self._draw_bar(doing, share)
            else:
                self.show_progress(doing if share is None else f"{doing}, {share:.0%}")

    def show_error(self, error: RowmillError) -> None:
        first, *faults = str(error).splitlines() or [""]
        self.print(f"rowmill: error: {first}", *(f"  {line}" for line in faults))

    def write(self, line: str) -> None:
        """As a stream for the log, whose lines must go above the bar."""
        self.print(line.rstrip("\n"))

    def hide_bar(self) -> None:
        self._terminal = False
        self._next_progress = self._started + LINE_EVERY
        if self._bar:
            self._bar.stop()
            self._bar = None

    def log_requests(self) -> None:
        handler, log = logging.StreamHandler(self), logging.getLogger("rowmill.client")
        handler.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)-8s %(message)s", "%Y-%m-%d %H:%M:%S")
        )
        log.addHandler(handler)
        log.setLevel(logging.INFO)
