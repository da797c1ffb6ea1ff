"""Decides what an earlier attempt means for this run, and checkpoints this one as it goes."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import structs

from rowmill.engine.checkpoint.file import (
    Checkpoint,
    CheckpointFile,
    SourceMark,
)
from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.engine.delivery import Delivery
from rowmill.engine.executors.base import SplitResult
from rowmill.engine.ledger import TooManyRejects
from rowmill.engine.plan import Plan, output_id
from rowmill.engine.reject_file import Written
from rowmill.engine.reporter import Reporter
from rowmill.engine.sink_mark import SinkMark, clear_temporary, temporary_of
from rowmill.engine.stats import for_checkpoint
from rowmill.model.batch import Origin
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.protocols.capabilities import Acknowledging, Recoverable, Resumable, Seekable, Versioned
from rowmill.model.protocols.cursors import ResumesByKey
from rowmill.support import temp_files
from rowmill.support.digest import digest_of
from rowmill.support.files import version_of
from rowmill.support.versioned import Unreadable

FIRST_SECONDS, INTERVAL_SECONDS = 0.25, 1.0
"""Seconds before the first checkpoint, and between the others."""
PACED_PIECE_SECONDS = 0.5
"""Under `--rate`, the seconds after which a checkpoint must be possible."""
MAX_SHARE = 0.02
"""The largest share of a run's time that checkpoints may take.

