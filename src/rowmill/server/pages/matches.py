"""Rows of a result, found a block at a time, and no further into the file than a page needs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl
from msgspec import Struct

from rowmill.formats.base import BLOCK

_VERDICT = ("contact_row", "match_status", "match_id", "match_confidence", "match_reason")
_KEPT_AS_TEXT = re.compile(r"^'(?=[\t\r]|\s*[-=+@])")
"""The mark that stops a spreadsheet from running a cell."""


class Match(Struct, frozen=True):
    row: str
    status: str
    person_id: str
    confidence: str
    reason: str
    contact: dict[str, str]
    person: dict[str, str]
    """Both without their empty cells."""


def find(path: Path, status: str, search: str, part: slice) -> list[Match]:
    """Of the rows that have this status, if one is given, and each word of `search` in some cell."""
    words = search.split()
    conditions = [pl.any_horizontal(pl.all().str.contains(_any_case(word))) for word in words]
    conditions += [pl.col("match_status") == status] if status else []
    # Most blocks can be ruled out before they are parsed.
    signs = [_any_case(word.replace('"', '""')) for word in (*words, status) if word]
    found: list[Match] = []
    to_skip, wanted = part.start, part.stop - part.start
    with path.open("rb") as file:
        header = _to_a_row_end(file, b"")
        for block in _blocks(file):
            text = pl.Series([block]).cast(pl.String)
            if not all(text.str.contains(sign).item() for sign in signs):
                continue
            rows = pl.read_csv(header + block, infer_schema=False)
            rows = rows.filter(conditions) if conditions else rows
            found += map(_match, rows.slice(to_skip, wanted - len(found)).iter_rows(named=True))
            to_skip = max(to_skip - len(rows), 0)
            if len(found) == wanted:
                break
    return found


def _any_case(word: str) -> str:
    return f"(?i){pl.escape_regex(word)}"


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    while block := file.read(BLOCK):
        yield _to_a_row_end(file, block)


def _to_a_row_end(file: BinaryIO, start: bytes) -> bytes:
    """In CSV that rowmill wrote, a line ends a row if the quotes before it pair up."""
    pieces, quotes = [start], start.count(b'"')
    for line in file:
        pieces.append(line)
        if (quotes := quotes + line.count(b'"')) % 2 == 0:
            break
    return b"".join(pieces)


def _match(row: dict[str, str | None]) -> Match:
    cells = {name: _KEPT_AS_TEXT.sub("", cell) for name, cell in row.items() if cell}
    names = list(row)
    added = set(names[names.index("match_status") :])
    number, status, person_id, confidence, reason = (cells.pop(name, "") for name in _VERDICT)
    contact = {name: cell for name, cell in cells.items() if name not in added}
    person = {name.removeprefix("ref_"): cell for name, cell in cells.items() if name in added}
    return Match(number, status, person_id, confidence, reason, contact, person)
