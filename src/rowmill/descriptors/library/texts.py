"""Small tools for the text files that users' code reads itself."""

from collections.abc import Iterable, Iterator
from typing import Any

from rowmill.descriptors.library.signals import SourceParseError


def iterSimpleText(f: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered, stripped lines, without empty ones and comments. A backslash at the end joins the next."""
    start: list[str] = []
    for number, line in enumerate(map(str.strip, f), 1):
        if not line or line.startswith("#"):
            continue
        if line.endswith("\\"):
            start.append(line[:-1])
        else:
            yield number, "".join([*start, line])
            start = []
    if start:
        raise SourceParseError("the last line ends with a backslash, but no line continues it")


def grouped(n: int, seq: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Items that do not fill a last group are left out."""
    return list(zip(*[iter(seq)] * n, strict=False))


def bytify(s: Any) -> Any:
    return s.encode() if isinstance(s, str) else s


def debytify(b: Any, enc: str = "ascii") -> Any:
    return b.decode(enc) if isinstance(b, bytes) else b
