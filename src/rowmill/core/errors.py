"""The errors that end a run. A bad record is not one of them: it is a `Reject`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rowmill.core.report import Report


class RowmillError(Exception):
    """A failure whose text says what happened, where, and what to do."""

    report: Report | None = None
    """What the run had done when it failed; None if it had not begun."""


class UsageError(RowmillError):
    """What was asked for cannot be understood, so nothing was tried."""


class Interrupted(RowmillError):
    """A signal stopped the run."""


@contextmanager
def os_errors(doing: str) -> Iterator[None]:
    """Turn an OSError into `cannot <doing>: <the system's reason>`."""
    try:
        yield
    except OSError as error:
        raise RowmillError(f"cannot {doing}: {error.strerror or error}") from error


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known."""
    from difflib import get_close_matches

    choices = sorted(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]}?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none"
