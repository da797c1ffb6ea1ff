"""Rows go into MySQL by INSERT, many at a time. One that fails is split until the rows at fault are found.

LOAD DATA LOCAL is not used: it turns errors into warnings, and lets the server ask for any local file.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import polars as pl
import pymysql
from pymysql.constants import ER

from rowmill.connectors.sql.connection import Lacking, listed, quote
from rowmill.connectors.sql.mysql.columns import INTEGER_BITS, Column
from rowmill.connectors.sql.mysql.connection import MysqlConnection
from rowmill.connectors.sql.mysql.link import code_of, text_of
from rowmill.model import frames
from rowmill.model.reject import Fault

STATEMENT_BYTES = 256 << 10
"""How many bytes of rows one statement takes. Larger statements are no quicker."""
SPLIT_PARTS = 8

_OUT_OF_RANGE, _CHECK_IN_MYSQL, _CHECK_IN_MARIADB, _NO_PARTITION, _BAD_JSON = 1690, 3819, 4025, 1526, 3140
_KINDS = {
    ER.DUP_ENTRY: "unique violation",
    ER.BAD_NULL_ERROR: "not null violation",
    ER.NO_DEFAULT_FOR_FIELD: "not null violation",
    ER.NO_REFERENCED_ROW_2: "foreign key violation",
    ER.ROW_IS_REFERENCED_2: "foreign key violation",
    ER.DATA_TOO_LONG: "too long for its column",
    ER.WARN_DATA_OUT_OF_RANGE: "out of its column's range",
    ER.WARN_DATA_TRUNCATED: "its column would cut or round it",
    ER.TRUNCATED_WRONG_VALUE: "not a value of its column's type",
    ER.TRUNCATED_WRONG_VALUE_FOR_FIELD: "not a value of its column's type or character set",
    ER.TOO_BIG_ROWSIZE: "the row is too large",
    _CHECK_IN_MYSQL: "check violation",
    _CHECK_IN_MARIADB: "check violation",
    _NO_PARTITION: "no partition takes it",
    _BAD_JSON: "not JSON",
}
_STATES_ABOUT_A_ROW = ("22", "23", "45")
"""How the SQLSTATEs begin of bad data, of a constraint, and of a trigger's SIGNAL."""
_BEFORE_THE_KEY = (ER.NO_DEFAULT_FOR_FIELD, _CHECK_IN_MYSQL, _CHECK_IN_MARIADB)
"""MySQL tests these on the row to insert, before it finds that an upsert will keep a stored row's values."""
_COLUMN_IN_TEXT = re.compile(r"(?:[Cc]olumn|Field) (?:'(.*?)'|`.*`\.`(.*?)`)")
_OTHER_ROW = Fault(
    "would overwrite a row that has another key, but an equal unique value or a key that collates as equal"
)


