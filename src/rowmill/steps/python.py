"""Users' Python as steps: `rowfilter` yields any number of rows, and `apply` changes one."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Annotated, Any, Self, cast

from msgspec import Meta, structs

from rowmill.config.document import Setting
from rowmill.config.options import Options, parse_options
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.lineage import MEMORY, Copy
from rowmill.model.pieces import BatchSplitter
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.protocols.capabilities import Upsert
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Fault
from rowmill.model.values import Record
from rowmill.steps.code_facts import CodeFacts
from rowmill.steps.copies import copies_in
from rowmill.steps.deep_copy import deep_copy
from rowmill.steps.noting_row import NotingRow, noting_row
from rowmill.steps.row_spill import RowSpill
from rowmill.steps.user_code import InlineCode, ModuleFunction, Snippet, check_call, user_traceback
from rowmill.steps.watched_row import NullInDoubt, TracedRow, WatchedRow, keep_traces, watched_rows
from rowmill.support.location import scrub

Function = Callable[..., Any]

MAX_ADDED_ROWS = 20_000
"""How many more rows than it was given a rowfilter holds, before it passes them on."""


class PythonOptions(Options, frozen=True):
    code: Annotated[str | None, Meta(description="The body of a function of row.")] = None
    function: Annotated[str | None, Meta(description="MODULE:NAME, or FILE.py:NAME.")] = None
    setup: Annotated[str | None, Meta(description="Code that runs once, before the first record.")] = None
    params: Annotated[dict[str, Any], Meta(description="Variables of code; keywords of function.")] = {}  # noqa: RUF012
    parallel: Annotated[bool, Meta(description="It keeps no state, so workers may share it.")] = False


class PythonStep(Step):
    Options = str | PythonOptions
    yields: bool
    among_secrets = False

    def __init__(self, load: "InlineCode | ModuleFunction | partial[Function]", parallel: bool) -> None:
        """Wrap a user's function. `load` runs any set-up, and gives the function."""
        self._load = load
        self.spec = structs.replace(StepSpec(cpu_heavy=True) if parallel else KEEPS_STATE, by_row=True)
        self._is_upserted = False

    @classmethod
    def from_file(cls, setting: Setting) -> Self:
        brief = isinstance(setting.value, str)
        chosen = parse_options(
            PythonOptions, {"code": setting.value} if brief else setting.mapping(), cls.label
        )
        if (chosen.code is None) == (chosen.function is None):
            raise UsageError(f"{cls.label} needs either code or function")
        params = setting.inner("params").with_environment() if chosen.params else {}
        setup = Snippet.of(setting.inner("setup")) if chosen.setup else None
        if chosen.function:
            with setting.document.at(*setting.path, "function"):
                return cls(ModuleFunction(chosen.function, setting.folder, setup, params), chosen.parallel)
        code = Snippet.of(setting if brief else setting.inner("code"))
        return cls(InlineCode(code, setup, params, cls.yields), chosen.parallel)

    def definition(self) -> tuple[object, ...]:
        code = self._load.args if isinstance(self._load, partial) else self._load.definition()
        return self.__class__.label, code

    def prepare(self) -> None:
        try:
            self._function = self._load()
        except UsageError:
            raise
        except (Exception, SystemExit) as error:
            raise RowmillError.public(f"{self.label}: its set-up failed", user_traceback(error)) from error

    def expect_upsert(self, upsert: Upsert | None) -> None:
        self._is_upserted = upsert is not None

    def _watches(self, batch: Batch) -> bool:
        """Whether it must follow the fields that records lack through the code."""
        return self._is_upserted and bool(batch.lacked)

    def _rows_for_code(self, batch: Batch) -> list[Record]:
        if batch.origin.parts:  # the records that were made of one, as by explode, share its nested values
            for record in batch.dicts():
                record.update(deep_copy(record))
        records = watched_rows(batch, self._function) if self._watches(batch) else batch.dicts()
        if not self.among_secrets:
            return records
        facts = CodeFacts(self._function)
        rows = [noting_row(record, facts) for record in records]
        self._reads = [row.reads for row in rows] if facts.remembers else []
        return list(rows)

    def _note_sources(self, batch: Batch, given: Iterable[Record]) -> None:
        """Add to the lineage what the code made each record from. `given` has its row for each."""
        # It may also have kept a value of a record that it dropped, or failed on.
        if kept := {place for reads in self._reads for place in reads.places()}:
            batch.lineage += (Copy(MEMORY, tuple(sorted(kept))),)
        batch.lineage += copies_in(
            (row, cast(NotingRow, source).reads.made(record))
            for row, source, record in zip(batch.rows, given, batch.dicts(), strict=True)
        )

    def _fault(self, error: Exception) -> Fault:
        """Return an error as a fault, which points at the deepest line in the file of the user's function."""
        if isinstance(error, NullInDoubt):
            reason = "is None, perhaps only as the record lacked a field, so the upsert can neither keep nor "
            return Fault(f"{reason}erase it: put the {self.label} before the check", str(error))
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)][
            1:
        ]
        spelt = self._load.spelling if isinstance(self._load, ModuleFunction) else str
        own = [f" at {spelt(file)}:{line}" for file, line in frames if file == frames[0][0]]
        return Fault(
            f"{type(error).__name__}{own[-1] if own else ''}",
            detail=scrub(str(error)[:1000]).encode(errors="backslashreplace").decode() or None,
        )


