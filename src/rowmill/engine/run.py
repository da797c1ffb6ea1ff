"""The run loop: chunks in, receipts out, and a report whatever happens."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import takewhile
from typing import TYPE_CHECKING

from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, UsageError
from rowmill.core.files import is_special, require_folder
from rowmill.core.interrupts import Stop, interruptible
from rowmill.core.location import readable, scrub
from rowmill.core.protocols import Context, Receipt, Source, Step
from rowmill.core.reject import Reject
from rowmill.core.report import Report
from rowmill.engine import reject_file, report_file
from rowmill.engine.dispatch import Dispatcher
from rowmill.engine.job import Job, Outcome, apply_steps, encode
from rowmill.engine.ledger import Ledger
from rowmill.engine.pace import Pace
from rowmill.engine.watcher import Watcher

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline

MOST_NOTES = 100


class Run:
    def __init__(self, pipeline: Pipeline, watcher: Watcher) -> None:
        self._pipeline = pipeline
        self._sources, self._sinks = pipeline.sources, pipeline.sinks
        self._watcher = watcher
        self._report = Report(sources=[source.name for source in self._sources])
        self._ledger = Ledger(self._report, self._sinks, pipeline.max_rejects)
        beside = next((sink.path for sink in self._sinks if sink.path), None)
        wanted = pipeline.rejects or reject_file.default_path(beside, self._sources[0].name)
        self._rejects = reject_file.RejectFile(wanted)
        self._pace = Pace(pipeline.rate) if pipeline.rate else None
        self._open: list[int] = []
        """Sinks that are neither committed nor aborted."""
        self._may_report = False
        self._unacknowledged: dict[Source, object] = {}

    def execute(self) -> Report:
        started = time.monotonic()
        failure: BaseException | None = None
        try:
            self._begin()
            self._move_records()
            self._commit()
        except BaseException as error:
            failure = error.as_error() if isinstance(error, Stop) else error
            self._abort()
        self._rejects.close()
        self._report.reject_file = self._rejects.path and readable(self._rejects.path)
        self._report.seconds = round(time.monotonic() - started, 3)
        self._close_ledger(failure)
        failure = self._write_report(failure)
        if failure is None:
            return self._report
        if not isinstance(failure, Exception):
            raise failure
        if not isinstance(failure, RowmillError):
            cause, failure = failure, RowmillError()
            failure.__cause__ = cause
        failure.args, failure.report = (self._report.error,), self._report
        raise failure

    def _begin(self) -> None:
        context = Context(self._notify, self._pipeline.overwrite, self._pipeline.timeout)
        for path in filter(None, (self._pipeline.report, self._pipeline.rejects)):
            require_folder(path)
        self._may_report = True
        for source in self._sources:
            source.open(context)
        self._refuse_clashing_paths()
        for number, sink in enumerate(self._sinks):
            self._open.append(number)
            sink.open(context)

    def _refuse_clashing_paths(self) -> None:
        roles = {os.path.realpath(path): "an input" for source in self._sources for path in source.paths}
        written = [(sink.path, "an output") for sink in self._sinks]
        written += [(self._pipeline.report, "the report"), (self._pipeline.rejects, "the reject file")]
        for path, role in written:
            if path and (real := os.path.realpath(path)) in roles and not is_special(path):
                self._may_report = False
                raise UsageError(f"{readable(path)} is both {roles[real]} and {role}: give one another name")
            if path:
                roles[os.path.realpath(path)] = role

    def _move_records(self) -> None:
        steps = self._pipeline.steps
        early = list(takewhile(lambda step: step.parallel, steps))
        late = steps[len(early) :]
        self._encoders = [sink.encoder() for sink in self._sinks]
        all_early = not late and not self._pace
        job = Job(early, self._encoders if all_early else None, any(sink.refuses for sink in self._sinks))
        workers = self._pipeline.workers
        if workers == "auto" and not (all_early and all(sink.gains_from_workers for sink in self._sinks)):
            workers = 1
        with interruptible():
            for step in late:
                step.prepare()
        with closing(Dispatcher(job, workers).results(self._sources)) as results:
            while True:
                with interruptible():
                    done = next(results, False)
                if isinstance(done, bool):
                    break
                if done is None:
                    self._flush()
                else:
                    self._finish(done.result, late)
                    self._unacknowledged[done.source] = done.position
        for number, step in enumerate(late):
            for batch in step.finish():
                self._finish(batch, late[number + 1 :])
        self._flush()

    def _finish(self, result: Batch | Outcome, steps: Sequence[Step]) -> None:
        """Whatever must happen to a batch in this process, in order."""
        if isinstance(result, Outcome):
            self._deliver(result)
            return
        with interruptible():
            batch = apply_steps(steps, result)
            outcome = encode(batch, [] if self._pace else self._encoders)
        self._deliver(outcome)
        if self._pace:
            for part in self._pace.parts(batch):
                self._pace.wait(len(part))
                self._hand_over(encode(part, self._encoders))

    def _deliver(self, outcome: Outcome) -> None:
        self._ledger.enter(outcome)
        self._set_aside(outcome.rejects, None)
        self._ledger.check_count()
        self._hand_over(outcome)

    def _hand_over(self, outcome: Outcome) -> None:
        for number, encoded in enumerate(outcome.encoded):
            self._set_aside(encoded.rejects, number)
            self._ledger.check_count()
            if number == 0:
                self._watcher.handing_over(encoded.parcel)
            self._take(number, self._sinks[number].write(encoded.parcel))
        self._show_progress()

    def _flush(self) -> None:
        for number, sink in enumerate(self._sinks):
            self._take(number, sink.flush())
        self._show_progress()

    def _take(self, sink: int, receipt: Receipt) -> None:
        self._ledger.confirm(sink, receipt)
        self._set_aside(receipt.refused, sink)
        self._ledger.check_count()

    def _set_aside(self, rejects: list[Reject], sink: int | None) -> None:
        if rejects:
            rejects.sort(key=lambda reject: (reject.source, reject.line))
            self._rejects.write(rejects, None if sink is None else self._sinks[sink].name)
            self._ledger.reject(rejects, sink)
            self._watcher.rejected(rejects)

    def _commit(self) -> None:
        self._ledger.check_end()
        with interruptible():
            self._rejects.sync()
        while self._open:
            self._sinks[self._open[0]].commit()
            self._ledger.committed(self._open.pop(0))
        for source, position in self._unacknowledged.items():
            source.ack(position)

    def _abort(self) -> None:
        for number in self._open:
            # A second signal gives up on this sink's last receipt. A reject that cannot be written stays
            # counted as undelivered, and the first error is the one to tell.
            with suppress(Stop, RowmillError):
                self._take(number, self._sinks[number].abort())
            if self._sinks[number].atomic:
                self._ledger.undone(number)
        with suppress(RowmillError):
            self._rejects.sync()

    def _close_ledger(self, failure: BaseException | None) -> None:
        self._ledger.close(self._describe(failure) if failure else None)
        usual = 2 if isinstance(failure, UsageError) else self._report.exit_code
        self._report.exit_code = self._watcher.exit_code(usual)

    def _describe(self, failure: BaseException) -> str:
        if isinstance(failure, RowmillError):
            text = str(failure)
        elif isinstance(failure, KeyboardInterrupt):
            text = "stopped by Ctrl-C"
        else:
            text = f"unexpected {type(failure).__name__}: {scrub(str(failure))}; --debug shows where"
        done = [sink.name for number, sink in enumerate(self._sinks) if self._ledger.is_committed(number)]
        return f"{text}. Already committed: {', '.join(done)}" if done else text

    def _write_report(self, failure: BaseException | None) -> BaseException | None:
        try:
            if self._pipeline.report and self._may_report:
                report_file.write(self._report, self._pipeline.report)
        except RowmillError as error:
            if failure is None:
                self._close_ledger(error)
                return error
            self._notify(str(error))
        return failure

    def _notify(self, text: str) -> None:
        if text not in self._report.notes and len(self._report.notes) < MOST_NOTES:
            self._report.notes.append(text)
            self._watcher.notice(text)

    def _show_progress(self) -> None:
        self._watcher.progress(self._report, self._fraction)

    def _fraction(self) -> float | None:
        sizes = [source.size for source in self._sources]
        if None in sizes:
            return None
        return min(sum(source.consumed for source in self._sources) / max(sum(filter(None, sizes)), 1), 1)
