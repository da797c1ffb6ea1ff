"""Noting which step raised an error, and which of its reasons may hold a value. The `Redactor` hides them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from rowmill.engine.literals import class_literals, is_own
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
    """Yield `results`, which must be lazy: what `step` makes of `batch`, with its reasons marked."""
    earlier_rejects = list(batch.rejects)
    with step_errors(step, list(batch.columns or ())):
        for result in results:
            if not is_own(step):
                _mark_reasons(step, result.rejects, earlier_rejects)
            yield result


def _mark_reasons(step: Step, rejects: Iterable[Reject], earlier: Iterable[Reject]) -> None:
    from_others = set(map(id, earlier))
    for reject in rejects:
        if id(reject) not in from_others and reject.fault.reason not in class_literals(type(step)):
            reject.fault = structs.replace(reject.fault, has_secret_reason=True)


def _is_declared(step: Step, text: str) -> bool:
    return isinstance(text, Message | Public) or text in class_literals(type(step))