class Apply(PythonStep):
    """Python that changes each row, in place or by returning a new one."""

    label = "apply"
    yields = False

    def process(self, batch: Batch) -> Batch:
        function, watches, faults = self._function, self._watches(batch), {}
        given = self._rows_for_code(batch)
        records = list(given)
        for index, record in enumerate(records):
            try:
                if (result := function(record)) is not None and result is not record:
                    records[index] = _record(result, "returned")
                if watches and isinstance(record, WatchedRow):
                    records[index] = record.traced(records[index])
            except Exception as error:
                faults[index] = self._fault(error)
        batch.replace(list(map(_copied, records)) if self.among_secrets else records)
        if watches:
            keep_traces(batch)
        if self.among_secrets:
            self._note_sources(batch, given)
        batch.reject(faults)
        return batch


class RowFilter(PythonStep):
    """Python that yields any number of rows for each row."""

    label = "rowfilter"
    yields = True

    def process(self, batch: Batch) -> Batch:
        (whole,) = self._pieces(batch, sys.maxsize)
        return whole

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        return self._pieces(batch, len(batch) + MAX_ADDED_ROWS)

    def _pieces(self, batch: Batch, max_rows: int) -> Iterator[Batch]:
        function, watches = self._function, self._watches(batch)
        records = self._rows_for_code(batch)
        splitter, start = BatchSplitter(batch), 0
        made: list[Record] = []
        sources: list[int] = []
        faults: dict[int, Fault] = {}

        def finished(piece: Batch, rows: list[Record], given: Iterable[Record]) -> Batch:
            piece.replace(rows)
            if watches:
                keep_traces(piece)
            if self.among_secrets:
                self._note_sources(piece, given)
            return piece

        for index, record in enumerate(records):
            kept, rest = len(made), None
            try:
                rows = iter(function(record))
                if watches and isinstance(record, WatchedRow):
                    rows = map(record.traced, map(_copied, rows))
                for row in rows:
                    # A copy, because a row is often changed and yielded again.
                    made.append(deep_copy(row) if type(row) is dict else _copied(row))
                    sources.append(index - start)
                    if len(made) > max_rows:
                        rest = rows
                        break
            except Exception as error:
                faults[index - start] = self._fault(error)
                del made[kept:], sources[kept:]
            if rest is None:
                continue
            with closing(RowSpill[Record](encrypted=self.among_secrets)) as spill:
                if fault := self._spill(rest, spill):
                    faults[index - start] = fault
                    del made[kept:], sources[kept:]
                    continue
                piece = splitter.up_to(index + 1)
                piece.expand(sources, faults)
                parts, last_row = batch.origin.parts, batch.rows[index]
                parts[last_row] = parts.get(last_row, 1) + spill.count
                yield finished(piece, made, (records[start + each] for each in sources))
                start, made, sources, faults = index + 1, [], [], {}
                for block in spill:
                    piece = splitter.last_again()
                    parts[last_row] -= len(block) - 1  # they are counted already
                    piece.expand([0] * len(block), {})
                    yield finished(piece, block, [record] * len(block))
        if start == 0 or start < len(records):
            piece = splitter.up_to(len(records)) if start else batch
            piece.expand(sources, faults)
            yield finished(piece, made, (records[start + each] for each in sources))

    def _spill(self, rows: Iterator[Any], spill: RowSpill[Record]) -> Fault | None:
        """Takes the rest of a record's rows. None of them may go on yet, as the record may still fail."""
        while True:
            block = []
            try:
                for row in islice(rows, MAX_ADDED_ROWS):
                    block.append(_copied(row))
            except Exception as error:
                return self._fault(error)
            if not block:
                return None
            spill.add(block)


def _copied(row: object) -> Record:
    return row if isinstance(row, TracedRow) else deep_copy(_record(row, "yielded"))


def _record(value: object, verb: str) -> Record:
    if not isinstance(value, Mapping):
        raise TypeError(f"the step {verb} {type(value).__name__}, not a dict")
    return dict(value)


def _bound(
    function: Function, setup: Callable[[], Mapping[str, Any] | None] | None, params: dict[str, Any]
) -> Function:
    params = params | dict((setup and setup()) or {})
    check_call(function, params)
    return partial(function, **params) if params else function


def rowfilter(
    function: Callable[..., Iterable[Mapping[str, Any]]],
    /,
    *,
    setup: Callable[[], Mapping[str, Any] | None] | None = None,
    parallel: bool = False,
    **params: Any,
) -> Step:
    """Return the step that calls `function(row, **params)`, which yields any number of rows.

    `setup` runs once, and may return more keywords. `parallel` lets workers share a function without state.
    """
    return RowFilter(partial(_bound, function, setup, params), parallel)


def apply(
    function: Callable[..., Mapping[str, Any] | None],
    /,
    *,
    setup: Callable[[], Mapping[str, Any] | None] | None = None,
    parallel: bool = False,
    **params: Any,
) -> Step:
    """Return the step that calls `function(row, **params)`, which changes the row or returns a new one."""
    return Apply(partial(_bound, function, setup, params), parallel)
