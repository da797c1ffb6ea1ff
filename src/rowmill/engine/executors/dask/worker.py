"""What a worker does for a run. Each order gives back accounts and rejects, and no other record."""

import os
import pickle
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from distributed import get_worker
from msgspec import Struct, structs

from rowmill.connectors.files.stream import SharedFile
from rowmill.engine.executors.dask import shards
from rowmill.engine.executors.dask.job_spec import JobSpec
from rowmill.engine.executors.dask.part_writer import PartWriter, Staged
from rowmill.engine.job import Encoded, Job, NumberedSteps, Outcome, Piece
from rowmill.engine.sampling import StepChain
from rowmill.formats.base import MIB, Decoded
from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, EncodedBatch, Split
from rowmill.model.protocols.capabilities import Fittable
from rowmill.model.reject import Layout
from rowmill.support.spool import Spool, new_spool

PAGE = MIB
"""Bytes of accounts and rejects after which the rest wait on the worker's disk."""

Value = TypeVar("Value")
Page = list[bytes]
"""For each split, a pickle of whether it `continues`, whether this is its first piece, and the piece."""


class Account(Struct):
    """The result of one attempt at a shard: its counts, rejects, messages and parts."""

    worker: str
    attempt: str
    page: Page = []
    earlier_pages: list[int] = []
    """The offsets of the pages that wait on the worker's disk, for `page_at`."""
    staged: list[Staged | None] = []
    notices: list[str] = []
    notes: list[tuple[str, list[str]]] = []
    """Each note as its topic and its items."""
    failure: BaseException | None = None


class WorkerState:
    """A run's prepared steps. They stay on one thread, as their caches and users' code expect."""

    def __init__(self, job_spec: JobSpec) -> None:
        self.job_spec = job_spec
        self.busy = 0
        self.is_closed = False
        self.spools: dict[str, Spool] = {}
        self._thread = ThreadPoolExecutor(1, "rowmill-steps")
        self._prepared = self._thread.submit(self._prepare)
        self._has_params = False

    def call(self, work: Callable[..., Value], *arguments: Any) -> Value:
        """Call a function on the steps' own thread, and return its result."""
        return self._thread.submit(work, *arguments).result()

    def steps(self, params: Mapping[int, Any] | None = None) -> NumberedSteps:
        """Return the prepared steps, with the fitted parameters, by step number, if those are given."""
        steps = self._prepared.result()
        if params:
            self.call(self._use_params, steps, params)
        return steps

    def close(self) -> None:
        self.is_closed = True
        self._thread.shutdown(wait=False)
        self.spools.clear()

    def _prepare(self) -> NumberedSteps:
        with _lock_of_imports:
            steps = list(enumerate(self.job_spec.unpack()))
        Job(steps, None, False).prepare()
        return steps

    def _use_params(self, steps: NumberedSteps, params: Mapping[int, Any]) -> None:
        if self._has_params:
            return
        for number, step in steps:
            if number in params and isinstance(step, Fittable):
                step.use_params(params[number])
        self._has_params = True


_states: dict[str, WorkerState] = {}
_lock, _lock_of_imports = threading.Lock(), threading.Lock()


def obey(order: bytes, *job_spec: bytes) -> bytes:
    """Run a pickled order, and return its pickled result or failure.

    A failure is not raised, since Dask would log it, and it may quote a secret.
    """
    try:
        return pickle.dumps(pickle.loads(order)(*job_spec))
    except (Exception, SystemExit) as error:
        return pickle.dumps(_portable(error))


def prepare(run: str, file: SharedFile | None, clients: Collection[str], job_spec: bytes) -> None:
    """Prepare the steps, and fail for what this worker cannot see or load.

    This also drops what killed drivers have left.
    """
    for other, state in list(_states.items()):
        if not (state.busy or any(other in client for client in clients)):
            forget(other)
    with _state(run, job_spec) as state:
        if file:
            file.open_at(0).close()
        for target in filter(None, state.job_spec.targets):
            target.store.check()
        state.steps()


def survey(run: str, file: SharedFile, job_spec: bytes) -> object:
    with _state(run, job_spec) as state:
        return shards.survey(file, state.job_spec.context)


def fit(run: str, files: Sequence[SharedFile], job_spec: bytes) -> dict[int, Any]:
    """Fit the steps to the sample that a local run would take. Returns their parameters, by step number."""

    def sample() -> dict[int, Any]:
        chain = StepChain(steps, {})
        splits = (each for file in files for each in shards.Shard(file).splits(state.job_spec.context))
        for split in filter(None, splits):
            list(chain.process(split.decode()))
            if not chain.wants_sample:
                break
        list(chain.release())
        for number, step in steps:
            if step.spec.sample_size and number not in chain.params and isinstance(step, Fittable):
                chain.params[number] = step.fit([])
        return chain.params

    with _state(run, job_spec) as state:
        steps = state.steps()
        steps = steps[: max(number for number, step in steps if step.spec.sample_size) + 1]
        return state.call(sample)


