"""Decides what an earlier attempt means for this run, and checkpoints this one as it goes."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import structs

from rowmill.engine.checkpoint.file import Checkpoint, CheckpointFile, SinkMark, Unreadable
from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.engine.ledger import TooManyRejects
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, Step
from rowmill.support import temp_files
from rowmill.support.digest import digest_of

if TYPE_CHECKING:
    from rowmill.engine.delivery import Delivery
    from rowmill.engine.pipeline import Pipeline
    from rowmill.engine.reject_file import Written

FIRST, EVERY = 0.25, 1.0
"""Seconds before the first checkpoint, and between the others."""
PACED_PIECE = 0.5
"""Under `--rate`, the seconds after which a checkpoint must be possible."""
MAX_SHARE = 0.02
"""Of a run's time. Slower checkpoints are taken less often, unless a queue would repeat more for it."""
WORTH_KEEPING = 10
"""Seconds of work after which a run that fails leaves its unfinished files for `--resume`."""


class CheckpointCoordinator:
    """`open`, `passed` for each batch, `commit`, then `finish` or `fail`; and `close` in any case."""

    def __init__(
        self, pipeline: Pipeline, steps: Sequence[Step], delivery: Delivery, file: CheckpointFile
    ) -> None:
        self._pipeline, self._steps, self._delivery, self._file = pipeline, steps, delivery, file
        self._sinks = pipeline.sinks
        self._queues = [sink for sink in self._sinks if not (sink.atomic or sink.transient)]
        self._last: Checkpoint | None = None
        self._position = 0
        self._catching_up = False
        self._in_commit: SinkMark | None = None
        self._started = time.monotonic()
        self._due = self._started + FIRST

    @classmethod
    def of(
        cls, pipeline: Pipeline, steps: Sequence[Step], delivery: Delivery, notify: Callable[[str], None]
    ) -> CheckpointCoordinator | None:
        """None where running again is no repeat: the input is not the same, or nothing keeps the output."""
        if pipeline.resume is None and not pipeline.restart:
            return None
        places = [source.place for source in pipeline.sources]
        if None in places or all(sink.transient for sink in pipeline.sinks):
            if pipeline.resume and not all(source.acknowledges for source in pipeline.sources):
                notify(f"this run cannot be resumed: {_unsupported_reason(pipeline, steps, [])}")
            return None
        outputs = [(sink.path and os.path.realpath(sink.path), sink.place) for sink in pipeline.sinks]
        try:
            return cls(pipeline, steps, delivery, CheckpointFile(digest_of(pipeline.file, places, outputs)))
        except OSError as error:
            problem = (
                f"cannot keep checkpoints in {error.filename} ({error.strerror}; ROWMILL_HOME names another)"
            )
            if pipeline.resume:
                raise RowmillError(problem) from error
            notify(f"{problem}, so this run cannot be resumed")
            return None

    def open(self, context: Context, wants_sample: Callable[[], bool]) -> ResumeSkipper:
        """Opens the sinks, after the sources."""
        pipeline, delivery = self._pipeline, self._delivery
        versions = [source.version() for source in pipeline.sources]
        self._unsupported_reason = _unsupported_reason(pipeline, self._steps, versions)
        fresh = Checkpoint(
            inputs=digest_of(versions, [source.name for source in pipeline.sources]),
            steps=digest_of(pipeline.steps_digest(), [step.version() for step in pipeline.steps]),
            sinks=[SinkMark() for _ in self._sinks],
            has_sent=bool(self._queues),
        )
        if pipeline.resume and self._unsupported_reason:
            context.log(f"this run cannot be resumed: {self._unsupported_reason}")
        finished = None
        if pipeline.resume and not _unsupported_reason(pipeline, [], versions):
            finished = self._finished(fresh)
        old = finished or self._earlier(fresh, context.log)
        self._had_sent = bool(old and old.has_sent)
        self._last = old  # so that a sink which fails to open does not cost the others their files
        last = old or fresh
        carried = delivery.open(context, last.sinks)
        if old and not (carried or old.committing):
            last = structs.replace(fresh, rejects=old.rejects and structs.replace(old.rejects, size=0))
        marks = []
        for number, (sink, mark) in enumerate(zip(self._sinks, (old or fresh).sinks, strict=True)):
            if number not in carried:
                mark = SinkMark(temporary=sink.temporary, in_doubt=mark.in_doubt and not mark.proof)
            marks.append(SinkMark(committed=True) if mark.proof else mark)
        delivery.restore(last.counts if last.position or last.committing else None, last.rejects)
        self._save(structs.replace(last, sinks=marks, crashed=True))
        delivery.rejects.before_first_write = self._note_reject_file
        self._position, self._catching_up = last.position, bool(last.position)
        if old:
            again = [sink.name for number, sink in enumerate(self._sinks) if number not in carried]
            told = [f"resuming after {last.position:,} records"] * bool(carried)
            if finished:
                told = ["an earlier run finished, so nothing is sent again (--restart does that)"]
            context.log("; ".join(told + [f"{name} starts again from the top" for name in again]))
        replays = len(carried) < len(self._sinks) or any(step.resumes == "replayed" for step in self._steps)
        self._cutter = ResumeSkipper(
            sys.maxsize if last.committing else last.position,
            self._piece(),
            lambda: replays or wants_sample(),
        )
        return self._cutter

    def catch_up(self) -> None:
        """Before the steps see a record that is past the checkpoint, and before they finish."""
        if self._catching_up and self._last:
            self._catching_up = False
            for step, memory in zip(self._pipeline.steps, self._last.memories, strict=True):
                step.recall(memory)

    def passed(self, records: int, *, all_delivered: bool) -> None:
        self._position += records
        if self._unsupported_reason or not (records and all_delivered and self._last):
            return
        started, since = time.monotonic(), self._position - self._last.position
        if started >= self._due or any(since >= sink.window // 2 for sink in self._queues):
            states = self._delivery.checkpoint()
            if any(state is not None for state in states):
                self._save(
                    self._now(
                        [
                            SinkMark(state, sink.temporary)
                            for state, sink in zip(states, self._sinks, strict=True)
                        ]
                    )
                )
            cost = 0 if self._queues else time.monotonic() - started
            self._due = time.monotonic() + max(EVERY, cost / MAX_SHARE)

    def check_end(self) -> None:
        assert self._last is not None
        self.catch_up()
        if self._cutter.behind and not self._last.committing:
            raise RowmillError("the input is shorter than when the run began: --restart runs it from the top")

    def committing(self, done: Sequence[bool]) -> None:
        """Before each sink's commit. All that is left is to repeat those that have not ended."""
        marks = [
            SinkMark(None, sink.temporary, committed or sink in self._queues)
            for sink, committed in zip(self._sinks, done, strict=True)
        ]
        if False in done and not (mark := marks[number := done.index(False)]).committed:
            mark.in_doubt, mark.proof = True, self._sinks[number].proof()
            self._in_commit = mark
        self._save(structs.replace(self._now(marks), committing=True))

    def keeps_files(self, failure: BaseException) -> bool:
        long = self._pipeline.resume or time.monotonic() - self._started > WORTH_KEEPING
        return bool(long and self._last and self._last.position and not isinstance(failure, TooManyRejects))

    def fail(self, kept_files: bool) -> bool:
        """Whether `--resume` would gain anything."""
        if not (last := self._last):
            return False
        if self._in_commit:  # it may have failed because another program took the name
            self._in_commit.in_doubt = self._in_commit.proof is not None
        has_sent = self._had_sent or (self._delivery.has_sent and bool(self._queues))
        marks = [
            mark if kept_files or mark.committed or mark.in_doubt or sink in self._queues else SinkMark()
            for sink, mark in zip(self._sinks, last.sinks, strict=True)
        ]
        gains = has_sent or kept_files or any(mark.committed or mark.in_doubt for mark in marks)
        for sink, mark, kept in zip(self._sinks, last.sinks, marks, strict=True):
            if mark is not kept:  # it may have failed before it was opened
                sink.clear(mark.temporary)
        with suppress(RowmillError):  # the checkpoint before still holds
            if gains or last.rejects:
                self._save(structs.replace(last, sinks=marks, has_sent=has_sent, crashed=False))
            else:
                self._file.remove()
        return gains and not self._unsupported_reason

    def finish(self) -> None:
        if self._queues:
            self._file.keep_as_finished()
        self._file.remove()

    def close(self) -> None:
        self._file.unlock()

    def _finished(self, fresh: Checkpoint) -> Checkpoint | None:
        """The last checkpoint of this very run, if it succeeded and no other has begun since."""
        old = None if os.path.exists(self._file.path) else self._file.read(finished=True)
        if old is None or (old.inputs, old.steps) != (fresh.inputs, fresh.steps):
            return None
        marks = [
            SinkMark() if sink.path and not os.path.exists(sink.path) else SinkMark(committed=True)
            for sink in self._sinks
        ]
        has_rejects = old.rejects and old.rejects.is_intact()
        return structs.replace(old, sinks=marks, rejects=old.rejects if has_rejects else None)

    def _earlier(self, fresh: Checkpoint, notify: Callable[[str], None]) -> Checkpoint | None:
        """The checkpoint to carry on from. Raises where neither that nor starting again is safe."""
        pipeline = self._pipeline
        try:
            old = self._file.read()
        except Unreadable:
            if pipeline.restart or not (pipeline.resume or self._queues):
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
        if old.version < fresh.version and pipeline.resume and not self._unsupported_reason:
            again = f", and {', '.join(reached)} may get records again" if reached else ""
            notify(f"the checkpoint is that of an earlier release, so the run starts from the top{again}")
            self._start_again(old)
            return None
        changed = "rowmill" if old.version < fresh.version else changed
        cannot = self._unsupported_reason or (changed and f"{changed} has changed since")
        restart = "--restart runs it from the top" + (", and sends those records again" if reached else "")
        if reached and not (pipeline.resume or pipeline.restart):
            choice = f"It cannot be resumed, as {cannot}" if cannot else "--resume carries on"
            raise RowmillError(
                f"an earlier run did not finish, and {', '.join(reached)} may have some of its records. "
                f"{choice}; {restart}"
            )
        is_begun = old.crashed or any(mark.state is not None for mark in old.sinks)
        if pipeline.resume and cannot and (reached or (is_begun and not self._unsupported_reason)):
            raise RowmillError(f"the earlier run cannot be resumed, as {cannot}: {restart}")
        if pipeline.resume and not cannot:
            if not (old.rejects and old.rejects.size) or old.rejects.is_intact():
                return old
            if reached:
                raise RowmillError(f"the earlier run's {old.rejects.path} is gone or changed: {restart}")
        self._start_again(old)
        return None

    def _start_again(self, old: Checkpoint) -> None:
        for sink, mark in zip(self._sinks, old.sinks, strict=True):
            sink.clear(mark.temporary)

    def _piece(self) -> int | None:
        """Records after which a checkpoint must be possible."""
        if self._unsupported_reason:
            return None
        sizes = [sink.window // 2 for sink in self._queues]
        sizes += [max(int(self._pipeline.rate * PACED_PIECE), 1)] if self._pipeline.rate else []
        return min(sizes, default=None)

    def _now(self, marks: list[SinkMark]) -> Checkpoint:
        assert self._last is not None
        return structs.replace(
            self._last,
            sinks=marks,
            position=self._position,
            counts=self._delivery.ledger.counts(),
            rejects=self._delivery.rejects.written(),
            memories=[step.remember() for step in self._pipeline.steps],
        )

    def _note_reject_file(self, rejects: Written) -> None:
        assert self._last is not None
        self._save(structs.replace(self._last, rejects=rejects))

    def _save(self, checkpoint: Checkpoint) -> None:
        """A short run that sends nothing has nothing to lose, and does not wait for the disk."""
        self._file.write(checkpoint, durably=bool(self._queues) or time.monotonic() - self._started > FIRST)
        self._last = checkpoint
        temp_files.keep([mark.temporary for mark in checkpoint.sinks])


def _unsupported_reason(pipeline: Pipeline, steps: Sequence[Step], versions: Sequence[object]) -> str | None:
    for source in pipeline.sources:
        if source.place is None:
            return f"{source.name} cannot be read again"
        if source.declares_tables:
            return f"{source.name} runs Python that may keep state"
    for sink in pipeline.sinks:
        if sink.transient:
            return f"{sink.name} keeps nothing to carry on from"
    for source, version in zip(pipeline.sources, versions, strict=False):
        if version is None:
            return f"there is no telling whether {source.name} has changed"
    for step in steps:
        if not (step.parallel or step.resumes):
            return f"the step {step.label} may keep state (if it keeps none, mark it parallel)"
    return None
