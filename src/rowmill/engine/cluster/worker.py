"""What a worker does for a run. Each order gives back accounts and rejects, and no other record."""

import os
import pickle
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from typing import Any, TypeVar

from distributed import get_worker
from msgspec import Struct, structs

from rowmill.connectors.stream import SharedFile
from rowmill.core.batch import Batch, Origin
from rowmill.core.errors import RowmillError
from rowmill.core.protocols import Chunk, Context, Parcel, Step
from rowmill.core.reject import Layout
from rowmill.core.spool import SealedSpool, Spool
from rowmill.engine.cluster import units
from rowmill.engine.cluster.kit import Kit
from rowmill.engine.cluster.part_writer import PartWriter, Staged
from rowmill.engine.job import Encoded, Job, Outcome
from rowmill.engine.sampling import Sampler
from rowmill.formats.base import MIB, Decoded

PAGE = MIB
"""Bytes of accounts and rejects after which the rest wait on the worker's disk."""

Value = TypeVar("Value")
Page = list[bytes]
"""For each chunk, a pickle of whether it `continues`, and its outcome."""


class Account(Struct):
    """Of one attempt at a unit."""

    worker: str
    attempt: str
    page: Page = []
    earlier_pages: list[int] = []
    """Their places, for `page_at`."""
    staged: list[Staged | None] = []
    tallies: list[Any] = []
    notices: list[str] = []
    notes: list[tuple[bool, str, list[str]]] = []
    """Whether it is a sink's, its topic, and its items."""
    failure: BaseException | None = None


class Bench:
    """A run's prepared steps. They stay on one thread, as their caches and users' code expect."""

    def __init__(self, kit: Kit) -> None:
        self.kit = kit
        self.busy = 0
        self.is_closed = False
        self.spools: dict[str, Spool] = {}
        self._thread = ThreadPoolExecutor(1, "rowmill-steps")
        self._prepared = self._thread.submit(self._prepare)
        self._has_lessons = False

    def call(self, work: Callable[..., Value], *arguments: Any) -> Value:
        return self._thread.submit(work, *arguments).result()

    def steps(self, lessons: Sequence[Any] | None = None) -> list[Step]:
        """Copies, which count from nothing."""
        steps = self._prepared.result()
        if lessons is not None:
            self.call(self._adopt, steps, lessons)
        copies = list(map(copy, steps))
        for step in copies:
            step.reset()
        return copies

    def close(self) -> None:
        self.is_closed = True
        self._thread.shutdown(wait=False)
        self.spools.clear()

    def _prepare(self) -> list[Step]:
        with _lock_of_imports:
            steps = self.kit.unpack()
        Job(steps, None, False).prepare()
        return steps

    def _adopt(self, steps: Sequence[Step], lessons: Sequence[Any]) -> None:
        for step, lesson in zip(steps, lessons, strict=False) if not self._has_lessons else ():
            if step.sample_size:
                step.adopt(lesson)
        self._has_lessons = True


_benches: dict[str, Bench] = {}
_lock, _lock_of_imports = threading.Lock(), threading.Lock()


def obey(order: bytes, *kit: bytes) -> bytes:
    """A failure is given back, not raised: Dask would log it, and it may quote a secret."""
    try:
        return pickle.dumps(pickle.loads(order)(*kit))
    except (Exception, SystemExit) as error:
        return pickle.dumps(_portable(error))


def prepare(run: str, file: SharedFile | None, clients: Collection[str], kit: bytes) -> None:
    """Fails for what this worker cannot see or load. It also drops what killed drivers have left."""
    for other, bench in list(_benches.items()):
        if not (bench.busy or any(other in client for client in clients)):
            forget(other)
    with _bench(run, kit) as bench:
        if file:
            file.open_at(0).close()
        for target in filter(None, bench.kit.targets):
            target.store.check()
        bench.steps()


def survey(run: str, file: SharedFile, kit: bytes) -> object:
    with _bench(run, kit) as bench:
        return units.survey(file, bench.kit.context)


def study(run: str, files: Sequence[SharedFile], kit: bytes) -> list[Any]:
    """Gives the lessons of the sample that a local run would take."""

    def sample() -> list[Any]:
        sampler = Sampler()
        for chunk in (each for file in files for each in units.Unit(file).chunks(bench.kit.context) if each):
            list(sampler.through(chunk.decode(), steps))
            if not sampler.wants_more(steps):
                break
        for number, step in enumerate(steps):
            list(sampler.release(steps[number:]))
            if sampler.wants_more([step]):
                step.study([])
        return [step.lesson() for step in steps]

    with _bench(run, kit) as bench:
        steps = bench.steps()
        steps = steps[: max(number for number, step in enumerate(steps) if step.sample_size) + 1]
        return bench.call(sample)


