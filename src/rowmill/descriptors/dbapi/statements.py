"""Users' SQL as text: its statements, its qualified names and its parameters."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rowmill.model.errors import RowmillError

Parameters = Mapping[str, Any] | Sequence[Any] | None

NAME = r'(?:"(?:[^"]|"")++"|[^\W\d][\w$]*+)'
_COMMENT = r"--[^\n]*+|/\*.*?\*/"
_TEXT = r"""[eE]'(?:[^'\\]|\\.|'')*+'|'[^']*+'|(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?P=tag)"""
_TOKEN = re.compile(rf"(?P<comment>{_COMMENT})|{_TEXT}|{NAME}|\S", re.DOTALL)
_QUALIFIED = re.compile(
    rf"{_COMMENT}|{_TEXT}|(?P<first>{NAME})\s*+\.\s*+(?P<second>{NAME})(?:\.{NAME})?|{NAME}", re.DOTALL
)
_HAS_BODY = re.compile(r"CREATE\s+(?:\w+\s+){0,2}?(?:TRIGGER|FUNCTION|PROCEDURE)\b", re.IGNORECASE)
_MARK = re.compile(r"%(?:\(([^)]*)\))?s|%%")


def split(script: str) -> Iterator[str]:
    """At the semicolons outside quotes, comments, brackets, and the BEGIN ... END of a routine."""
    start: int | None = None
    end = depth = 0
    for token in _TOKEN.finditer(script):
        if token["comment"]:
            continue
        word = token[0].upper()
        if word == ";" and depth <= 0:
            if start is not None:
                yield script[start:end]
            start, depth = None, 0
            continue
        start, end = token.start() if start is None else start, token.end()
        if word in ("(", ")") or (word in ("BEGIN", "CASE", "END") and _HAS_BODY.match(script, start)):
            depth += -1 if word in (")", "END") else 1
    if start is not None:
        yield script[start:end]


def unquoted(name: str) -> str:
    """As PostgreSQL reads it."""
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()


def requalified(statement: str, prefix: Callable[[str, str], str | None]) -> str:
    """In each FIRST.SECOND, `FIRST.` gives way to what `prefix` makes of the names, unless that is None."""

    def changed(found: re.Match[str]) -> str:
        new = prefix(unquoted(found["first"]), unquoted(found["second"])) if found["first"] else None
        return found[0] if new is None else new + statement[found.start("second") : found.end()]

    return _QUALIFIED.sub(changed, statement)


def bound(statement: str, parameters: Parameters, mark: Callable[[Any], str]) -> str:
    """As in psycopg2: a tuple is a list for IN, and without parameters % is only text."""
    if not parameters:
        return statement
    waiting = [] if isinstance(parameters, Mapping) else list(parameters)[::-1]

    def filled(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        try:
            value = waiting.pop() if found[1] is None else parameters[found[1]]  # type: ignore[index]
        except (LookupError, TypeError):
            raise RowmillError(f"there is no value for {found[0]} in {excerpt(statement)}") from None
        return f"({', '.join(map(mark, value))})" if isinstance(value, tuple) else mark(value)

    text = _MARK.sub(filled, statement)
    if waiting:
        raise RowmillError(f"there are more values than %s marks in {excerpt(statement)}")
    return text


def excerpt(statement: str) -> str:
    line = " ".join(statement[:500].split())
    return line if len(line) <= 100 else f"{line[:97]}..."
