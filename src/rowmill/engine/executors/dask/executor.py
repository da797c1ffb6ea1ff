"""The run loop, with its chunks done on a cluster. Counting, rejects, commits and the report stay `Run`'s."""

from __future__ import annotations

import math
import os
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from rowmill.connectors.files.stream import SharedFile, SharedSource
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.engine.executors.dask import job_spec, shards, worker
from rowmill.engine.executors.dask.parts import PartsSink, digest, in_parts
from rowmill.engine.executors.dask.scheduler import Scheduler, Task
from rowmill.engine.executors.dask.unsupported import refuse_obstacles
from rowmill.engine.job import renumber
from rowmill.engine.run import Run
from rowmill.engine.watcher import Watcher
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location, readable
from rowmill.support.spool import EncryptedSpool, Spool

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline

TASKS_A_THREAD = 4
"""In flight. Accounts are entered in order, so the spare ones keep workers busy behind a slow shard."""
ATTEMPTS = 4
WORTH_TELLING = 4
"""A file that cannot be cut is told of if it has the bytes of this many shards."""


class SpreadRun(Run):
    def __init__(self, pipeline: Pipeline, watcher: Watcher) -> None:
        location = Location(pipeline.cluster or "")
        refuse_obstacles(pipeline, location)
        self._id = os.urandom(6).hex()
        pipeline.sinks = [in_parts(sink, self._id) for sink in pipeline.sinks]
        super().__init__(pipeline, watcher)
        self._scheduler = Scheduler(location, pipeline.timeout, self._id)
        self._lessons: Sequence[Any] = ()
        self._next_line = 1
        self._done = self._total = 0.0

    def _open_sinks(self, context: Context) -> None:
        """The scheduler comes first: it knows of a second copy on another machine."""
        self._context = context
        self._cleanup.callback(self._scheduler.close, partial(worker.forget, self._id))
        outputs = [digest(sink) for sink in self._sinks if isinstance(sink, PartsSink)]
        self._clients = self._scheduler.connect(outputs)
        if self._redactor and self._scheduler.name.startswith("tcp"):
            self._notify(f"keys and rejects travel in clear over {self._scheduler.name}: tls:// hides them")
        super()._open_sinks(context)

    def _move_records(self) -> None:
        scheduler, limit = self._scheduler, self._pipeline.max_rejects
        files = [
            file for each in self._sources if isinstance(each, SharedSource) for file in each.shared_files()
        ]
        # A worker knows a file only by its size and time, which a program that changes it can keep.
        paths = [path for source in self._sources for path in source.paths]
        paths += [path for step in self._steps for path in step.paths]
        local_files = [Unchanged.since_now(readable(path), path) for path in paths]
        self._total = sum(file.size for file in files)
        targets = [sink.target if isinstance(sink, PartsSink) else None for sink in self._sinks]
        most = limit.amount if limit and not limit.percent else math.inf
        with interruptible():
            packed = job_spec.pack(self._steps, targets, self._context, most)
        scheduler.equip(packed, partial(worker.prepare, self._id, files[0], self._clients))
        del packed
        for step in self._steps:
            step.reset()
        if any(step.sample_size for step in self._steps):
            studying = scheduler.submit("study", partial(worker.study, self._id, files))
            self._lessons = scheduler.result(studying, "studying the first records")
        in_flight: deque[tuple[int, shards.Shard, float, Task]] = deque()
        for number, (shard, size) in enumerate(self._shards(files)):
            in_flight.append((number, shard, size, self._submit(number, shard)))
            while len(in_flight) >= TASKS_A_THREAD * scheduler.threads:
                self._collect(*in_flight.popleft())
        while in_flight:
            self._collect(*in_flight.popleft())
        for local in local_files:
            local.check()
        for step in (step for step in self._steps if not step.parallel):
            for batch in step.finish():
                for topic, items in batch.notes.items():
                    self._note(topic, items)
            step.account(self._report)
        self._delivery.finish()

    def _shards(self, files: Sequence[SharedFile]) -> Iterator[tuple[shards.Shard, float]]:
        """Each with its share of the input's bytes."""
        size, has_told = shards.shard_size(int(self._total), self._scheduler.threads), False
        for file in files:
            found = None
            if file.size > size:
                surveying = self._scheduler.submit("survey", partial(worker.survey, self._id, file))
                found = self._scheduler.result(surveying, f"opening {file.name}")
            if found:
                yield from shards.cut(file, found, size)
                continue
            if file.size >= WORTH_TELLING * size and not has_told:
                has_told = True
                self._notify(
                    f"{file.name} cannot be cut, so one worker reads all of it, and so for any file like it. "
                    "Only plain JSON Lines and local Parquet can be: more files would use more workers"
                )
            yield shards.Shard(file), file.size

    def _submit(self, number: int, shard: shards.Shard) -> Task:
        return self._scheduler.submit("unit", partial(worker.move, self._id, number, shard, self._lessons))

    def _collect(self, number: int, shard: shards.Shard, size: float, task: Task) -> None:
        """Takes one attempt at a shard, whole, and never another."""
        for _ in range(ATTEMPTS):
            account: worker.Account = self._scheduler.result(task, f"working on {shard}")
            with closing(EncryptedSpool() if self._redactor and account.earlier_pages else Spool()) as spool:
                if (places := self._copy_pages(account, spool)) is not None:
                    self._done += size
                    for place in places:
                        self._enter(spool.get(place))
                    self._enter(account.page)
                    self._take_account(account, shard)
                    return
            task = self._submit(number, shard)
        raise RowmillError(f"one worker after another was lost before it had given up the rejects of {shard}")

    def _copy_pages(self, account: worker.Account, spool: Spool) -> list[int] | None:
        """Gives their places in `spool`; None if their worker has died."""
        places = []
        for place in account.earlier_pages:
            order = partial(
                worker.page_at, self._id, account.attempt, place, place == account.earlier_pages[-1]
            )
            if (page := self._scheduler.fetch(account.worker, order)) is None:
                return None
            places.append(spool.put(page))
        return places

    def _enter(self, page: Iterable[bytes]) -> None:
        for continues, outcome in map(pickle.loads, page):
            if continues:
                renumber(outcome, self._next_line)
            self._next_line = outcome.origin.first_line + outcome.origin.span
            # After a crash in the commit, the checkpoint has the counts and the reject file already.
            outcome.origin.replayed = isinstance(self._cut, ResumeSkipper) and bool(self._cut.behind)
            self._delivery.deliver(outcome)

    def _take_account(self, account: worker.Account, shard: shards.Shard) -> None:
        for notice in account.notices:
            self._notify(notice)
        for is_of_sink, topic, items in account.notes:
            (self._context.warn if is_of_sink else self._note)(topic, items)
        if account.failure:
            raise account.failure
        for step, tally in zip(self._steps, account.tallies, strict=True):
            step.merge(tally)
        for sink, staged in zip(self._sinks, account.staged, strict=True):
            if isinstance(sink, PartsSink) and staged:
                sink.accept(staged, shard.file.name)

    def _fraction(self) -> float | None:
        return min(self._done / max(self._total, 1), 1)