Slower checkpoints are taken less often, unless a queue would then get more records twice.
"""
WORTH_KEEPING_SECONDS = 10
"""Seconds of work after which a run that fails leaves its unfinished files for `--resume`."""


class CheckpointCoordinator:
    """Resumes a run from its checkpoint, and takes new ones as it goes.

    The run calls `open`, `passed` for each split, `committing` before each commit, and then `finish` or
    `fail`. It calls `close` in any case.
    """

    def __init__(self, plan: Plan, delivery: Delivery, reporter: Reporter, file: CheckpointFile) -> None:
        self._plan, self._settings, self._delivery, self._file = plan, plan.settings, delivery, file
        self._seekables = {at: each for at, each in enumerate(plan.sources) if isinstance(each, Seekable)}
        self._keyed = next((each for each in plan.sources if isinstance(each, ResumesByKey)), None)
        """A source that may have changed by the next run, so that no count of its records means anything."""
        self._is_paged = self.has_resumed = False
        self._after_key: object = None
        self._stats, self._sinks = reporter.stats, delivery.sinks
        self._queues = [sink for sink in self._sinks if sink.spec.commit == "streaming"]
        self._last: Checkpoint | None = None
        self._position = 0
        self._sources: dict[int, SourceMark] = {}
        self._in_commit: list[SinkMark] = []
        self._started = time.monotonic()
        self._due = self._started + FIRST_SECONDS

    @classmethod
    def of(cls, plan: Plan, delivery: Delivery, reporter: Reporter) -> CheckpointCoordinator | None:
        """Return the run's coordinator, or None if it keeps no checkpoint.

        A run needs none if running it again would repeat nothing, because its input cannot be read twice or
        no sink keeps the output.
        """
        settings, log = plan.settings, reporter.log
        if not settings.keeps_checkpoint or (plan.follows and plan.incremental):
            return None
        inputs = [source.spec.source_id for source in plan.sources]
        if None in inputs or all(sink.spec.commit == "transient" for sink in plan.sinks):
            if settings.resume and not all(isinstance(source, Acknowledging) for source in plan.sources):
                log(f"this run cannot be resumed: {_why_not_repeatable(plan, [])}")
            return None
        # A limited run is another run: its end must not pass for the end of a full one.
        limits = [settings.limit] if settings.limit else []
        key = digest_of(settings.pipeline_file, inputs, list(map(output_id, plan.sinks)), *limits)
        try:
            return cls(plan, delivery, reporter, CheckpointFile(key))
        except OSError as error:
            problem = (
                f"cannot keep checkpoints in {error.filename} ({error.strerror}; ROWMILL_HOME names another)"
            )
            if settings.resume:
                raise RowmillError(problem) from error
            log(f"{problem}, so this run cannot be resumed")
            return None

    def open(self, context: Context, wants_sample: Callable[[], bool]) -> ResumeSkipper:
        """Open or resume the sinks, after the sources, and return the filter that skips what is done.

        `wants_sample` says whether a step still needs the skipped records for its sample.
        """
        plan, settings, delivery = self._plan, self._settings, self._delivery
        versions = [source.version() if isinstance(source, Versioned) else None for source in plan.sources]
        self._unsupported_reason = _why_not_repeatable(plan, versions) or _why_steps_cannot_resume(plan)
        if self._keyed and not self._unsupported_reason:
            self._unsupported_reason = self._read_in_pages(self._keyed, context)
        fresh = Checkpoint(
            inputs=digest_of(versions, [source.name for source in plan.sources]),
            steps=digest_of(list(map(plan.steps_digest, plan.routes)), _step_versions(plan)),
            sinks=[SinkMark() for _ in self._sinks],
            has_sent=bool(self._queues),
        )
        if settings.resume and self._unsupported_reason:
            context.log(f"this run cannot be resumed: {self._unsupported_reason}")
        finished = None
        if settings.resume and not (self._keyed or _why_not_repeatable(plan, versions)):
            finished = self._finished(fresh)
        old = finished or self._earlier(fresh, context.log)
        self._had_sent = bool(old and old.has_sent)
        self._last = old  # so that a sink which fails to open does not cost the others their files
        last = old or fresh
        carried = delivery.open(context, last.sinks)
        if self._keyed and 0 < len(carried) < len(self._sinks) and not last.committing:
            raise RowmillError("an unfinished file of the earlier run is gone: --restart runs from the top")
        if old and not (carried or (old.committing and not self._keyed)):
            last = structs.replace(fresh, rejects=old.rejects and structs.replace(old.rejects, size=0))
        marks = []
        for number, (sink, mark) in enumerate(zip(self._sinks, (old or fresh).sinks, strict=True)):
            if number not in carried:
                mark = SinkMark(temporary=temporary_of(sink), in_doubt=mark.in_doubt and not mark.token)
            marks.append(SinkMark(committed=True) if mark.token else mark)
        delivery.restore(last.counts if last.position or last.committing else None, last.rejects)
        self._save(structs.replace(last, sinks=marks, crashed=True))
        delivery.rejects.before_first_write = self._note_reject_file
        self._position, self._sources = last.position, dict(last.sources)
        self._stats.update({number: Counter(counts) for number, counts in last.stats.items()})
        if old:
            again = [sink.name for number, sink in enumerate(self._sinks) if number not in carried]
            news = [f"resuming after {last.position:,} records"] if carried else []
            if finished:
                news = ["an earlier run finished, so nothing is sent again (--restart does that)"]
            context.log("; ".join(news + [f"{name} starts again from the top" for name in again]))
        replays = len(carried) < len(self._sinks) or any(step.spec.replays for step in plan.shared_steps)
        behind = sys.maxsize if last.committing else last.position
        counts_from_top = settings.limit or any(step.spec.sample_size for step in plan.shared_steps)
        if self._keyed and last.after_key and not last.committing:
            self._keyed.carry_on(last.after_key)
            behind, self.has_resumed = 0, True
        elif not (replays or last.committing or counts_from_top):
            behind -= self._seek()
        self._skipper = ResumeSkipper(behind, self._max_piece_size(), lambda: replays or wants_sample())
        self._skipper.skips_all = bool(self._keyed and last.committing and len(carried) == len(self._sinks))
        return self._skipper

    def passed(self, result: SplitResult, origin: Origin, *, all_delivered: bool) -> None:
        """Move past a split, and take a checkpoint if one is due."""
        number = self._plan.sources.index(result.source)
        if (seekable := self._seekables.get(number)) and origin.size and not origin.is_tail:
            self._mark(number, seekable.cursor_of(origin))
        records = origin.size
        self._position += records
        if self._unsupported_reason or not (records and all_delivered and self._last):
            return
        if self._keyed and not (self._is_paged and result.position):
            return
        self._after_key = result.position if self._keyed else None
        started, since = time.monotonic(), self._position - self._last.position
        if started >= self._due or any(since >= sink.spec.max_resent // 2 for sink in self._queues):
            states = self._delivery.checkpoint()
            if (all if self._keyed else any)(state is not None for state in states):
                pairs = zip(states, self._sinks, strict=True)
                self._save(self._snapshot([SinkMark(state, temporary_of(sink)) for state, sink in pairs]))
            cost = 0 if self._queues else time.monotonic() - started
            self._due = time.monotonic() + max(INTERVAL_SECONDS, cost / MAX_SHARE)

    def check_end(self) -> None:
        """Raise if the input has ended before the checkpoint's position."""
        assert self._last is not None
        if self._skipper.behind and not self._last.committing:
            raise RowmillError("the input is shorter than when the run began: --restart runs it from the top")

    def committing(self, done: Sequence[bool], group: Sequence[int]) -> None:
        """Take a checkpoint before a `group` of sinks commits as one.

        After a crash from here on, all that is left to do is to repeat the sinks that are not `done`.
        """
        marks = [
            SinkMark(None, temporary_of(sink), committed or sink in self._queues)
            for sink, committed in zip(self._sinks, done, strict=True)
        ]
        self._in_commit = [marks[number] for number in group if not marks[number].committed]
        first = self._sinks[group[0]]
        token = first.commit_token() if isinstance(first, Recoverable) else None
        for mark in self._in_commit:
            mark.in_doubt, mark.token = True, token
        self._save(structs.replace(self._snapshot(marks), committing=True))

    def give_up(self) -> None:
        """Remove the checkpoint, so that the next run starts afresh whatever happens to this one."""
        for temporary in filter(None, map(temporary_of, self._sinks)):
            temp_files.announce(temporary)
        self._file.remove()
        self._last = None

    def keeps_files(self, failure: BaseException) -> bool:
        """Whether a failed run should leave its unfinished files for `--resume`."""
        long = self._settings.resume or time.monotonic() - self._started > WORTH_KEEPING_SECONDS
        return bool(long and self._last and self._last.position and not isinstance(failure, TooManyRejects))

    def fail(self, kept_files: bool) -> bool:
        """Update or remove the checkpoint of a failed run, and return whether `--resume` would gain."""
        if not (last := self._last):
            return False
        for mark in self._in_commit:  # it may have failed because another program took the name
            mark.in_doubt = mark.token is not None
        has_sent = self._had_sent or (self._delivery.has_sent and bool(self._queues))
        marks = [
            mark if kept_files or mark.committed or mark.in_doubt or sink in self._queues else SinkMark()
            for sink, mark in zip(self._sinks, last.sinks, strict=True)
        ]
        gains = has_sent or kept_files or any(mark.committed or mark.in_doubt for mark in marks)
        for sink, mark, kept in zip(self._sinks, last.sinks, marks, strict=True):
            if mark is not kept:  # it may have failed before it was opened
                clear_temporary(sink, mark)
        with suppress(RowmillError):  # the checkpoint before still holds
            if gains or last.rejects:
                self._save(structs.replace(last, sinks=marks, has_sent=has_sent, crashed=False))
            else:
                self._file.remove()
        return gains and not self._unsupported_reason

    def finish(self) -> None:
        """Retire the checkpoint of a run that has succeeded."""
        if self._queues and not self._keyed:
            self._file.keep_as_finished()
        self._file.remove()

    def close(self) -> None:
        self._file.unlock()

    def _read_in_pages(self, source: ResumesByKey, context: Context) -> str | None:
        """Have the source read in pages if all sinks can carry on. Return why the run cannot be resumed."""
        plan = self._plan
        needs_all = any(step.spec.replays or step.spec.sample_size for step in plan.shared_steps)
        is_alone = len(plan.sources) == 1 and plan.sources[0].spec.tables == "one"
        carry_on = all(isinstance(sink, Resumable) and not sink.spec.typed for sink in self._sinks)
        if context.redacts:  # the key may be a secret
            reason = "its checkpoint would hold a key of the table"
        elif needs_all or self._settings.limit or not (is_alone and carry_on):
            reason = (
                "a table may have changed, and a step, a limit or another input or output needs it all again"
            )
        else:
            why_not = source.read_in_pages(self._max_piece_size())
            self._is_paged = why_not is None
            return why_not
        return reason if self._queues else None

    def _mark(self, number: int, cursor: object) -> None:
        mark = self._sources.get(number)
        if mark is None or mark.cursor != cursor:
            self._sources[number] = SourceMark(mark.start if mark else self._position, cursor, self._position)

    def _seek(self) -> int:
        """Move each source to its saved cursor, and return how many records they will so pass over."""
        for number, mark in self._sources.items():
            source = self._plan.sources[number]
            assert isinstance(source, Seekable)
            source.seek(mark.cursor)
        return sum(mark.position - mark.start for mark in self._sources.values())

    def _finished(self, fresh: Checkpoint) -> Checkpoint | None:
        """Return the last checkpoint of this very run, if it succeeded and no other has begun since."""
        old = None if os.path.exists(self._file.path) else self._file.read(finished=True)
        if old is None or (old.inputs, old.steps) != (fresh.inputs, fresh.steps):
            return None
        marks = [
            SinkMark() if sink.spec.path and not os.path.exists(sink.spec.path) else SinkMark(committed=True)
            for sink in self._sinks
        ]
        has_rejects = old.rejects and old.rejects.is_intact()
        return structs.replace(old, sinks=marks, rejects=old.rejects if has_rejects else None)

    def _earlier(self, fresh: Checkpoint, log: Callable[[str], None]) -> Checkpoint | None:
        """Return the checkpoint to carry on from, or None to start again. Raises if neither is safe."""
        settings = self._settings
        try:
            old = self._file.read()
        except Unreadable:
            if settings.restart or not (settings.resume or self._queues):
                return None
            raise
        if old is None:
            return None
        reached = [
            sink.name
            for sink, mark in zip(self._sinks, old.sinks, strict=True)
            if (old.has_sent and sink in self._queues) or mark.committed
        ]
        changed = (
            "the input" if old.inputs != fresh.inputs else "the pipeline" if old.steps != fresh.steps else ""
        )
        if old.version < fresh.version and settings.resume and not self._unsupported_reason:
            again = f", and {', '.join(reached)} may get records again" if reached else ""
            log(f"the checkpoint is that of an earlier release, so the run starts from the top{again}")
            self._start_again(old)
            return None
        changed = "rowmill" if old.version < fresh.version else changed
        cannot = self._unsupported_reason or (changed and f"{changed} has changed since")
        restart = "--restart runs it from the top" + (", and sends those records again" if reached else "")
        if reached and not (settings.resume or settings.restart):
            choice = f"It cannot be resumed, as {cannot}" if cannot else "--resume carries on"
            raise RowmillError.public(
                f"an earlier run did not finish, and {', '.join(reached)} may have some of its records. "
                f"{choice}; {restart}"
            )
        is_begun = old.crashed or any(mark.state is not None for mark in old.sinks)
        if settings.resume and cannot and (reached or (is_begun and not self._unsupported_reason)):
            raise RowmillError.public(f"the earlier run cannot be resumed, as {cannot}: {restart}")
        if settings.resume and not cannot:
            if not (old.rejects and old.rejects.size) or old.rejects.is_intact():
                return old
            if reached:
                raise RowmillError.public(
                    f"the earlier run's {old.rejects.path} is gone or changed: {restart}"
                )
        self._start_again(old)
        return None

    def _start_again(self, old: Checkpoint) -> None:
        for sink, mark in zip(self._sinks, old.sinks, strict=True):
            clear_temporary(sink, mark)

    def _max_piece_size(self) -> int | None:
        """Return the number of records after which a checkpoint must be possible, if there is a limit."""
        if self._unsupported_reason or self._is_paged:
            return None
        sizes = [sink.spec.max_resent // 2 for sink in self._queues]
        if self._settings.rate:
            sizes.append(max(int(self._settings.rate * PACED_PIECE_SECONDS), 1))
        return min(sizes, default=None)

    def _snapshot(self, marks: list[SinkMark]) -> Checkpoint:
        assert self._last is not None
        return structs.replace(
            self._last,
            sinks=marks,
            position=self._position,
            sources=dict(self._sources),
            after_key=self._after_key,
            counts=self._delivery.ledger.counts(),
            rejects=self._delivery.rejects.written(),
            stats=for_checkpoint(self._stats),
        )

    def _note_reject_file(self, rejects: Written) -> None:
        assert self._last is not None
        self._save(structs.replace(self._last, rejects=rejects))

    def _save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint. A short run that sends nothing has nothing to lose, and skips the fsync."""
        self._file.write(
            checkpoint, durably=bool(self._queues) or time.monotonic() - self._started > FIRST_SECONDS
        )
        self._last = checkpoint
        temp_files.keep([mark.temporary for mark in checkpoint.sinks])


def _step_versions(plan: Plan) -> list[object]:
    """Return values that change when the files, lookups or keys that the steps read do."""
    steps = plan.all_steps
    files = [version_of(path) for step in steps for path in step.spec.paths]
    return [files, [step.version() for step in steps if isinstance(step, Versioned)]]


def _why_not_repeatable(plan: Plan, versions: Sequence[object]) -> str | None:
    """Return why a second run might not read the same records, or find what the first has written."""
    for source in plan.sources:
        if source.spec.source_id is None:
            return f"{source.name} cannot be read again"
        if source.spec.tables == "built":
            return f"{source.name} runs Python that may keep state"
    for sink in plan.sinks:
        if sink.spec.commit == "transient":
            return f"{sink.name} keeps nothing to carry on from"
    for source, version in zip(plan.sources, versions, strict=False):
        if version is None:
            return f"there is no telling whether {source.name} has changed"
    return None


def _why_steps_cannot_resume(plan: Plan) -> str | None:
    for step in plan.shared_steps:
        if step.spec.ordered and not step.spec.replays:
            return f"the step {step.label} may keep state (if it keeps none, mark it parallel)"
    # A route that has carried on is not given the earlier records again.
    for route in plan.routes:
        for step in route.steps:
            if step.spec.ordered or step.spec.sample_size:
                return f"the step {step.label} of {route.sink.name} depends on earlier records"
    return None
