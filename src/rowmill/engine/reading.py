"""`read`: a pipeline whose sink is the calling program."""

from __future__ import annotations

import os
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from msgspec import structs

from rowmill.connectors.dict_sink import DictSink
from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import SINK_SETTINGS, Inputs, Pipeline
from rowmill.engine.reject_list import RejectedRecord, RejectList
from rowmill.engine.routes import Route
from rowmill.engine.run import Run
from rowmill.engine.watcher import Watcher
from rowmill.model.errors import Interrupted, RowmillError, UsageError
from rowmill.model.message import Message
from rowmill.model.protocols import Sink
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.model.reject import Reject
from rowmill.model.report import Report
from rowmill.model.values import Record

if TYPE_CHECKING:
    import polars as pl

    from rowmill.connectors.frame_sink import FrameSink

_FOR_OUTPUTS = (*SINK_SETTINGS, "part", "resume", "restart", "cluster")


def read(inputs: Inputs | Pipeline, *, route: int | None = None, **settings: Any) -> Result:
    """Return the records of `inputs`, as a result that reads them when it is first used.

    Args:
        inputs: What `load` takes; or a `Pipeline`, none of whose outputs is then written.
        route: For a pipeline whose outputs get different records, the index of the one to stand in for.
        settings: Those of `Pipeline`, except the ones about outputs.

    Example:
        orders = rowmill.read("orders.csv", schema="orders.schema.yaml")
        print(orders.to_polars(), orders.rejects)
    """
    for name in settings:
        if isinstance(inputs, Pipeline):
            raise UsageError.public(f"a pipeline has its own settings: give {name} where it is made", name)
        if name in _FOR_OUTPUTS:
            raise UsageError.public(f"{name} is for a run with an output: leave it out, or use load", name)
    return Result(inputs if isinstance(inputs, Pipeline) else Pipeline(inputs, DictSink(), **settings), route)


class Result:
    """The records of one run, to take either as dicts or as a table; with its rejects and its report."""

    def __init__(self, pipeline: Pipeline, route: int | None) -> None:
        self._pipeline = pipeline
        self._routes, self._chosen = _routes_for(pipeline, route)
        self._rejects = RejectList()
        self._run: Run | None = None
        self._has_ended = False
        self._frames: FrameSink | None = None
        self._failure: RowmillError | None = None
        # It is weak so that a loop which is left ends the run at once.
        self._iterator: weakref.ref[Generator[Record, None, None]] | None = None

    def __iter__(self) -> Iterator[Record]:
        """Yield each record as a dict, in bounded memory. A failure raises `RowmillError`."""
        iterator = self._records()
        if self._run is None:
            self._iterator = weakref.ref(iterator)
        return iterator

    def to_polars(self) -> pl.DataFrame:
        """Return all the records, with the types that a Parquet file would have."""
        import polars as pl

        return pl.concat(self._table(in_memory=True).frames())

    def to_pandas(self) -> Any:
        """Return `to_polars` as a pandas frame. Its columns are Arrow's, as NumPy's would round integers."""
        if not (find_spec("pandas") and find_spec("pyarrow")):
            raise RowmillError("to_pandas needs an extra: install rowmill[pandas]")
        return self.to_polars().to_pandas(use_pyarrow_extension_array=True)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Export the table of `to_polars` in bounded memory.

        The run ends first, into a temporary file, since DuckDB asks for the stream more than once.
        """
        if not find_spec("pyarrow"):
            raise RowmillError("the Arrow stream needs an extra: install rowmill[arrow]")
        import pyarrow as pa

        sink = self._table(in_memory=False)
        batches = (batch for frame in sink.frames() for batch in pa.table(frame).to_batches())
        reader = pa.RecordBatchReader.from_batches(pa.table(next(sink.frames())).schema, batches)
        return reader.__arrow_c_stream__(requested_schema)

    @property
    def rejects(self) -> Sequence[RejectedRecord]:
        """The records that have been set aside so far."""
        if self._run is None:
            raise UsageError("no record has been read yet: iterate over the result, or call to_polars, first")
        return self._rejects

    @property
    def report(self) -> Report:
        """The report, once the run has ended. Its status is `failed` unless the caller got every record."""
        if self._run is None or not self._has_ended:
            raise UsageError("there is no report until the records have been read, or the result is closed")
        return self._run.report

    def close(self) -> None:
        """End an iteration that is under way, and release its input."""
        if iterator := self._iterator and self._iterator():
            iterator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _table(self, *, in_memory: bool) -> FrameSink:
        """Return the sink that holds all the records. The first call runs the pipeline."""
        from rowmill.connectors.frame_sink import FrameSink

        if self._frames is None:
            if self._pipeline.settings.following.follow:
                raise UsageError("follow never ends, so there is no table: iterate over the records")
            run = self._start(sink := FrameSink(in_memory=in_memory))
            try:
                run.execute()
            except RowmillError as error:
                self._failure = error
                raise
            finally:
                self._has_ended = True
            self._frames = sink
        return self._frames

    def _records(self) -> Generator[Record, None, None]:
        pauses = self._start(sink := DictSink()).pauses()
        try:
            for _ in pauses:
                try:
                    yield from sink.take()
                except GeneratorExit:
                    with suppress(Interrupted):
                        pauses.throw(Interrupted("the caller stopped reading before the end"))
                    raise
                except BaseException as error:
                    pauses.throw(error)
        except RowmillError as error:
            self._failure = error
            raise
        finally:
            self._has_ended = True

    def _start(self, sink: Sink[Any]) -> Run:
        if self._failure:
            raise self._failure
        if self._run:
            raise UsageError("this result has been read: keep its records in a list, or call read again")
        pipeline, routes = self._pipeline, list(self._routes)
        routes[self._chosen] = structs.replace(routes[self._chosen], sink=sink)
        named = pipeline.settings.rejects
        pipeline.reroute(routes, rejects=named or os.devnull, cluster=None, resume=None, restart=False)
        self._run = pipeline.start(_Collector(self._rejects, needs_file=_reads_queue(pipeline) and not named))
        return self._run


class _Collector(Watcher):
    """Keeps a run's rejects for the caller."""

    def __init__(self, rejects: RejectList, *, needs_file: bool) -> None:
        self._rejects, self._needs_file = rejects, needs_file

    def rejected(self, rejects: list[Reject]) -> None:
        for reject in rejects:
            self._rejects.add(reject)
        if rejects and self._needs_file:
            raise RowmillError(
                Message(
                    "a message was rejected ({}), and would be lost once acknowledged: name a file with "
                    "rejects=PATH, or pass rejects=os.devnull to keep them only in the result",
                    rejects[0].fault.kind,
                )
            )


def _routes_for(pipeline: Pipeline, route: int | None) -> tuple[list[Route], int]:
    """Return the pipeline's routes with sinks that keep nothing, and the index of the caller's."""
    routes = [structs.replace(each, sink=DiscardSink(), factory=None) for each in pipeline.routes]
    is_routed = len(routes) > 1 and not all(each.is_plain for each in routes)
    if (is_routed or route is not None) and route not in range(len(routes)):
        raise UsageError.public(
            f"choose one of the pipeline's outputs with route=N, from 0 to {len(routes) - 1}"
        )
    if not is_routed:
        return routes[:1], 0
    if _reads_queue(pipeline):
        raise UsageError("the other routes' messages would be lost from the queue: give another source")
    return routes, route or 0


def _reads_queue(pipeline: Pipeline) -> bool:
    return any(isinstance(source, Acknowledging) for source in pipeline.sources)
