"""What a run shows on stderr: notices, progress, the summary and errors."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, Literal

from rowmill.cli.summary import summary
from rowmill.engine import report_file
from rowmill.engine.watcher import Watcher
from rowmill.model.errors import Interrupted, RowmillError, StdoutClosed, UsageError
from rowmill.model.report import Report
from rowmill.support.interrupts import Stop, handling_signals, interruptible

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline

BAR_AFTER = 0.5
LINE_EVERY = 60


class Console(Watcher):
    """A bar on a terminal; elsewhere, a line a minute."""

    def __init__(
        self,
        *,
        quiet: bool,
        debug: bool,
        report: str | None = None,
        summary: Literal["load", "check", "notes"] = "load",
    ) -> None:
        self._quiet = quiet
        self._debug = debug
        self._report_path = report
        self._summary = summary
        self._terminal = os.isatty(2)
        self._bar: Any = None
        self._started = time.monotonic()
        self._next_progress = self._started + (BAR_AFTER if self._terminal else LINE_EVERY)

    def run(self, build: Callable[[], Pipeline]) -> int:
        """Build a pipeline, run it, say how it went, and return the exit code."""
        # What a step prints must not get among the records.
        with handling_signals(), redirect_stdout(sys.stderr):
            try:
                with interruptible():
                    pipeline = build()
                if os.isatty(1) and any(sink.name == "stdout" for sink in pipeline.sinks):
                    self._terminal = False  # a bar would be drawn through the records
                    self._next_progress = self._started + LINE_EVERY
                try:
                    report = pipeline.run(self)
                finally:
                    if self._bar:
                        self._bar.stop()
                        self._bar = None
            except Stop as stop:
                return self.fail(stop.as_error())
            except RowmillError as error:
                return self.fail(error)
            if report.rejected or report.notes or not self._quiet:
                self.show_summary(report)
            return report.exit_code

    def notice(self, text: str) -> None:
        self.print(f"rowmill: {text}")

    def progress(self, report: Report, fraction: Callable[[], float | None]) -> None:
        now = time.monotonic()
        if self._quiet or now < self._next_progress:
            return
        self._next_progress = now + (0.1 if self._terminal else LINE_EVERY)
        verb = "delivered" if self._summary == "load" else "passed"
        counts = f"{report.delivered:,} {verb}, {report.rejected:,} rejected"
        share = fraction()
        if self._terminal:
            self._draw_bar(counts, share)
        else:
            self.show_progress(counts if share is None else f"{counts}, {share:.0%} read")

    def show_progress(self, text: str) -> None:
        self.print(f"rowmill: {text}")

    def show_summary(self, report: Report) -> None:
        if self._summary != "notes":
            self.print(*summary(report, checking=self._summary == "check"))
        elif report.notes:
            self.print(*report.notes)

    def show_error(self, error: RowmillError) -> None:
        text = f"rowmill: error: {error}"
        lists_mistakes = isinstance(error, UsageError) and error.placed
        self.print(*error.traceback, *(text.split("\n") if lists_mistakes else [text]))

    def print(self, *lines: str) -> None:
        text = "\n".join(map(printable, lines))
        if self._bar:
            self._bar.console.out(text, highlight=False)
        elif sys.stderr:
            with suppress(OSError):  # nobody is reading, which is no reason to stop delivering
                sys.stderr.write(text + "\n")
                sys.stderr.flush()

    def fail(self, error: RowmillError) -> int:
        if isinstance(error, StdoutClosed):
            if error.report and error.report.rejected:
                self.show_summary(error.report)
            return error.exit_code
        if self._debug:
            import traceback

            traceback.print_exception(error)
        if error.report and (error.report.read or error.report.notes or isinstance(error, Interrupted)):
            self.show_summary(error.report)
        self.show_error(error)
        code = self.exit_code(2 if isinstance(error, UsageError) else 1)
        if error.report is None and self._report_path:
            with suppress(RowmillError):
                report_file.replace_stale(Report(exit_code=code, error=str(error)), self._report_path)
        return code

    def _draw_bar(self, counts: str, share: float | None) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.description}"),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(counts, total=None)
            self._bar.start()
        self._bar.update(self._task, description=counts, total=None if share is None else 1, completed=share)


@contextmanager
def answering(debug: bool = False) -> Iterator[None]:
    """Outside a run, an error is told in the same way."""
    try:
        yield
    except RowmillError as error:
        sys.exit(Console(quiet=False, debug=debug).fail(error))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Outside a run, a signal ends the work with the same message."""
    try:
        with handling_signals(), interruptible():
            yield
    except Stop as stop:
        raise stop.as_error() from None


def printable(text: str) -> str:
    """Records and file names must not be able to steer a terminal, or forge a line of the log."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
