"""The one run loop: results come from an executor, go to the sinks, and are committed by a policy."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from typing import TYPE_CHECKING

from msgspec import structs

from rowmill.connectors.files.unchanged import Unchanged
from rowmill.engine import clashes
from rowmill.engine.checkpoint.coordinator import CheckpointCoordinator
from rowmill.engine.commit import CommitPolicy, RollingCommits, needs_ack, new_label
from rowmill.engine.delivery import Delivery
from rowmill.engine.executors.base import Executor, SplitResult
from rowmill.engine.job import Outcome, through_steps
from rowmill.engine.plan import Plan
from rowmill.engine.reporter import Reporter
from rowmill.engine.sampling import StepChain
from rowmill.engine.stats import add_stats
from rowmill.engine.undelivered import PipeKeeper
from rowmill.engine.upserts import announce_upserts
from rowmill.engine.wanted import WantedSplits
from rowmill.engine.watcher import Watcher
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, StdoutClosed, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Source
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.model.report import Report
from rowmill.support import temp_files
from rowmill.support.files import is_special, require_folder
from rowmill.support.interrupts import interruptible, interruptibly, patiently, stop_request
from rowmill.support.location import readable

if TYPE_CHECKING:
    from rowmill.engine.cursors import Cursors


class Run:
    """One execution of a plan."""

    def __init__(self, plan: Plan, executor: Executor, watcher: Watcher) -> None:
        self._plan, self._executor, self._sources = plan, executor, plan.sources
        sinks = plan.sinks
        self._reporter = reporter = Reporter(plan, sinks, watcher)
        self._ledger = reporter.ledger
        self._delivery = Delivery(
            plan, sinks, reporter, lambda: watcher.progress(reporter.report, executor.fraction)
        )
        self._steps = StepChain(plan.main_steps, reporter.stats)
        self._wanted = WantedSplits(plan, self._delivery.loaded)
        self._policy = CommitPolicy()
        if plan.commit == "rolling":
            settings = plan.settings
            self._policy = RollingCommits(settings.following, plan.sources, plan.routes, settings.rate)
        self._pipes = PipeKeeper(plan.reject_path, plan.redactor, plan.follows)
        self._checkpoints: CheckpointCoordinator | None = None
        self._cursors: Cursors | None = None
        self._positions: dict[Source, object] = {}
        """How far each source has been delivered since it was last acknowledged."""
        self._has_read_all = self._has_read_a_table = False

    @property
    def report(self) -> Report:
        return self._reporter.report

    def execute(self) -> Report:
        """Run the plan. Raises `RowmillError`, with the report, if the run fails."""
        for _ in self.pauses():
            pass
        return self.report

    def pauses(self) -> Generator[None, None, None]:
        """Run the plan, and pause after each split and before each commit, for a caller that takes records.

        An error that is thrown in at a pause fails the run.
        """
        with ExitStack() as cleanup:
            if self._plan.settings.keeps_checkpoint:
                cleanup.enter_context(temp_files.listing())
            cleanup.callback(self._pipes.close)
            failure: BaseException | None = None
            try:
                with self._reporter.opening():
                    self._open(cleanup)
                with patiently() if self._plan.follows else nullcontext():
                    yield from self._move_records()
                    yield from self._commit(is_last=True)
                stop = stop_request()
                if stop and self._plan.follows and not (self._plan.reads_queue or self._plan.incremental):
                    raise stop  # the pipe may have had more
            except BaseException as error:
                self._abort(failure := self._reporter.as_failure(error))
            # A run without its report has failed, and its checkpoint keeps the next from sending all again.
            self._reporter.close(failure)
            if self._checkpoints:
                self._checkpoints.finish()

    def _open(self, cleanup: ExitStack) -> None:
        """Open the sources, the executor and the sinks, and refuse a run whose parts clash."""
        plan, reporter, context = self._plan, self._reporter, self._context()
        for path in filter(None, (plan.settings.report, plan.settings.rejects)):
            require_folder(path)
        if checkpoints := CheckpointCoordinator.of(plan, self._delivery, reporter):
            cleanup.callback(checkpoints.close)
        self._checkpoints, reporter.may_write_report = checkpoints, True
        for source in self._sources:
            cleanup.callback(source.close)
            source.open(context)
        tables = [table for source in self._sources for table in source.tables]
        for_sinks = structs.replace(context, tables=tables)
        clashes.refuse_replacing_an_input(plan)
        if clash := clashes.among_files(plan, tables):
            reporter.may_write_report = False  # the report may be one of the two
            raise UsageError(clash)
        cleanup.callback(self._executor.close)
        self._executor.open(context, for_sinks)
        if cursors := self._find_cursors():
            cleanup.callback(cursors.close)
            cursors.before_open(for_sinks)
        if checkpoints:
            self._wanted.skipper = checkpoints.open(for_sinks, lambda: self._steps.wants_sample)
        else:
            self._delivery.open(for_sinks)
        if cursors:
            cursors.after_open(for_sinks, is_resumed=bool(checkpoints and checkpoints.has_resumed))
        self._cursors = cursors
        announce_upserts(plan, self._delivery.sinks)
        clashes.refuse_sharing_a_queue(plan)
        if plan.follows:
            self._delivery.let_go()

    def _find_cursors(self) -> "Cursors | None":
        if not self._plan.incremental:
            return None
        from rowmill.engine.cursors import Cursors

        return Cursors.of(self._plan, self._plan.incremental, self._delivery)

    def _context(self) -> Context:
        plan, reporter, loaded = self._plan, self._reporter, self._delivery.loaded
        steps = plan.shared_steps[: -1 if plan.profile else None]
        keeps_pipes = not (plan.dry_run or is_special(plan.reject_path))
        return Context(
            reporter.log,
            reporter.warn,
            overwrite=plan.settings.overwrite,
            timeout=plan.settings.timeout,
            limit=plan.settings.limit,
            expected_names=(steps or plan.sinks)[0].spec.expected_names,
            schemas=[step.spec.schema for step in steps if step.spec.schema],
            has_input=loaded.has_input if loaded else None,
            max_columns=plan.settings.max_columns,
            nested_as_json=plan.settings.nested == "json",
            one_input=len(self._sources) == 1,
            small_batches=plan.small_batches,
            as_columns=plan.as_columns,
            text_format=steps[0].spec.text_format if steps else None,
            follow=plan.follows,
            acks_as_it_goes=plan.commit == "rolling" and not plan.dry_run,
            dry_run=plan.dry_run,
            redacts=bool(plan.redactor),
            add_finding=reporter.add_finding,
            add_change=reporter.report.changes.append,
            watch_pipe=self._pipes.watch if keeps_pipes else None,
        )

    def _move_records(self) -> Iterator[None]:
        plan, steps = self._plan, self._plan.all_steps
        # Each worker reads a step's file for itself, so a change would mix two versions.
        step_paths = [] if plan.follows else [path for step in steps for path in step.spec.paths]
        step_files = [Unchanged.since_now(readable(path), path) for path in step_paths]
        with interruptible():
            self._steps.prepare()
            self._delivery.prepare()
        with closing(self._executor.results(self._delivery.encoders, self._wanted)) as results:
            for result in interruptibly(results):
                if result is None:
                    self._delivery.flush()
                else:
                    self._take(result)
                    yield
                    if plan.incremental:  # its cursors hold only between two polls
                        continue
                if self._policy.is_due(idle=result is None) and self._may_commit_early():
                    yield from self._commit(is_last=False)
                if plan.follows and stop_request():
                    break
        if (limit := self._wanted.limit) and limit.is_reached:
            self._reporter.add_finding(Public(f"stopped at --limit {plan.settings.limit}: there may be more"))
        if self._checkpoints:
            self._checkpoints.check_end()
        for empty in self._delivery.tables.missing_batches(self._sources[0].name):
            self._begin_commit(0)
            for batch in through_steps(plan.executor_steps, empty, self._reporter.stats):
                self._deliver(self._steps.process(batch))
        self._release_held()
        for number, step in enumerate(steps):
            self._reporter.summarise(number, step)
        for file in step_files:
            file.check()

    def _take(self, result: SplitResult) -> None:
        """Deliver one split's records, and note how far the source has got."""
        origin = None
        for piece in interruptibly(result.pieces):
            if origin is None:
                origin = piece.records.origin
                self._begin_commit(origin.size)
            add_stats(self._reporter.stats, piece.stats)
            if isinstance(piece.records, Outcome):
                self._delivery.deliver(piece.records)
            else:
                self._deliver(self._steps.process(piece.records))
        assert origin is not None
        self._positions[result.source] = result.position
        self._has_read_a_table |= origin.table is None and origin.has_columns
        self._pipes.passed(origin)
        if self._plan.confirms_are_final and not self._is_sampling:
            if self._pipes.is_due:
                self._delivery.flush()
            if self._is_settled:
                self._pipes.release()
        if self._checkpoints and not origin.replayed:
            self._checkpoints.passed(result, origin, all_delivered=not self._is_sampling)

    def _begin_commit(self, records: int) -> None:
        """Open new sinks in place of those that have committed, if these records are the first since."""
        if self._policy.add(records):
            self._delivery.renew(new_label())
            if self._cursors:
                self._cursors.check_renewed()

    def _deliver(self, batches: Iterator[Batch]) -> None:
        for batch in interruptibly(batches):
            self._delivery.deliver(batch)

    @property
    def _is_sampling(self) -> bool:
        return self._steps.is_holding or self._delivery.is_sampling

    @property
    def _is_settled(self) -> bool:
        """Whether every record so far has its final outcome. A filter that drops all may prove misspelt."""
        report = self._reporter.report
        has_only_dropped = report.dropped and not report.delivered
        return self._ledger.is_settled and not (self._is_sampling or has_only_dropped)

    def _release_held(self) -> None:
        self._deliver(self._steps.release())
        self._delivery.release_samples()

    def _may_commit_early(self) -> bool:
        if self._plan.follows or needs_ack(self._sources):  # the queue may never fill a sample
            return True
        # Until the run has delivered something, a misspelt name or rejecting every record may fail it.
        return bool(self._reporter.report.delivered) and not (self._is_sampling or self._delivery.is_holding)

    def _commit(self, *, is_last: bool) -> Iterator[None]:
        """Make all that has been read final: first in the sinks, then at the source."""
        plan, cursors = self._plan, self._cursors
        self._release_held()
        self._delivery.finish()
        yield
        self._delivery.flush()
        self._has_read_all = is_last and not plan.follows
        if is_last or plan.follows:
            # The few new rows of an incremental run may well all be rejects.
            self._ledger.check_end(is_last=self._has_read_all and not (cursors and cursors.had_any))
        else:
            self._ledger.check_count()
        if self._has_read_all and not (self._reporter.report.read or self._has_read_a_table):
            self._refuse_erasing()
        self._commit_sinks(only_atomic=not is_last)
        self._acknowledge()
        self._policy.committed()
        announce_upserts(plan, self._delivery.sinks)

    def _commit_sinks(self, *, only_atomic: bool) -> None:
        delivery, checkpoints, cursors = self._delivery, self._checkpoints, self._cursors
        if not cursors:
            numbers = delivery.prepare_commit(only_atomic=only_atomic)
            delivery.commit(numbers, checkpoints.committing if checkpoints else None)
            return
        cursors.before_commit()
        numbers = delivery.prepare_commit(only_atomic=only_atomic)
        cursors.prepared()
        # From here the cursors say what each sink has. A resumed run would cut off rejects that never return.
        if checkpoints:
            checkpoints.give_up()
        delivery.commit(numbers, None)
        cursors.committed()

    def _refuse_erasing(self) -> None:
        """Raise if an empty input, such as a queue that was drained before, would erase the last output."""
        if sink := self._delivery.sink_that_would_erase():
            names = ", ".join(source.name for source in self._sources[:3])
            raise RowmillError.public(
                f"{names} had no records, so {sink.name} was not replaced. To empty it, pass --allow-shrink"
            )

    def _acknowledge(self) -> None:
        self._pipes.release()
        while self._positions and not self._plan.dry_run:
            source, position = self._positions.popitem()
            if isinstance(source, Acknowledging):
                source.ack(position)

    def _abort(self, failure: BaseException) -> None:
        """Undo what can be undone, and keep what `--resume` or the user will need."""
        checkpoints = self._checkpoints
        keep_files = bool(checkpoints and checkpoints.keeps_files(failure))
        self._delivery.abort(keep_files)
        if checkpoints and checkpoints.fail(keep_files):
            self._ledger.note("to carry on", ["run the same command with --resume"])
        if isinstance(failure, StdoutClosed):
            return
        is_final = self._plan.confirms_are_final or not self._reporter.report.delivered
        if is_final and self._is_settled:
            if self._has_read_all:
                return
            self._pipes.release()
        self._ledger.note("not delivered", self._pipes.keep())
