"""All that a run says: notices as it goes, and at its end the report and the error."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rowmill.engine import report_file
from rowmill.engine.ledger import Ledger
from rowmill.engine.plan import Plan
from rowmill.engine.redaction import Warn
from rowmill.engine.reject_file import RejectFile
from rowmill.engine.stats import StepStats
from rowmill.engine.step_messages import step_errors
from rowmill.engine.watcher import Watcher
from rowmill.model.errors import RowmillError, StdoutClosed, UsageError, text_of
from rowmill.model.protocols import Sink, Step
from rowmill.model.protocols.capabilities import Summarising
from rowmill.model.report import ROUTED_VERSION, Report
from rowmill.support.interrupts import Stop
from rowmill.support.location import readable, scrub

MAX_NOTICES = 100


class Reporter:
    """Holds the run's report, ledger and reject file. In a run with secrets, it redacts what goes in."""

    def __init__(self, plan: Plan, sinks: Sequence[Sink[Any]], watcher: Watcher) -> None:
        self._plan, self._sinks, self._redactor, self.watcher = plan, sinks, plan.redactor, watcher
        self._started = time.monotonic()
        self.report = Report(sources=[source.name for source in plan.sources], limit=plan.settings.limit)
        if plan.is_routed:
            self.report.version = ROUTED_VERSION
        self.ledger = Ledger(self.report, sinks, plan.settings.max_rejects)
        self.rejects = RejectFile(plan.reject_path, plan.redactor)
        self.stats: StepStats = {}
        self.may_write_report = False
        """Whether the report's file is known to be no input or output of the run."""
        self.warn: Warn = self.ledger.note
        if self._redactor:
            self.warn = self._redactor.warnings(self.ledger.note)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A block that reads no record. What it says needs no hiding, nor does the error that ends it."""
        if self._redactor:
            self._redactor.is_opening = True
        yield
        if self._redactor:
            self._redactor.is_opening = False

    def _shown(self, text: str) -> str:
        return self._redactor.text(text) if self._redactor else str(text)

    def log(self, text: str) -> None:
        """Tell the user something at once, and only once."""
        text = self._shown(text)
        if text not in self.report.notices and len(self.report.notices) < MAX_NOTICES:
            self.report.notices.append(text)
            self.watcher.notice(text)

    def summarise(self, number: int, step: Step) -> None:
        """Let a step add to the report, or fail the run, after the last batch."""
        if not isinstance(step, Summarising):
            return
        with step_errors(step):
            step.summarise(self.stats.get(number, Counter()), self.report)

    def add_finding(self, text: str) -> None:
        """Add to the report's findings, once however many sinks find the same."""
        if text not in self.report.findings:
            self.report.findings.append(text)

    def as_failure(self, error: BaseException) -> BaseException:
        """Turn what was raised into the failure that may be shown."""
        failure = error.as_error() if isinstance(error, Stop) else error
        failure = self._redactor.failure(failure) if self._redactor else failure
        if isinstance(failure, StdoutClosed) and len(self._sinks) > 1:
            return RowmillError(str(failure))  # the other outputs are not complete
        return failure

    def close(self, failure: BaseException | None) -> Report:
        """Complete and write the report. Raises `RowmillError` if the run, or writing the report, failed."""
        self.rejects.close()
        if self.rejects.path not in (None, os.devnull):
            self.report.reject_file = readable(str(self.rejects.path))
        self.report.seconds = round(time.monotonic() - self._started, 3)
        self.report.findings = list(map(self._shown, self.report.findings))
        self._close_ledger(failure)
        try:
            self._write_report()
        except RowmillError as error:
            if failure is None:
                self._close_ledger(failure := error)
            else:
                self.log(text_of(error))
        if failure is None:
            return self.report
        if isinstance(failure, KeyboardInterrupt):
            raise failure
        if not isinstance(failure, RowmillError):
            cause, failure = failure, RowmillError("")
            failure.__cause__ = cause
        if str(failure) != self.report.error:  # otherwise a `Message` is kept, for a run around this one
            failure.args = (self.report.error,)
        failure.report = self.report
        raise failure

    def _close_ledger(self, failure: BaseException | None) -> None:
        report = self.report
        self.ledger.close(self._describe(failure) if failure else None)
        if isinstance(failure, StdoutClosed):
            report.exit_code = StdoutClosed.exit_code
        else:
            report.exit_code = self.watcher.exit_code(
                2 if isinstance(failure, UsageError) else report.exit_code
            )

    def _describe(self, failure: BaseException) -> str:
        if isinstance(failure, RowmillError):
            text = str(failure)
        elif isinstance(failure, KeyboardInterrupt | SystemExit):
            text = "stopped by Ctrl-C" if isinstance(failure, KeyboardInterrupt) else "a step called exit()"
        else:
            text = f"unexpected {type(failure).__name__}: {scrub(str(failure))}; --debug shows where"
        done = [sink.name for number, sink in enumerate(self._sinks) if self.ledger.is_committed(number)]
        return f"{text}. Already committed: {', '.join(done)}" if done else text

    def _write_report(self) -> None:
        if not (self._plan.settings.report and self.may_write_report):
            return
        profile = None
        if self._plan.profile:
            number, step = self._plan.profile
            profile = self.stats.get(number) or step.new_stats()
        report_file.write(self.report, self._plan.settings.report, self.ledger.samples, profile)
