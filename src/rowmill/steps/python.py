"""Users' Python as steps: `rowfilter` yields any number of rows, and `apply` changes one."""

import traceback
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Self

from msgspec import Meta

from rowmill.core.batch import Batch
from rowmill.core.document import Setting
from rowmill.core.errors import RowmillError, UsageError
from rowmill.core.location import scrub
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import Step
from rowmill.core.reject import Fault
from rowmill.core.values import Record
from rowmill.steps.copies import noticing_copies
from rowmill.steps.user_code import InlineCode, ModuleFunction, Snippet, check_call, user_traceback

Function = Callable[..., Any]


class PythonOptions(Options, frozen=True):
    code: Annotated[str | None, Meta(description="The body of a function of row.")] = None
    function: Annotated[str | None, Meta(description="MODULE:NAME, or FILE.py:NAME.")] = None
    setup: Annotated[str | None, Meta(description="Code that runs once, before the first record.")] = None
    params: Annotated[dict[str, Any], Meta(description="Variables of code; keywords of function.")] = {}  # noqa: RUF012
    parallel: Annotated[bool, Meta(description="It keeps no state, so workers may share it.")] = False


class PythonStep(Step):
    prepared = ("_function",)
    Options = str | PythonOptions
    yields: bool

    def __init__(self, load: "InlineCode | ModuleFunction | partial[Function]", parallel: bool) -> None:
        """`load` runs any set-up, and gives the function."""
        self._load = load
        self.parallel = self.heavy = parallel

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
            raise RowmillError(f"{self.label}: its set-up failed", user_traceback(error)) from error

    def _fault(self, error: Exception) -> Fault:
        """It points at the deepest line that is in the same file as the user's function."""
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

    @noticing_copies
    def process(self, batch: Batch) -> Batch:
        function, records, faults = self._function, list(batch.dicts()), {}
        for index, record in enumerate(records):
            try:
                if (result := function(record)) is not None and result is not record:
                    records[index] = _record(result, "returned")
            except Exception as error:
                faults[index] = self._fault(error)
        batch.replace(records)
        batch.reject(faults)
        return batch


class RowFilter(PythonStep):
    """Python that yields any number of rows for each row."""

    label = "rowfilter"
    yields = True

    @noticing_copies
    def process(self, batch: Batch) -> Batch:
        function, faults = self._function, dict[int, Fault]()
        made: list[Record] = []
        sources: list[int] = []
        for index, record in enumerate(batch.dicts()):
            try:
                for row in function(record):
                    # A copy, because a row is often changed and yielded again.
                    made.append(row.copy() if type(row) is dict else _record(row, "yielded"))
                    sources.append(index)
            except Exception as error:
                first = bisect_left(sources, index)
                del made[first:], sources[first:]
                faults[index] = self._fault(error)
        batch.expand(made, sources, faults)
        return batch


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
    """The step that calls `function(row, **params)`, which yields any number of rows.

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
    """The step that calls `function(row, **params)`, which changes the row or returns a new one."""
    return Apply(partial(_bound, function, setup, params), parallel)