def move(run: str, number: int, shard: shards.Shard, params: Mapping[int, Any], job_spec: bytes) -> Account:
    """Read a shard, and leave its parts where no reader looks, for the driver to take or not."""
    account = Account(get_worker().address, os.urandom(8).hex())
    with _state(run, job_spec) as state, ExitStack() as cleanup:
        steps = state.steps(params)
        context = _context(state.job_spec.context, account)
        writers = [
            cleanup.enter_context(closing(PartWriter(target, number, context))) if target else None
            for target in state.job_spec.targets
        ]
        job = Job(steps, [writer.encode if writer else len for writer in writers], keep_texts=True)
        rejected = 0
        try:
            for split in _splits(shard, _context(context, account), is_first=not number):
                for index, piece in enumerate(_pieces(state, job, split)):
                    outcome = piece.records
                    assert isinstance(outcome, Outcome)
                    for writer, encoded in zip(writers, outcome.encoded, strict=True):
                        if writer:
                            writer.write(encoded.batch)
                    piece.records = _without_records(outcome)
                    _add(state, account, pickle.dumps((split.continues, not index, piece)))
                    rejected += len(outcome.rejects)
                    if rejected > state.job_spec.max_rejects:
                        raise RowmillError("more records were rejected than --max-rejects allows")
            account.staged = [writer.stage(account.attempt) if writer else None for writer in writers]
        except (Exception, SystemExit) as error:  # the rejects before it still count
            account.failure = _portable(error)
    return account


def page_at(run: str, attempt: str, offset: int, is_last: bool) -> Page | None:
    """Return a page that waits on this worker's disk, or None if the worker no longer has it."""
    if not (spool := run in _states and _states[run].spools.get(attempt)):
        return None
    page: Page = spool.get(offset)
    if is_last:
        _states[run].spools.pop(attempt).close()
    return page


def forget(run: str) -> None:
    """Release all that this worker holds for a run."""
    if state := _states.pop(run, None):
        state.close()


@contextmanager
def _state(run: str, job_spec: bytes) -> Iterator[WorkerState]:
    with _lock:
        state = _states[run] = _states.get(run) or WorkerState(pickle.loads(job_spec))
        state.busy += 1
    try:
        yield state
    finally:
        with _lock:
            state.busy -= 1


def _context(context: Context, account: Account) -> Context:
    def note(topic: str, items: Any) -> None:
        if (entry := (topic, list(items))) not in account.notes:
            account.notes.append(entry)

    return structs.replace(context, log=account.notices.append, warn=note)


def _splits(shard: shards.Shard, context: Context, *, is_first: bool) -> Iterator[Split]:
    shard.file.open_at(0).close()  # it fails unless the file is the one that the driver saw
    for split in filter(None, shard.splits(context)):
        is_first = False
        yield split
    shard.file.open_at(0).close()
    if is_first:  # a schema still gives an empty output its columns
        yield Decoded(Batch(Origin(shard.file.name, Layout("jsonl"), [], 0), [], dicts=[]))


def _pieces(state: WorkerState, job: Job, split: Split) -> Iterator[Piece]:
    """Run the job on the steps' own thread."""
    pieces = job.pieces(split)
    while not state.is_closed:
        if (piece := state.call(partial(next, pieces, None))) is None:
            return
        yield piece
    raise RowmillError("the run has ended")


def _without_records(outcome: Outcome) -> Outcome:
    old = outcome.origin
    origin = Origin(old.source, Layout(old.layout.format), (), old.span, old.first_line, old.table)
    origin.has_columns = old.has_columns
    encoded = [
        Encoded(EncodedBatch(None, origin, range(len(each.batch.rows))), each.rejects)
        for each in outcome.encoded
    ]
    return structs.replace(outcome, origin=origin, encoded=encoded)


def _add(state: WorkerState, account: Account, entry: bytes) -> None:
    if sum(map(len, account.page)) >= PAGE:
        spool = state.spools.setdefault(account.attempt, new_spool(encrypted=state.job_spec.context.redacts))
        account.earlier_pages.append(spool.put(account.page))
        account.page = []
    account.page.append(entry)


def _portable(error: BaseException) -> BaseException:
    failure = error if isinstance(error, RowmillError | SystemExit) else RuntimeError(repr(error))
    failure.add_note(f"On a worker:\n{traceback.format_exc()}")
    return failure