def move(run: str, number: int, unit: units.Unit, lessons: Sequence[Any], kit: bytes) -> Account:
    """Reads a unit, and leaves its parts where no reader looks, for the driver to take or not."""
    account = Account(get_worker().address, os.urandom(8).hex())
    with _bench(run, kit) as bench, ExitStack() as cleanup:
        steps = bench.steps(lessons)
        context = _context(bench.kit.context, account, for_sinks=True)
        writers = [
            cleanup.enter_context(closing(PartWriter(target, number, context))) if target else None
            for target in bench.kit.targets
        ]
        job = Job(steps, [writer.encode if writer else len for writer in writers], keep_texts=True)
        rejected = 0
        try:
            for chunk in _chunks(unit, _context(context, account, for_sinks=False), is_first=not number):
                for outcome, is_last in _outcomes(bench, job, chunk):
                    for writer, encoded in zip(writers, outcome.encoded, strict=True):
                        if writer:
                            writer.write(encoded.parcel)
                    entry = _without_records(outcome)
                    if not is_last:  # the chunk's lines are counted once
                        entry.origin.span = 0
                    _add(bench, account, pickle.dumps((chunk.continues, entry)))
                    if (rejected := rejected + len(outcome.rejects)) > bench.kit.most_rejects:
                        raise RowmillError("more records were rejected than --max-rejects allows")
            account.staged = [writer.stage(account.attempt) if writer else None for writer in writers]
            account.tallies = [step.tally() for step in steps]
        except (Exception, SystemExit) as error:  # the rejects before it still count
            account.failure = _portable(error)
    return account


def page_at(run: str, attempt: str, place: int, is_last: bool) -> Page | None:
    if not (spool := run in _benches and _benches[run].spools.get(attempt)):
        return None
    page: Page = spool.get(place)
    if is_last:
        _benches[run].spools.pop(attempt).close()
    return page


def forget(run: str) -> None:
    if bench := _benches.pop(run, None):
        bench.close()


@contextmanager
def _bench(run: str, kit: bytes) -> Iterator[Bench]:
    with _lock:
        bench = _benches[run] = _benches.get(run) or Bench(pickle.loads(kit))
        bench.busy += 1
    try:
        yield bench
    finally:
        with _lock:
            bench.busy -= 1


def _context(context: Context, account: Account, *, for_sinks: bool) -> Context:
    def note(topic: str, items: Any) -> None:
        if (entry := (for_sinks, topic, list(items))) not in account.notes:
            account.notes.append(entry)

    return structs.replace(context, notify=account.notices.append, note=note)


def _chunks(unit: units.Unit, context: Context, *, is_first: bool) -> Iterator[Chunk]:
    unit.file.open_at(0).close()  # it fails unless the file is the one that the driver saw
    for chunk in filter(None, unit.chunks(context)):
        is_first = False
        yield chunk
    unit.file.open_at(0).close()
    if is_first:  # a schema still gives an empty output its columns
        yield Decoded(Batch(Origin(unit.file.name, Layout("jsonl"), [], 0), [], dicts=[]))


def _outcomes(bench: Bench, job: Job, chunk: Chunk) -> Iterator[tuple[Outcome, bool]]:
    """The pieces of a chunk's outcome, each with whether it is the last."""
    pieces = bench.call(job.pieces, chunk)
    outcome: object = bench.call(next, pieces)
    while isinstance(outcome, Outcome):
        if bench.is_closed:
            raise RowmillError("the run has ended")
        following: object = bench.call(next, pieces, None)
        yield outcome, following is None
        outcome = following


def _without_records(outcome: Outcome) -> Outcome:
    old = outcome.origin
    origin = Origin(old.source, Layout(old.layout.format), (), old.span, old.first_line, old.table)
    encoded = [
        Encoded(Parcel(None, origin, range(len(each.parcel.rows))), each.rejects) for each in outcome.encoded
    ]
    return structs.replace(outcome, origin=origin, encoded=encoded)


def _add(bench: Bench, account: Account, entry: bytes) -> None:
    if sum(map(len, account.page)) >= PAGE:
        kind = SealedSpool if bench.kit.context.conceals else Spool
        account.earlier_pages.append(bench.spools.setdefault(account.attempt, kind()).put(account.page))
        account.page = []
    account.page.append(entry)


def _portable(error: BaseException) -> BaseException:
    failure = error if isinstance(error, RowmillError | SystemExit) else RuntimeError(repr(error))
    failure.add_note(f"On a worker:\n{traceback.format_exc()}")
    return failure
