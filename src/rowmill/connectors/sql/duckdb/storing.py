"""Inserts and upserts rows in a DuckDB table, but for those that it would refuse."""

from collections.abc import Mapping, Sequence

import polars as pl

from rowmill.connectors.sql.connection import Lacking, listed, quote
from rowmill.connectors.sql.duckdb.catalog import Column, Place
from rowmill.connectors.sql.duckdb.connection import BATCH, DuckConnection
from rowmill.connectors.sql.duckdb.constraints import ROW, Constraints, changed
from rowmill.model import frames
from rowmill.model.reject import Fault

Columns = dict[str, pl.Series]
"""Rows in their wire form, by the names of the table's columns."""

_LACKS = quote("rowmill lacks")


class RowStore:
    def __init__(self, connection: DuckConnection, place: Place, columns: Mapping[str, Column]) -> None:
        self._connection, self._table, self._columns = connection, place.sql, columns
        self.constraints = Constraints(connection, place, columns)

    def store(self, frame: pl.DataFrame, key: Sequence[str], lacking: Lacking = ()) -> dict[int, Fault]:
        """Insert rows, or with a `key` upsert them. Return the faults of those that are refused."""
        given = [name for name in frame.columns if name not in key]
        rows = self._completed(frames.columns_of(frame), key, lacking)
        faults: dict[int, Fault] = {}
        for name, column in reversed(rows.items()):
            if self._columns[name].is_required and column.has_nulls():
                faults |= dict.fromkeys(
                    column.is_null().arg_true(), Fault("is empty, and its column is NOT NULL", name)
                )
        waiting = pl.int_range(frame.height, dtype=pl.UInt32, eager=True)
        waiting = waiting.filter(~waiting.is_in(list(faults))) if faults else waiting
        refused: dict[int, Fault] = {}
        # A row may need another of its batch, as its parent or to give up a unique value.
        while len(waiting):
            refused = self._refused(_some(rows, waiting), waiting, key, given)
            is_refused = waiting.is_in(list(refused))
            if is_refused.all():
                break
            self._write(_some(rows, waiting.filter(~is_refused)), key, given)
            waiting = waiting.filter(is_refused)
        return faults | refused

    def _completed(self, rows: Columns, key: Sequence[str], lacking: Lacking) -> Columns:
        """Add what DuckDB would store in the columns that rows lack, where a constraint reads it.

        A default is computed here and nowhere else, since it may be the next value of a sequence.
        """
        values = {}
        for name, column in self._columns.items():
            if name not in rows and (column.is_required or name in self.constraints.columns):
                is_new = f"old.{quote(key[0])} IS NULL" if key else "true"
                values[name] = self._default_if(is_new, name, f"old.{quote(name)}" if key else "NULL")
        lacked = sorted(frozenset().union(*set(lacking)))
        for number, name in enumerate(lacked, 1):
            values[name] = self._default_if(f"{_LACKS}[{number}]", name, f"new.{quote(name)}")
        if not values:
            return rows
        height = len(next(iter(rows.values())))
        masks = [pl.Series(name, [name in each for each in lacking]) for name in lacked]
        lacks = ", ".join(f"c{len(rows) + number}" for number in range(1, len(lacked) + 1))
        source = f"(SELECT {self._numbered(rows)}, [{lacks}] AS {_LACKS} FROM {BATCH}) AS new"
        if key:
            source += f" LEFT JOIN {self._table} AS old ON {self.constraints.joined(key, key)}"
        computed = ", ".join(f"{sql} AS {quote(name)}" for name, sql in values.items())
        wire = ", ".join(
            f"{self._columns[name].kind.on_wire(quote(name))} AS {quote(name)}" for name in values
        )
        with self._connection.showing([*rows.values(), pl.int_range(height, eager=True), *masks]):
            found = self._connection.frame(
                f"WITH computed AS MATERIALIZED (SELECT {ROW}, {computed} FROM {source}) "
                f"SELECT {wire} FROM computed ORDER BY {ROW}"
            )
        return rows | frames.columns_of(found)

    def _default_if(self, condition: str, name: str, otherwise: str) -> str:
        column = self._columns[name]
        default = f"CAST({column.default or 'NULL'} AS {column.kind.declared})"
        return (
            default if condition == "true" else f"CASE WHEN {condition} THEN {default} ELSE {otherwise} END"
        )

    def _refused(
        self, rows: Columns, numbers: pl.Series, key: Sequence[str], given: list[str]
    ) -> dict[int, Fault]:
        faults, query = self.constraints.refusals(key, self._rewritten(given) if key else ())
        if query is None:
            return {}
        with self._connection.showing([*rows.values(), numbers]):
            found = self._connection.execute(
                f"WITH rowmill_rows AS NOT MATERIALIZED (SELECT {self._numbered(rows)} FROM {BATCH}) "
                f"FROM ({query}) ORDER BY 2 DESC"
            )
        return {row: faults[number] for row, number in found}

    def _rewritten(self, names: Sequence[str]) -> list[str]:
        """Return the columns that DuckDB updates by deleting the row, if a foreign key may forbid that."""
        if not self.constraints.children:
            return []
        return [name for name in names if name in self.constraints.indexed or self._columns[name].kind.parts]

    def _write(self, rows: Columns, key: Sequence[str], given: list[str]) -> None:
        new, names = f"SELECT {self._typed(rows)} FROM {BATCH}", listed(list(rows))
        if not key:
            self._connection.insert(f"INSERT INTO {self._table} ({names}) {new}", list(rows.values()))
            return
        with self._connection.showing(list(rows.values())):
            is_same_key, rewritten = self.constraints.joined(key, key), self._rewritten(given)
            if rewritten:  # DuckDB would refuse a referenced row even for the values that it has
                self._connection.execute(
                    f"UPDATE {self._table} AS old SET {_assignments(rewritten)} FROM ({new}) AS new "
                    f"WHERE {is_same_key} AND ({changed(rewritten)})"
                )
            others = [name for name in given if name not in rewritten]
            update = f"WHEN MATCHED THEN UPDATE SET {_assignments(others)}" if others else ""
            values = ", ".join(f"new.{quote(name)}" for name in rows)
            self._connection.execute(
                f"MERGE INTO {self._table} AS old USING ({new}) AS new ON {is_same_key} {update} "
                f"WHEN NOT MATCHED THEN INSERT ({names}) VALUES ({values})"
            )

    def _typed(self, rows: Columns) -> str:
        """Return the list that selects the rows from `BATCH`, with the table's names and types."""
        return ", ".join(
            f"CAST(c{number} AS {self._columns[name].kind.declared}) AS {quote(name)}"
            for number, name in enumerate(rows)
        )

    def _numbered(self, rows: Columns) -> str:
        """Return what `_typed` does, and then `ROW`, which is the next column of `BATCH`."""
        return f"{self._typed(rows)}, c{len(rows)} AS {ROW}"


def _some(rows: Columns, indexes: pl.Series) -> Columns:
    return {name: each if len(each) == len(indexes) else each.gather(indexes) for name, each in rows.items()}


def _assignments(names: Sequence[str]) -> str:
    return ", ".join(f"{name} = new.{name}" for name in map(quote, names))
