"""The errors that end a run. A bad record is not one of them: it is a `Reject`."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from rowmill.model.message import ColumnNames, Message, Public

if TYPE_CHECKING:
    from rowmill.model.report import Report

# By words of the reason, not by number: OpenSSL's errors have numbers of their own.
_ADVICE = {
    os.strerror(code): advice
    for advice, codes in {
        "Check the path": (errno.ENOENT, errno.ENOTDIR),
        "Name a file, not a folder": (errno.EISDIR,),
        "Move the file that is in the way, or choose another name": (errno.EEXIST,),
        "Check this user's permissions": (errno.EACCES, errno.EPERM, errno.EROFS),
        "Free some space, and try again": (errno.ENOSPC, errno.EDQUOT),
        "Raise the limit with ulimit -n": (errno.EMFILE,),
        "Stop what listens there, or pass another --port": (errno.EADDRINUSE,),
        "Give --host an address of this machine": (errno.EADDRNOTAVAIL,),
    }.items()
    for code in codes
} | dict.fromkeys(
    ["PEM lib", "NO_CERTIFICATE_OR_CRL_FOUND", "KEY_VALUES_MISMATCH"],
    "Give PEM files, and the key that belongs to the certificate",
)

_BROKEN_PIPE = os.strerror(errno.EPIPE)


class RowmillError(Exception):
    """A failure whose text says what happened, where, and what to do."""

    report: Report | None = None
    """What the run had done when it failed; None if it had not begun."""
    header: Sequence[str] = ()
    """The columns of the batch on which a step failed, which the text may list."""
    secret_from: str | None = None
    """The name of the step that raised it, if the text may hold a value that is not marked as one."""

    def __init__(self, text: str, traceback: Sequence[str] = ()) -> None:
        super().__init__(text)
        self.traceback = traceback
        """The lines of the traceback, if the user's own Python failed."""

    @classmethod
    def public(cls, text: str, *others: Any, **named: Any) -> Self:
        """Return an error whose text holds no value of a record, so that a run with secrets may show it."""
        return cls(Public(text), *others, **named)


class UsageError(RowmillError):
    """What was asked for cannot be understood, so nothing was tried."""

    def __init__(
        self, text: str, option: str | None = None, *, placed: bool = False, traceback: Sequence[str] = ()
    ) -> None:
        super().__init__(text, traceback)
        self.option = option
        """The option at fault, so that its line in a file can be found."""
        self.placed = placed
        """The text already names the file and line."""


class Interrupted(RowmillError):
    """A signal stopped the run."""


class StdoutClosed(RowmillError):
    """The reader of stdout has left, as `head` does once it has its lines."""

    exit_code = 141
    """What a shell shows for any command that SIGPIPE has ended."""


def text_of(error: RowmillError) -> str:
    """Return an error's text as it was given, so that a `Message` keeps its values apart."""
    given = error.args[0] if error.args else None
    return given if isinstance(given, Message | Public) else str(error)


def cannot(doing: str, error: OSError) -> str:
    """Return the message `cannot <doing>: <the system's reason>`, with advice where there is any."""
    reason = error.strerror or str(error)
    advice = next((f". {advice}" for words, advice in _ADVICE.items() if words in reason), "")
    return f"cannot {doing}: {reason}{advice}"


@contextmanager
def os_errors(doing: str) -> Iterator[None]:
    """Turn an OSError into a RowmillError."""
    try:
        yield
    except OSError as error:
        # Polars passes on only the text of an error in its output.
        is_closed = doing in ("write stdout", "write /dev/stdout", "write -") and _BROKEN_PIPE in str(error)
        raise (StdoutClosed if is_closed else RowmillError).public(cannot(doing, error)) from error


def limit_would_replace(name: str) -> RowmillError:
    """Return the error of a run whose first records would take the place of all that `name` holds."""
    return RowmillError.public(
        f"with --limit, only the first records would replace all of {name}. "
        "Try it on another output, or pass --allow-shrink"
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the closest known name, or the choices."""
    from difflib import get_close_matches

    choices = sorted(known)
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), lowered, n=1):
        return Message("did you mean {}?", ColumnNames(lowered[close[0]]))
    if len(choices) > 20:
        choices[20:] = ["..."]
    if not choices:
        return Message("there are none")
    return Message("the choices are {}", ColumnNames(", ".join(choices)))


def first_line_of(error: BaseException) -> str:
    """Return the first line of a library's message, which may go on with hints for programmers."""
    return str(error).strip().partition("\n")[0]
