"""The run loop: splits in, receipts out, and a report whatever happens."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from rowmill.connectors.files.unchanged import Unchanged
from rowmill.engine import clashes, reject_file, report_file
from rowmill.engine.checkpoint.coordinator import CheckpointCoordinator
from rowmill.engine.commit import CommitPolicy, new_label, renewed
from rowmill.engine.delivery import Delivery
from rowmill.engine.executors.local import Cut, Dispatcher, Done, Workers
from rowmill.engine.job import Job, Outcome
from rowmill.engine.ledger import Ledger
from rowmill.engine.sampling import Sampler
from rowmill.engine.undelivered import PipeKeeper
from rowmill.engine.upserts import announce_upserts
from rowmill.engine.watcher import Watcher
from rowmill.engine.wide_schemas import cut_by_cells
from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError, StdoutClosed, UsageError
from rowmill.model.protocols import Context, Replacing, Source, Split, Step
from rowmill.model.reject import Layout
from rowmill.model.report import Report
from rowmill.support import temp_files
from rowmill.support.files import is_special, require_folder
from rowmill.support.interrupts import Stop, interruptible, patiently, stop_request
from rowmill.support.location import readable, scrub

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline

MAX_NOTICES = 100

Piece = TypeVar("Piece", bound=Batch | Outcome)


class Run:
    def __init__(self, pipeline: Pipeline, watcher: Watcher) -> None:
        self._pipeline = pipeline
        self._sources, self._sinks = pipeline.sources, pipeline.sinks
        self._watcher = watcher
        self._report = Report(sources=[source.name for source in self._sources])
        self._ledger = Ledger(self._report, self._sinks, pipeline.max_rejects)
        beside = next((sink.path for sink in self._sinks if sink.path), None)
        wanted = pipeline.rejects or reject_file.default_path(beside, self._sources[0].name)
        self._redactor = redactor = pipeline.redactor
        self._note = redactor.noting(self._ledger.note) if redactor else self._ledger.note
        self._rejects = reject_file.RejectFile(wanted, redactor)
        self._delivery = Delivery(
            self._sinks,
            self._ledger,
            self._rejects,
            watcher,
            pipeline.rate,
            self._note,
            lambda: watcher.progress(self._report, self._fraction),
        )
        self._profile = report_file.profile_for(pipeline.report, shows_values=not redactor)
        self._steps = [*pipeline.steps, *filter(None, [self._profile])]
        self._sampler = Sampler()
        self._coordinator: CheckpointCoordinator | None = None
        self._cut: Cut = iter
        self._follows = pipeline.following.follow
        self._dry_run = not any(sink.delivers for sink in self._sinks)
        # Until the end, a file or a table could still give back what a queue has let go of, and a stream
        # of Parquet or xlsx cannot be read.
        self._confirms_are_final = not any(sink.atomic or sink.typed for sink in self._sinks)
        is_queue = all(source.acknowledges for source in self._sources)
        can_ack = is_queue and self._confirms_are_final and not self._dry_run
        self._rounds = (
            CommitPolicy(pipeline.following, self._sources, self._sinks, pipeline.rate)
            if self._follows or can_ack
            else None
        )
        self._pipes = PipeKeeper(wanted, redactor, self._follows)
        self._keeps_pipes = not (self._dry_run or is_special(wanted))
        self._has_read_all = self._has_read_a_table = False
        self._may_report = False
        self._positions: dict[Source, object] = {}

    def execute(self) -> Report:
        with ExitStack() as self._cleanup:
            if self._pipeline.resume is not None or self._pipeline.restart:
                self._cleanup.enter_context(temp_files.listing())
            self._cleanup.callback(self._pipes.close)
            return self._execute()

    def _execute(self) -> Report:
        started = time.monotonic()
        failure: BaseException | None = None
        try:
            self._begin()
            with patiently() if self._follows else nullcontext():
                self._move_records()
                self._has_read_all = not self._follows
                self._ledger.check_end(is_last=not self._follows)
                self._refuse_erasing()
                self._delivery.commit(before_each=self._coordinator.committing if self._coordinator else None)
                self._acknowledge()
            if self._follows and (stop := stop_request()) and not self._sources[0].acknowledges:
                raise stop  # the pipe may have had more
        except BaseException as error:
            failure = error.as_error() if isinstance(error, Stop) else error
            failure = self._redactor.failure(failure) if self._redactor else failure
            if isinstance(failure, StdoutClosed) and len(self._sinks) > 1:
                failure = RowmillError(str(failure))  # the other outputs are not complete
            keep_files = bool(self._coordinator and self._coordinator.keeps_files(failure))
            self._delivery.abort(keep_files)
            if self._coordinator and self._coordinator.fail(keep_files):
                self._ledger.note("to carry on", ["run the same command with --resume"])
            if not isinstance(failure, StdoutClosed):
                self._keep_undelivered()
        self._rejects.close()
        self._report.reject_file = self._rejects.path and readable(self._rejects.path)
        self._report.seconds = round(time.monotonic() - started, 3)
        self._close_ledger(failure)
        # Without its report the run has failed, and its checkpoint keeps the next from sending it all again.
        if (failure := self._write_report(failure)) is None:
            if self._coordinator:
                self._coordinator.finish()
            return self._report
        if isinstance(failure, KeyboardInterrupt):
            raise failure
        if not isinstance(failure, RowmillError):
            cause, failure = failure, RowmillError("")
            failure.__cause__ = cause
        failure.args, failure.report = (self._report.error,), self._report
        raise failure

    def _begin(self) -> None:
        pipeline = self._pipeline
        loaded = None
        if any(sink.remembers_inputs for sink in self._sinks) and not self._follows:
            loaded = self._delivery.skip_loaded(pipeline.steps_digest())
        context = Context(
            self._notify,
            self._note,
            pipeline.overwrite,
            pipeline.timeout,
            (pipeline.steps or self._sinks)[0].expected_names,
            loaded.has_input if loaded else None,
            pipeline.max_columns,
            len(self._sources) == 1,
            any(step.small_batches for step in pipeline.steps)
            or any(sink.small_batches for sink in self._sinks),
            text_format=pipeline.steps[0].text_format if pipeline.steps else None,
            redacts=bool(self._redactor),
            follow=self._follows,
            acks_as_it_goes=self._rounds is not None and not self._dry_run,
            dry_run=self._dry_run,
            add_finding=self._report.findings.append,
            watch_pipe=self._pipes.watch if self._keeps_pipes else None,
        )
        for path in filter(None, (pipeline.report, pipeline.rejects)):
            require_folder(path)
        if coordinator := CheckpointCoordinator.of(pipeline, self._steps, self._delivery, self._notify):
            self._cleanup.callback(coordinator.close)
        self._coordinator, self._may_report = coordinator, True
        for source in self._sources:
            self._cleanup.callback(source.close)
            source.open(context)
        tables = [table for source in self._sources if source.declares_tables for table in source.tables]
        note = self._redactor.noting(self._ledger.note, for_sinks=True) if self._redactor else self._note
        context = structs.replace(context, tables=tables, warn=note)
        clashes.refuse_replacing_an_input(self._sources, self._sinks)
        if clash := clashes.among_files(pipeline, tables):
            self._may_report = False  # the report may be one of the two
            raise UsageError(clash)
        self._open_sinks(context)
        announce_upserts(self._steps, self._sinks)
        clashes.refuse_sharing_a_queue(self._sources, self._sinks)
        if self._follows:
            self._delivery.let_go()

    def _open_sinks(self, context: Context) -> None:
        if self._coordinator:
            self._cut = self._coordinator.open(context, lambda: self._sampler.wants_more(self._steps))
        else:
            self._delivery.open(context)

    def _move_records(self) -> None:
        steps = self._steps
        # Each worker reads a step's file for itself, so a change would mix two versions.
        step_paths = [] if self._follows else [path for step in steps for path in step.paths]
        step_files = [Unchanged.since_now(readable(path), path) for path in step_paths]
        early = list(takewhile(lambda step: step.parallel, steps))
        late = steps[len(early) :]
        encoders = None if late or self._delivery.needs_batches else self._delivery.encoders
        job = Job(early, encoders, any(sink.refuses for sink in self._sinks))
        with interruptible():
            for step in late:
                step.prepare()
        has_read = False
        with closing(Dispatcher(job, self._workers(job)).results(self._sources, self._wanted)) as results:
            while not (self._follows and stop_request()):
                with interruptible():
                    done = next(results, False)
                if isinstance(done, bool):
                    break
                if done is None:
                    self._delivery.flush()
                else:
                    has_read = True
                    self._take(done, late)
                if self._rounds and self._rounds.is_over(waiting=done is None):
                    self._end_round(self._rounds, late)
        if self._coordinator:
            self._coordinator.check_end()
        if self._sources[0].declares_tables:
            self._finish_all(self._delivery.tables.missing_batches(self._sources[0].name), steps)
        elif not has_read:  # a schema still gives an empty output its columns
            self._finish(Batch(Origin(self._sources[0].name, Layout("jsonl"), [], 0), [], dicts=[]), steps)
        for number, step in enumerate(late):
            self._deliver(self._sampler.release(late[number:]))
            self._finish_all(step.finish(), late[number + 1 :])
            step.account(self._report)
        for file in step_files:
            file.check()
        self._delivery.finish()

    def _wanted(self, splits: Iterator[Split | None]) -> Iterator[Split | None]:
        """A source's splits, without what earlier runs have delivered."""
        loaded = self._delivery.loaded
        return cut_by_cells(self._cut(loaded.cut(splits, self._steps) if loaded else splits), self._steps)

    def _take(self, done: Done, late: Sequence[Step]) -> None:
        origin, coordinator = done.result.origin, None if done.result.origin.replayed else self._coordinator
        if coordinator:
            coordinator.catch_up()
        self._begin_round()
        if self._rounds:
            self._rounds.records += origin.size
        self._finish(done.result, late)
        for piece in _interruptibly(done.rest):
            self._finish(piece, late)
        self._positions[done.source] = done.position
        self._has_read_a_table |= origin.table is None and origin.layout.has_columns
        self._pipes.passed(origin)
        if self._confirms_are_final and not self._sampler.is_holding:
            if self._pipes.is_due:
                self._delivery.flush()
            if self._ledger.is_settled and not self._has_only_dropped:
                self._pipes.release()
        if coordinator:
            coordinator.passed(origin.size, all_delivered=not self._sampler.is_holding)

    def _begin_round(self) -> None:
        if self._rounds and self._rounds.begin():
            label = new_label()
            self._delivery.renew(lambda sink: renewed(sink, label))

    def _end_round(self, rounds: CommitPolicy, late: Sequence[Step]) -> None:
        if self._follows or rounds.is_forced():  # the queue may never fill a sample
            for number in range(len(late)):
                self._deliver(self._sampler.release(late[number:]))
        elif self._sampler.is_holding or self._delivery.is_holding:
            return
        elif not self._report.delivered:
            return  # it may yet fail for rejecting every record or for a misspelt name, and must leave them
        self._delivery.finish()
        self._ledger.check_end(is_last=False) if self._follows else self._ledger.check_count()
        self._delivery.commit(only_atomic=True)
        self._acknowledge()
        rounds.end()
        announce_upserts(self._steps, self._sinks)

    def _refuse_erasing(self) -> None:
        """An input that is empty, such as a queue that was drained before, must not cost the last output."""
        if self._report.read or self._has_read_a_table or self._follows:
            return
        for sink in self._delivery.open_sinks:
            if isinstance(sink, Replacing) and sink.would_erase_records():
                raise RowmillError(
                    f"{', '.join(self._report.sources[:3])} had no records, so {sink.name} was not replaced. "
                    "To empty it, pass --allow-shrink"
                )

    @property
    def _has_only_dropped(self) -> bool:
        """Whether records were dropped and none delivered, as by a filter whose name proves misspelt."""
        return bool(self._report.dropped and not self._report.delivered)

    def _keep_undelivered(self) -> None:
        """After the sinks have given their last receipts."""
        is_final = self._confirms_are_final or not self._report.delivered
        if is_final and self._ledger.is_settled and not (self._sampler.is_holding or self._has_only_dropped):
            if self._has_read_all:
                return
            self._pipes.release()
        self._ledger.note("not delivered", self._pipes.keep())

    def _acknowledge(self) -> None:
        self._pipes.release()
        while self._positions and not self._dry_run:
            source, position = self._positions.popitem()
            source.ack(position)

    def _workers(self, job: Job) -> Workers:
        all_in_workers = job.encoders is not None and all(sink.gains_from_workers for sink in self._sinks)
        worth_it = all_in_workers or any(step.heavy for step in job.steps)
        return 1 if self._pipeline.workers == "auto" and not worth_it else self._pipeline.workers

    def _finish_all(self, batches: Iterable[Batch], steps: Sequence[Step]) -> None:
        for batch in batches:
            self._begin_round()  # the last may have ended before a step made these
            self._finish(batch, steps)

    def _finish(self, result: Batch | Outcome, steps: Sequence[Step]) -> None:
        """Whatever must happen to a batch in this process, in order."""
        if isinstance(result, Batch):
            self._deliver(self._sampler.through(result, steps))
        else:
            self._delivery.deliver(result)

    def _deliver(self, batches: Iterator[Batch]) -> None:
        for batch in _interruptibly(batches):
            self._delivery.deliver(batch)

    def _close_ledger(self, failure: BaseException | None) -> None:
        if self._redactor:
            self._report.findings = list(map(self._redactor.text, self._report.findings))
        self._ledger.close(self._describe(failure) if failure else None)
        usual = 2 if isinstance(failure, UsageError) else self._report.exit_code
        is_closed = isinstance(failure, StdoutClosed)
        self._report.exit_code = StdoutClosed.exit_code if is_closed else self._watcher.exit_code(usual)

    def _describe(self, failure: BaseException) -> str:
        if isinstance(failure, RowmillError):
            text = str(failure)
        elif isinstance(failure, KeyboardInterrupt | SystemExit):
            text = "stopped by Ctrl-C" if isinstance(failure, KeyboardInterrupt) else "a step called exit()"
        else:
            text = f"unexpected {type(failure).__name__}: {scrub(str(failure))}; --debug shows where"
        done = [sink.name for number, sink in enumerate(self._sinks) if self._ledger.is_committed(number)]
        return f"{text}. Already committed: {', '.join(done)}" if done else text

    def _write_report(self, failure: BaseException | None) -> BaseException | None:
        try:
            if self._pipeline.report and self._may_report:
                report_file.write(self._report, self._pipeline.report, self._ledger.samples, self._profile)
        except RowmillError as error:
            if failure is None:
                self._close_ledger(error)
                return error
            self._notify(str(error))
        return failure

    def _notify(self, text: str) -> None:
        text = self._redactor.text(text) if self._redactor else text
        if text not in self._report.notices and len(self._report.notices) < MAX_NOTICES:
            self._report.notices.append(text)
            self._watcher.notice(text)

    def _fraction(self) -> float | None:
        sizes = [source.size for source in self._sources]
        if None in sizes:
            return None
        return min(sum(source.consumed for source in self._sources) / max(sum(filter(None, sizes)), 1), 1)


def _interruptibly(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """A signal may be raised while the next piece is being made, but not while one is being delivered."""
    while True:
        with interruptible():
            piece = next(pieces, None)
        if piece is None:
            return
        yield piece
