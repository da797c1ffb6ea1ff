"""The executor of a Dask cluster. Workers read, process and write; only counts and rejects come back."""

import math
import os
import pickle
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from msgspec import structs

from rowmill.connectors.files.stream import SharedFile, SharedSource
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.engine.executors.base import SplitFilter, SplitResult
from rowmill.engine.executors.dask import job_spec, shards, worker
from rowmill.engine.executors.dask.parts import PartsSink, digest, in_parts
from rowmill.engine.executors.dask.scheduler import Scheduler, Task
from rowmill.engine.executors.dask.unsupported import refuse_unsupported
from rowmill.engine.job import Encoder, LineCounter
from rowmill.engine.plan import Plan
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location, readable
from rowmill.support.spool import Spool, new_spool

TASKS_PER_THREAD = 4
"""How many tasks are in flight for each thread.

Results are taken in order, so the spare tasks keep workers busy behind a slow shard.
"""
MAX_ATTEMPTS = 4
LARGE_FILE_SHARDS = 4
"""The user is told of a file that cannot be cut, if it has the bytes of this many shards."""


class DaskExecutor:
    """Cuts the input into shards, has workers run them, and takes their results in input order."""

    def __init__(self, plan: Plan) -> None:
        location = Location(plan.settings.cluster or "")
        refuse_unsupported(plan, location)
        self._id = os.urandom(6).hex()
        routes = [structs.replace(route, sink=in_parts(route.sink, self._id)) for route in plan.routes]
        self.plan = structs.replace(plan, routes=routes)
        """The plan to run. In it, each folder is a sink that commits the parts which workers have written."""
        self._scheduler = Scheduler(location, plan.settings.timeout, self._id)
        self._params: dict[int, Any] = {}
        self._lines = LineCounter()
        self._done = self._total = 0.0

    def open(self, source_context: Context, sink_context: Context) -> None:
        """Connect to the scheduler, which knows if a second copy of this run is going on elsewhere."""
        self._source_context, self._sink_context = source_context, sink_context
        outputs = [digest(sink) for sink in self.plan.sinks if isinstance(sink, PartsSink)]
        self._clients = self._scheduler.connect(outputs)
        if self.plan.redactor and self._scheduler.name.startswith("tcp"):
            source_context.log(
                f"keys and rejects travel in clear over {self._scheduler.name}: tls:// hides them"
            )

    def results(
        self, encoders: Sequence[Encoder], wanted: SplitFilter
    ) -> Generator[SplitResult | None, None, None]:
        plan, scheduler = self.plan, self._scheduler
        files = [
            file for each in plan.sources if isinstance(each, SharedSource) for file in each.shared_files()
        ]
        # A worker knows a file only by its size and time, which a program that changes it can keep.
        local_files = [
            Unchanged.since_now(readable(path), path) for each in plan.sources for path in each.paths
        ]
        self._total = sum(file.size for file in files)
        self._equip(files[0])
        if any(step.spec.sample_size for step in plan.shared_steps):
            fitting = scheduler.submit("fit", partial(worker.fit, self._id, files))
            self._params = scheduler.result(fitting, "studying the first records")
        in_flight: deque[tuple[int, shards.Shard, float, Task]] = deque()
        for number, (shard, size) in enumerate(self._shards(files)):
            in_flight.append((number, shard, size, self._submit(number, shard)))
            while len(in_flight) >= TASKS_PER_THREAD * scheduler.threads:
                yield from self._collect(*in_flight.popleft(), wanted)
        while in_flight:
            yield from self._collect(*in_flight.popleft(), wanted)
        for file in local_files:
            file.check()

    def fraction(self) -> float | None:
        return min(self._done / max(self._total, 1), 1)

    def close(self) -> None:
        self._scheduler.close(partial(worker.forget, self._id))

    def _equip(self, first_file: SharedFile) -> None:
        """Send every worker the steps, and have it check that it can reach the input and the outputs."""
        limit = self.plan.settings.max_rejects
        max_rejects = limit.amount if limit and not limit.percent else math.inf
        targets = [sink.target if isinstance(sink, PartsSink) else None for sink in self.plan.sinks]
        with interruptible():
            packed = job_spec.pack(self.plan.shared_steps, targets, self._sink_context, max_rejects)
        self._scheduler.equip(packed, partial(worker.prepare, self._id, first_file, self._clients))

    def _shards(self, files: Sequence[SharedFile]) -> Iterator[tuple[shards.Shard, float]]:
        """Yield each shard with its share of the input's bytes."""
        size, has_warned = shards.shard_size(int(self._total), self._scheduler.threads), False
        for file in files:
            found = None
            if file.size > size:
                surveying = self._scheduler.submit("survey", partial(worker.survey, self._id, file))
                found = self._scheduler.result(surveying, f"opening {file.name}")
            if found:
                yield from shards.cut(file, found, size)
                continue
            if file.size >= LARGE_FILE_SHARDS * size and not has_warned:
                has_warned = True
                self._source_context.log(
                    Public(
                        f"{file.name} cannot be cut, so one worker reads all of it, and so for any file "
                        "like it. Only plain JSON Lines and local Parquet can be: more files would use "
                        "more workers"
                    )
                )
            yield shards.Shard(file), file.size

    def _submit(self, number: int, shard: shards.Shard) -> Task:
        """Submit a shard's task. Earlier shards go first, since results are taken in order."""
        order = partial(worker.move, self._id, number, shard, self._params)
        return self._scheduler.submit("shard", order, priority=-number)

    def _collect(
        self, number: int, shard: shards.Shard, size: float, task: Task, wanted: SplitFilter
    ) -> Iterator[SplitResult]:
        """Yield the results of one attempt at a shard, whole, and never those of another."""
        for _ in range(MAX_ATTEMPTS):
            account: worker.Account = self._scheduler.result(task, f"working on {shard}")
            has_secrets = bool(self.plan.redactor and account.earlier_pages)
            with closing(new_spool(encrypted=has_secrets)) as spool:
                if (offsets := self._copy_pages(account, spool)) is not None:
                    self._done += size
                    for page in chain(map(spool.get, offsets), [account.page]):
                        yield from (self._result(entry, wanted.is_behind) for entry in page)
                    self._accept(account, shard)
                    return
            task = self._submit(number, shard)
        raise RowmillError.public(
            f"one worker after another was lost before it had given up the rejects of {shard}"
        )

    def _copy_pages(self, account: worker.Account, spool: Spool) -> list[int] | None:
        """Fetch the pages that wait on a worker. Return their offsets in `spool`, or None if it has died."""
        offsets = []
        for offset in account.earlier_pages:
            is_last = offset == account.earlier_pages[-1]
            order = partial(worker.page_at, self._id, account.attempt, offset, is_last)
            if (page := self._scheduler.fetch(account.worker, order)) is None:
                return None
            offsets.append(spool.put(page))
        return offsets

    def _result(self, entry: bytes, is_replayed: bool) -> SplitResult:
        """Unpack one entry of a page.

        `is_replayed` says that a checkpoint, from a crash in the commit, has the counts already.
        """
        continues, is_first_piece, piece = pickle.loads(entry)
        self._lines.number(piece.records, continues, is_first_piece=is_first_piece)
        if is_replayed:
            steps = self.plan.shared_steps
            piece.records.origin.replayed = True
            piece.stats = {number: each for number, each in piece.stats.items() if steps[number].spec.replays}
        return SplitResult(self.plan.sources[0], None, iter([piece]))

    def _accept(self, account: worker.Account, shard: shards.Shard) -> None:
        for notice in account.notices:
            self._source_context.log(notice)
        for topic, items in account.notes:
            self._source_context.warn(topic, items)
        if account.failure:
            raise account.failure
        for sink, staged in zip(self.plan.sinks, account.staged, strict=True):
            if isinstance(sink, PartsSink) and staged:
                sink.accept(staged, shard.file.name)
