"""An exception from users' code, told as a record's fault or as the end of the run."""

import re
import traceback
from pathlib import Path

from msgspec import structs

from rowmill.descriptors.document import Place
from rowmill.descriptors.library.signals import ValidationError
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.reject import Fault
from rowmill.steps.user_code import user_traceback

MAX_DETAIL_LENGTH = 300

_OF_A_CAST = re.compile(r"((?:not|does not|too|longer|holds) [^:]{1,40}): (.*)", re.DOTALL)


def fault_of(error: Exception, place: Place, field: str | None = None) -> Fault:
    """`place` is the element that was running. Raises what is no record's fault."""
    place = _deepest(error, place)
    if isinstance(error, RowmillError | MemoryError):
        told = text_of(error) if isinstance(error, RowmillError) else error
        raise RowmillError(Message("{}: {}", Public(place), told)) from error
    text = str(error)
    if isinstance(error, KeyError) and len(error.args) == 1:
        reason, text = "a key is missing", repr(error.args[0])
    elif isinstance(error, ValueError | TypeError) and (cast := _OF_A_CAST.fullmatch(text)):
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_own = Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent)
        return structs.replace(placed(cast[1], field, cast[2], place), has_secret_reason=not is_own)
    elif isinstance(error, ValidationError):
        reason, text, field = "not valid", str(error.msg), error.colName or field
    else:
        reason = type(error).__name__
    return placed(reason, field, text, place)


def placed(reason: str, field: str | None, detail: str, place: Place) -> Fault:
    detail = detail if len(detail) <= MAX_DETAIL_LENGTH else f"{detail[:MAX_DETAIL_LENGTH]}..."
    return Fault(reason, field, f"{detail}; {place}" if detail else str(place))


def failure(error: BaseException, place: Place, what: str) -> RowmillError:
    place = _deepest(error, place)
    if isinstance(error, RowmillError):
        if getattr(error, "placed", False):
            return error
        return RowmillError(Message("{}: {}: {}", Public(place), Public(what), text_of(error)))
    return RowmillError(
        Message("{}: {} failed: {}: {}", Public(place), Public(what), Public(type(error).__name__), error),
        user_traceback(error),
    )


def last_line(error: BaseException, file: str) -> int | None:
    """The deepest line of `file` in the error's traceback, if there is one."""
    frames = traceback.walk_tb(error.__traceback__)
    return [None, *(line for frame, line in frames if frame.f_code.co_filename == file)][-1]


def _deepest(error: BaseException, place: Place) -> Place:
    return Place(place.file, last_line(error, place.file) or place.line)