class Insertion:
    """The rows of one frame, whose values are as `values.fit` gives them, on their way into a table."""

    def __init__(
        self,
        connection: MysqlConnection,
        table: str,
        columns: Mapping[str, Column],
        frame: pl.DataFrame,
        key: Sequence[str] = (),
        lacking: Lacking = (),
    ) -> None:
        """With a `key`, the rows are upserted. A column that a row is `lacking` gets its default."""
        self._connection, self._table, self._columns, self._key = connection, table, columns, key
        self._faults: dict[int, Fault] = {}
        self._literals = {
            name: self._column_literals(name, texts, lacking)
            for name, texts in frames.columns_of(frame).items()
        }
        self._head = f"INSERT INTO {table} ({listed(frame.columns)}) VALUES (".encode()
        self._tail = f"){self._on_duplicate(frame.columns)}".encode()
        cells = pl.DataFrame({str(number): each for number, each in enumerate(self._literals.values())})
        self._rows = cells.select(pl.concat_str(pl.all(), separator=",")).to_series()

    def store(self) -> dict[int, Fault]:
        """Store the rows in order, and return the faults of those that were refused."""
        spans = self._spans()[::-1]
        with self._connection.link.explained():
            while spans:
                start, stop = spans.pop()
                rows = self._rows.slice(start, stop - start).str.join("),(").cast(pl.Binary).item()
                try:
                    self._attempt(self._head + rows + self._tail)
                except pymysql.Error as error:
                    if not _is_about_a_row(error):
                        raise
                    if stop - start > 1:
                        step = -((start - stop) // SPLIT_PARTS)
                        spans += reversed(list(pairwise([*range(start, stop, step), stop])))
                    elif fault := self._second_try(start, error):
                        self._faults[start] = fault
        return self._faults

    def _column_literals(self, name: str, texts: pl.Series, lacking: Lacking) -> pl.Series:
        column = self._columns[name]
        if column.holds_bytes:
            literals = "x'" + texts + "'"
        elif column.kind in (*INTEGER_BITS, "bit", "year") and not texts.str.contains("[^0-9+-]").any():
            literals = texts  # in quotes, a BIT would get the digits' bytes, and the YEAR 0 would be 2000
        elif column.kind == "bit":
            literals = "CAST('" + _escaped(texts) + "' AS UNSIGNED)"
        else:
            literals = "'" + _escaped(texts) + "'"
        if lacks := [index for index, lacked in enumerate(lacking) if name in lacked]:
            literals = literals.clone().scatter(lacks, "DEFAULT")
        if column.kind == "timestamp" and column.required:
            fault = Fault("is empty, and its column would take the present time instead", name)
            self._faults |= dict.fromkeys(literals.is_null().arg_true(), fault)
        return literals.fill_null("NULL")

    def _on_duplicate(self, names: Sequence[str]) -> str:
        """Return the clause that updates the row with the same key, and fails for any other.

        MySQL finds a row by any unique index, and by the index's collation. It has no function that raises an
        error, so the largest integer is made to overflow.
        """
        if not self._key:
            return ""
        first = quote(self._key[0])
        is_same = self._is_same({name: f"VALUES({quote(name)})" for name in self._key})
        changes = [f"{first} = IF(~0 + (NOT ({is_same})), {first}, {first})"]
        changes += [f"{quote(name)} = VALUES({quote(name)})" for name in names if name not in self._key]
        return f" ON DUPLICATE KEY UPDATE {', '.join(changes)}"

    def _is_same(self, key: Mapping[str, str]) -> str:
        """Return the condition that the stored row's key is exactly the one that these expressions give."""
        tests = []
        for name, value in key.items():
            tests.append(f"{quote(name)} <=> {value}")
            if self._columns[name].collation:
                stored, given = (
                    f"CAST(CONVERT({each} USING utf8mb4) AS BINARY)" for each in (quote(name), value)
                )
                tests.append(f"{stored} <=> {given}")
        return " AND ".join(tests)

    def _spans(self) -> list[tuple[int, int]]:
        """Return the rows of each statement, without those that have a fault or that no packet can hold."""
        limit = self._connection.max_packet_bytes
        room = limit - len(self._head) - len(self._tail) - 16
        sizes = self._rows.str.len_bytes().cast(pl.Int64) + len("),(")
        too_large = Fault(f"is larger as SQL than the server's max_allowed_packet, {limit:,} bytes")
        self._faults |= dict.fromkeys((sizes > room).arg_true(), too_large)
        offsets, spans = [0, *sizes.cum_sum().to_list()], []
        for before, end in pairwise([-1, *sorted(self._faults), len(sizes)]):
            start = before + 1
            while start < end:
                fitting = bisect_right(offsets, offsets[start] + min(room, STATEMENT_BYTES)) - 1
                stop = min(max(fitting, start + 1), end)
                spans.append((start, stop))
                start = stop
        return spans

    def _attempt(self, statement: bytes | str) -> int:
        """Run a statement, and return how many rows it has found. If it cuts a value, undo it and raise.

        MySQL only makes a note when it rounds a decimal or cuts spaces.
        """
        driver = self._connection.link.driver
        with driver.cursor() as cursor:
            cursor.execute("SAVEPOINT attempt")
            found: int = cursor.execute(statement)
            for _, code, text in driver.show_warnings() if cursor.warning_count else ():
                if code in (ER.WARN_DATA_TRUNCATED, ER.WARN_DATA_OUT_OF_RANGE):
                    cursor.execute("ROLLBACK TO attempt")
                    raise pymysql.DataError(code, text)
        return found

    def _second_try(self, row: int, error: pymysql.Error) -> Fault | None:
        """Return the fault of a row that was refused, unless it is an upsert's and an UPDATE stores it."""
        if not (self._key and code_of(error) in _BEFORE_THE_KEY):
            return _fault(error, self._columns)
        given = {name: literals[row] for name, literals in self._literals.items()}
        changes = ", ".join(f"{quote(name)} = {value}" for name, value in given.items())
        is_same = self._is_same({name: given[name] for name in self._key})
        statement = f"UPDATE {self._table} SET {changes} WHERE {is_same}".encode()
        try:
            is_stored = len(statement) < self._connection.max_packet_bytes - 1 and self._attempt(statement)
        except pymysql.Error as second:
            if not _is_about_a_row(second):
                raise
            return _fault(second, self._columns)
        return None if is_stored else _fault(error, self._columns)


def _escaped(texts: pl.Series) -> pl.Series:
    return texts.str.replace_many({"'": "''", "\\": "\\\\"})


def _is_about_a_row(error: pymysql.Error) -> bool:
    state = getattr(error, "sqlstate", None) or ""
    return code_of(error) in _KINDS or state.startswith(_STATES_ABOUT_A_ROW)


def _fault(error: pymysql.Error, columns: Collection[str]) -> Fault:
    """The reason is the same for all such rows; the message, which may quote a value, is the detail."""
    code, text = code_of(error) or 0, text_of(error)
    if code == _OUT_OF_RANGE and re.search(r"~\(?0", text):
        return _OTHER_ROW
    # A value comes before the column's name, and may look like one.
    named = [found[1] or found[2] for found in _COLUMN_IN_TEXT.finditer(text)]
    column = named[-1] if named and named[-1] in columns else None
    kind = _KINDS.get(code, f"error {code}")
    return Fault(f"the database refused it: {kind}", column, text[:1000])
