"""PostgreSQL's COPY ... FROM STDIN, as text or CSV, for scripts that load a dump into SQLite."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from typing import Any

from rowmill.connectors.sql.connection import listed, quote
from rowmill.connectors.sql.sqlite.connection import SqliteConnection
from rowmill.descriptors.dbapi.statements import NAME, excerpt, unquoted
from rowmill.model import spelling, values
from rowmill.model.errors import RowmillError

_COPY = re.compile(rf"\s*COPY\s+({NAME})\s*(?:\((.*?)\))?\s*FROM\s+STDIN\b(.*)", re.IGNORECASE | re.DOTALL)
_OPTION = re.compile(
    r"(DELIMITER|NULL)\s+(?:AS\s+)?(E?)'((?:[^']|'')*)'|(CSV|HEADER)(?:\s+TRUE)?|WITH|FORMAT|TEXT|[\s(),;]",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("f", "false", "n", "no", "off", "0"), False)
_READERS: dict[str, Callable[[str], Any]] = {
    "INT": int,
    "INTEGER": int,
    "REAL": float,
    "BOOLEAN": lambda text: _TRUTHS[text.strip().lower()],
    "DATE": lambda text: date.fromisoformat(text).isoformat(),
    "TIME": lambda text: time.fromisoformat(text).isoformat(),
    "DATETIME": lambda text: datetime.fromisoformat(text).isoformat(),
    "BLOB": lambda text: bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode(),
    "JSON TEXT": lambda text: _array_of_numbers(text),
}


def copy(database: SqliteConnection, statement: str, file: Iterable[str | bytes]) -> int:
    if not (found := _COPY.match(statement)) or _OPTION.sub("", found[3]):
        raise RowmillError(f"{database.name}: {excerpt(statement)} needs PostgreSQL")
    options = {
        (name or flag).upper(): (_unescaped(text) if escapes else text).replace("''", "'")
        for name, escapes, text, flag in _OPTION.findall(found[3])
    }
    table = unquoted(found[1])
    types = dict(database.execute("SELECT lower(name), upper(type) FROM pragma_table_info(?)", (table,)))
    if not types:
        raise RowmillError(f"{database.name} has no table {table}")
    names = [unquoted(name).lower() for name in re.findall(NAME, found[2] or "")] or list(types)
    readers = [_READERS.get(types.get(name, ""), str) for name in names]
    lines = (line.decode() if isinstance(line, bytes) else line for line in file)
    if "CSV" in options:
        records = _csv(lines, options.get("DELIMITER", ","), options.get("NULL", ""))
    else:
        records = _text(lines, options.get("DELIMITER", "\t"), options.get("NULL", "\\N"))
    if "HEADER" in options:
        next(records, None)

    def rows() -> Iterator[list[Any]]:
        for number, cells in enumerate(records, 1):
            try:
                yield [
                    cell if cell is None else read(cell) for read, cell in zip(readers, cells, strict=True)
                ]
            except (ValueError, KeyError):
                raise RowmillError(
                    f"{database.name}: record {number:,} of a COPY does not fit the columns of {table}: "
                    f"{excerpt(str(cells))}"
                ) from None

    insert = f"INSERT OR ABORT INTO {quote(table)} ({listed(names)}) VALUES ({', '.join('?' * len(names))})"
    with database.explained():
        return database.driver.executemany(insert, rows()).rowcount


def _text(lines: Iterator[str], separator: str, null: str) -> Iterator[list[str | None]]:
    mark = re.escape(separator)
    cell = re.compile(rf"((?:[^\\{mark}]|\\.)*+){mark}")
    for line in lines:
        if (line := line.rstrip("\r\n")) == "\\.":
            return
        yield [None if each == null else _unescaped(each) for each in cell.findall(line + separator)]


def _csv(lines: Iterator[str], separator: str, null: str) -> Iterator[list[str | None]]:
    """Python's csv cannot tell a null from a quoted empty text."""
    mark = re.escape(separator)
    cell = re.compile(rf'((?:[^"{mark}]|"[^"]*+")*+){mark}')
    for line in lines:
        parts, is_open = [line], line.count('"') % 2
        while is_open:
            if (more := next(lines, None)) is None:
                raise RowmillError(f"a COPY ends inside the quoted cell of {excerpt(line)}")
            parts.append(more)
            is_open ^= more.count('"') % 2
        cells = cell.findall("".join(parts).rstrip("\r\n") + separator)
        yield [
            None if each == null else re.sub(r'"((?:[^"]|"")*+)"', r"\1", each).replace('""', '"')
            for each in cells
        ]


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[3]:
            return _ESCAPED.get(found[3], found[3])
        return chr(int(found[1], 8) if found[1] else int(found[2], 16))

    return _ESCAPE.sub(character, text)


def _array_of_numbers(text: str) -> str | None:
    if '"' in text or not text.startswith("{"):
        raise ValueError
    return values.text_of(
        spelling.spelt(json.loads(text.translate(str.maketrans("{}", "[]")).replace("NULL", "null")))
    )
