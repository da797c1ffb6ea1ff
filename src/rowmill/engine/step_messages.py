"""Marking what a step says as secret, unless it is known to hold no value. The `Redactor` hides it.

Steps see records in clear, so their text is trusted only if it is a `Message`, `Public`, or a literal in
the step's code. rowmill's own steps are also trusted to keep values out of reasons, topics and findings.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import CodeType, FunctionType

from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Step
from rowmill.model.reject import Reject


@contextmanager
def step_errors(step: Step, header: Sequence[str] | None = None) -> Iterator[None]:
    """Note, on an error from the block, which step raised it and on which columns."""
    try:
        yield
    except RowmillError as error:
        error.header = header or error.header
        if not _is_declared(step, text_of(error)):
            error.secret_from = error.secret_from or type(step).__name__
        raise


def marked_results(step: Step, batch: Batch, results: Iterable[Batch]) -> Iterator[Batch]:
    """Yield `results`, which must be lazy: what `step` makes of `batch`, with its messages marked."""
    earlier_rejects, earlier_topics = list(batch.rejects), set(batch.notes)
    with step_errors(step, list(batch.columns or ())):
        for result in results:
            if not _is_own(step):
                _mark_reasons(step, result.rejects, earlier_rejects)
                result.notes = {
                    topic if topic in earlier_topics else marked(step, topic): items
                    for topic, items in result.notes.items()
                }
            yield result


def marked(step: Step, text: str) -> str:
    """Return a step's topic or finding: as it is if it is trusted, and otherwise as one secret value."""
    return text if _is_own(step) or _is_declared(step, text) else Message("{}", text)


def _mark_reasons(step: Step, rejects: Iterable[Reject], earlier: Iterable[Reject]) -> None:
    from_others = set(map(id, earlier))
    for reject in rejects:
        if id(reject) not in from_others and reject.fault.reason not in _literals(type(step)):
            reject.has_secret_reason = True


def _is_own(step: Step) -> bool:
    return type(step).__module__.startswith("rowmill.")


def _is_declared(step: Step, text: str) -> bool:
    return isinstance(text, Message | Public) or text in _literals(type(step))


@cache
def _literals(step_class: type) -> frozenset[str]:
    """The strings that are written out in a class's methods. No record can have put a value in one."""
    members = [member for each in step_class.__mro__ for member in vars(each).values()]
    waiting: list[object] = [member.__code__ for member in members if isinstance(member, FunctionType)]
    found = set()
    while waiting:
        constant = waiting.pop()
        if isinstance(constant, CodeType):
            waiting += constant.co_consts
        elif isinstance(constant, str):
            found.add(constant)
    return frozenset(found)
