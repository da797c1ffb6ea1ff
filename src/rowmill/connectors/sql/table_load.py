"""One table's part in a transaction: its rows are cast, fitted, and then appended or upserted."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import polars as pl

from rowmill.connectors.sql import screening
from rowmill.connectors.sql.connection import Connection, Forbidden, Lacking
from rowmill.connectors.sql.cursor_table import CursorTable
from rowmill.connectors.sql.loads import LoadLedger
from rowmill.connectors.sql.table_drift import TableDrift, no_column
from rowmill.connectors.sql.table_rows import TableRows
from rowmill.connectors.sql.target import TableInfo, Target
from rowmill.connectors.sql.time_columns import TimeColumns
from rowmill.connectors.sql.upsert import Upserter, keyless
from rowmill.model import frames
from rowmill.model.batch import first_rows
from rowmill.model.errors import RowmillError, limit_would_replace, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names
from rowmill.model.native import NativeColumn
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.model.records import without
from rowmill.model.reject import Fault, Reject
from rowmill.model.schema import Field, Schema
from rowmill.model.values import quoted
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells, dtype_of
from rowmill.support.interrupts import interruptible

Columns = dict[str, pl.Series]
Account = Callable[[], WriteResult]
"""Gives the result of a batch that has been stored. It does not use the connection."""


class TableLoad:
    """Loads one table, which it creates if need be."""

    def __init__(self, target: Target) -> None:
        self.target, self.name, self._options = target, target.name, target.options
        self.replaces = target.options.mode == "replace"
        self.table: TableInfo | None = None
        self.ancestors: set[TableLoad] = set()
        """The transaction's tables that this one's foreign keys lead to, directly or through others."""
        self._rows_before = 0
        """How many rows `replace` has deleted."""
        self._upserter: Upserter | None = None
        self._caster = Caster()
        self._key: list[str] = []
        self.drift = TableDrift(target)

    @property
    def key(self) -> list[str]:
        """The columns by which an upsert finds a row."""
        return self._key if self._options.mode == "upsert" else []

    def succeed(self, previous: Self) -> None:
        self._caster = previous._caster
        self.drift.succeed(previous.drift)

    def open(self, connection: Connection, context: Context) -> None:
        """Find and lock the table, and change no row."""
        self._context = context
        self.target.open(connection, context)
        self.table = self.target.describe(self.target.table)
        self.children = self.target.children()
        self.ledger = LoadLedger(self.target, context)
        self.cursors = CursorTable(self.target)
        self._times = TimeColumns(self.target)
        if self.table:
            self._key = self._find_key(self.table)

    def _find_key(self, table: TableInfo) -> list[str]:
        """Return the columns that `key` names, or else the primary key."""
        if not (wanted := self._options.key_names):
            if self._options.mode == "upsert" and not table.key:
                advice = "add one, or name the columns of a unique constraint with key="
                raise RowmillError.public(f"{self.name} has no primary key, which upsert needs: {advice}")
            return table.key
        named = list(match_names(wanted, table.columns).values())
        keys = list(dict.fromkeys(map(tuple, filter(None, [table.key, *self.target.unique_keys()]))))
        if len(named) == len(wanted) and set(named) in map(set, keys):
            return named
        known = " or ".join(f"key={','.join(key)}" for key in keys)
        raise RowmillError.public(
            f"{self.name}: key={','.join(wanted)} is neither its primary key nor a unique constraint. "
            f"Create a unique index on it{known and f', or use {known}'}"
        )

    def survey(self, encoded: EncodedBatch[TableRows]) -> None:
        if self.table:
            self.drift.survey(self.table, encoded, self._context)

    def clear(self, replaced: set[str]) -> None:
        """Delete the rows that `replace` must, and the ledger and cursors of a table that is empty.

        `replaced` has the identity of each table that the transaction replaces.
        """
        target = self.target
        if self.table and self.replaces:
            harmed = [each.name for each in self.children if each.cascades and each.identity not in replaced]
            if harmed:
                raise RowmillError.public(
                    f"{target.name} cannot be replaced: "
                    f"deleting its rows would change {', '.join(harmed)}. Use mode=upsert"
                )
            self._rows_before = target.count()
            if self._rows_before and self._context.limit and not self._options.allow_shrink:
                raise limit_would_replace(target.name)
            target.delete_rows()
        if self._is_known_empty():
            with suppress(Forbidden):
                self.ledger.forget()
            with suppress(Forbidden):
                if not self._keeps_only_new_rows:
                    self.cursors.forget()

    def store_cursor(self, key: str, cursor: str | None) -> None:
        """Store a cursor, unless the table is empty, since the next run then starts again."""
        if self._keeps_only_new_rows or not self._is_known_empty():
            self.cursors.write(key, cursor)

    @property
    def _keeps_only_new_rows(self) -> bool:
        return self.replaces and self._options.allow_shrink

    def _is_known_empty(self) -> bool:
        try:
            return self.table is None or self.target.is_known_empty()
        except Forbidden:  # as for a user who may only insert
            return False

    def prepare_commit(self) -> None:
        self.target.prepare_commit()
        before = 0 if self._options.allow_shrink else self._rows_before
        if before and 2 * (now := self.target.count()) < before:
            raise RowmillError.public(
                f"{self.name} would shrink from {before:,} rows to {now:,}. "
                "If the input is whole, pass --allow-shrink"
            )

    def prepare(self, encoded: EncodedBatch[TableRows]) -> Callable[[], Account]:
        """Return the function that stores a batch. An earlier batch may still be on its way."""
        given = encoded.payload
        if not given.frame.width and not encoded.rows:
            return lambda: WriteResult
        faults: dict[int, Fault] = {}
        if self.table:
            with interruptible():
                self.table = self.drift.alter(self.table, self._context)
            given, faults = self.drift.without_unknown(self.table, encoded, self._context)
        columns = frames.columns_of(given.frame)
        lacking: Lacking | None = None
        if self._context.follow and encoded.rows and (encoded.origin.ids or encoded.origin.layout.is_json):
            columns, lacking, unfitting = self._screened(given, len(encoded.rows))
            faults = unfitting | faults
        if not columns and (faults or not encoded.rows):
            return lambda: partial(WriteResult, refused=_rejects(encoded, faults))
        natives = {name: each for name, each in given.natives.items() if each.dialect == self.target.dialect}
        with interruptible():
            names = self._column_names(columns, given.schema, natives)
        # A column that the input lacks keeps its default, or on an upsert its value.
        absent = {name for name in given.absent if names.get(name) not in self.key}
        columns = {name: each for name, each in columns.items() if name not in absent or each.count()}
        lacking = self._lacked_columns(given, lacking, {name: names[name] for name in columns})
        verbatim, unheld = self._verbatim(natives, names, encoded.rows)
        takes = self.target.takes_as_it_is
        verbatim = {name: each for name, each in columns.items() if takes(names[name], each.dtype)} | verbatim
        others = {name: each for name, each in columns.items() if name not in verbatim}
        cast, unreadable = self._cast(others, names, given)
        with interruptible():
            fit, unfit = self._fit(cast, names, given.schema)
        fit |= verbatim
        for name, native in given.natives.items():
            if native.unheld and name not in natives:
                fit[name], found = self._with_infinities(fit[name], name, names[name], native, encoded.rows)
                unheld = found | unheld
        fitted = frames.frame_of({names[name]: fit[name] for name in columns})
        faults = unfit | unreadable | unheld | faults
        if self.key:
            self._upserter = self._upserter or Upserter(self.target, self.key, redacts=self._context.redacts)
            faults = keyless(fitted, self.key) | faults
        rows, rejects = encoded.rows, _rejects(encoded, faults)
        if faults:
            gone = sorted(faults)
            fitted, rows = frames.without(fitted, gone), without(list(rows), gone)
            lacking = lacking and without(list(lacking), gone)
        return partial(self._store, EncodedBatch(fitted, encoded.origin, rows), lacking, rejects)

    def _store(self, fit: EncodedBatch[pl.DataFrame], lacking: Lacking, rejects: list[Reject]) -> Account:
        frame, upserter = fit.payload, self._upserter if fit.rows else None
        if upserter:
            keys, refused = upserter.upsert(frame, lacking)
        else:
            refused = self.target.insert(frame, lacking) if fit.rows else {}

        def account() -> WriteResult:
            taken, table = len(fit.rows) - len(refused), fit.origin.table
            # A record that a later one of its key has replaced counts as dropped.
            stored = int(upserter.stored.add_new(keys).sum()) if upserter else taken
            return WriteResult(
                Counter({table: stored}), rejects + _rejects(fit, refused), Counter({table: taken - stored})
            )

        return account

    def _verbatim(
        self, natives: dict[str, NativeColumn], names: dict[str, str], rows: Sequence[int]
    ) -> tuple[Columns, dict[int, Fault]]:
        """Return the source's own text for the columns that take it, and faults for other unheld values."""
        verbatim, faults = {}, dict[int, Fault]()
        for name, native in natives.items():
            if native.texts is None or not self.target.takes_text_of(names[name], native.types):
                faults = native.faults(name, rows) | faults
            elif rows == first_rows(len(native.texts)):
                verbatim[name] = native.texts
            else:
                verbatim[name] = native.texts.gather(list(rows))
        return verbatim, faults

    def _with_infinities(
        self, values: pl.Series, name: str, column: str, native: NativeColumn, rows: Sequence[int]
    ) -> tuple[pl.Series, dict[int, Fault]]:
        """Put another database's infinite times among fitted values. Its other unheld values are faults."""
        assert self.table is not None
        faults, field = native.faults(name, rows), self.table.columns[column]
        words = {at: text for at, text in native.unheld_at(rows).items() if text in ("infinity", "-infinity")}
        if not (words and field and field.type in ("date", "datetime")):
            return values, faults
        texts = frames.as_text(values).clone().scatter(list(words), list(words.values()))
        return texts, {at: fault for at, fault in faults.items() if at not in words}

    def _screened(self, given: TableRows, count: int) -> tuple[Columns, Lacking, dict[int, Fault]]:
        """A schema's field without a column is no fault of one message, so it still fails the run."""
        columns = frames.columns_of(given.frame)
        lacking = given.still_lacking() or [frozenset()] * count
        if self.table:
            known = list(self.table.columns)
        else:
            known = screening.creatable(self.target, list(columns), lacking)
        declared = [name for name in given.schema.names if name not in match_names([name], known)]
        return screening.screened(columns, lacking, dict.fromkeys([*known, *declared]))

    def _lacked_columns(self, given: TableRows, screened: Lacking | None, names: dict[str, str]) -> Lacking:
        """The columns that each record lacks, where that differs from giving them null."""
        assert self.table is not None
        if not self.key:
            names = {name: column for name, column in names.items() if column in self.table.defaulted}
        lacking = given.still_lacking(names) if screened is None else screened
        renamed = {each: frozenset(names[name] for name in each if name in names) for each in set(lacking)}
        return [renamed[lacked] for lacked in lacking] if any(renamed.values()) else []

    def _column_names(
        self, columns: Columns, schema: Schema, natives: dict[str, NativeColumn]
    ) -> dict[str, str]:
        """Return each field's column. The table is created if need be."""
        if not columns:
            raise RowmillError.public(f"{self.name}: the records have no fields")
        if self.table is None:
            self.table = self._create({name: each.dtype for name, each in columns.items()}, schema, natives)
        names = match_names(list(columns), self.table.columns)
        for name in columns:
            if name not in names:
                if column := match_names([name], names.values()).get(name):
                    other = next(field for field in names if names[field] == column)
                    raise RowmillError.public(
                        f"{self.name}: the fields {other} and {name} are both its column {column}. "
                        "Spell them alike, or pass a --schema, which merges them"
                    )
                raise no_column(self.name, self.table, name, list(columns))
        # A commit of --follow may hold one record, which is then a reject, as it would be among others.
        if (lacking := set(self.key) - set(names.values())) and not self._context.follow:
            raise RowmillError.public(
                f"{self.name}: the records lack {', '.join(sorted(lacking))} of the upsert's key"
            )
        return names

    def _create(
        self, dtypes: dict[str, pl.DataType], schema: Schema, natives: dict[str, NativeColumn]
    ) -> TableInfo:
        self.target.wait()
        self.target.check_names(list(dtypes))
        key = list(schema.primary_key) if set(schema.primary_key) <= set(dtypes) else []
        if wanted := self._options.key_names:
            found = match_names(wanted, dtypes)
            if lacking := [name for name in wanted if name not in found]:
                hint = suggestion(lacking[0], dtypes)
                raise RowmillError(
                    Message("{}: {}", Public(f"{self.name}: no record has the key {lacking[0]}"), hint)
                )
            key = list(found.values())
        if self._options.mode == "upsert" and not key:
            raise RowmillError.public(
                f"{self.name} does not exist, and upsert needs a key: add key=COLUMN to its URL, "
                "or give the schema a primaryKey"
            )
        rules = {name: (schema.field(name) or Field(name, "string")).constraints for name in dtypes}
        types = {name: self.target.type_name(dtype) for name, dtype in dtypes.items()}
        parts = self.target.column_definitions(
            types | {name: self.target.native_type_name(each.types) for name, each in natives.items()},
            key,
            required=[name for name in dtypes if rules[name].required],
            unique=[name for name in dtypes if rules[name].unique and key != [name]],
        )
        dtypes = {name: dtype for name, dtype in dtypes.items() if name not in natives}
        self.target.create(parts, dtypes, is_inferred=not schema.fields)
        table = self.target.describe(self.target.table)
        assert table is not None
        self._key = table.key
        return table

    def _cast(
        self, columns: Columns, names: dict[str, str], given: TableRows
    ) -> tuple[Columns, dict[int, Fault]]:
        """Casts to the table's types here, since a database would guess at 03/04/2024, and round 1.239."""
        assert self.table is not None
        fitted, faults = {}, dict[int, Fault]()
        for name, column in columns.items():
            target = self.table.columns[names[name]]
            is_numeric = names[name] in self.table.numeric or (
                target and target.type in ("integer", "number")
            )
            if (
                self.table.is_inferred
                and is_numeric
                and column.dtype == pl.String
                and not given.schema.field(name)
            ):
                faults = _codes(name, column) | faults
            if target is None:
                if column.dtype == pl.String and name not in given.natives:
                    column = column.replace("", None)
                if column.dtype == pl.String and names[name] in self.table.numeric:
                    number = Field(names[name], "number", float_number=True)
                    faults = (
                        self._caster.doubted(number, Cells.of_column(column), self._context.warn) | faults
                    )
            elif target.type != "string" and column.dtype != dtype_of(target):
                column = (
                    column.cast(pl.Int64)
                    if column.dtype == pl.Boolean and target.type != "boolean"
                    else column
                )
                column, found = self._caster.cast(target, Cells.of_column(column), self._context.warn)
                faults = found | faults
            fitted[name] = column
        return fitted, faults

    def _fit(
        self, columns: Columns, names: dict[str, str], schema: Schema
    ) -> tuple[Columns, dict[int, Fault]]:
        """Finds the values that their columns would change."""
        assert self.table is not None
        fitted, faults = {}, dict[int, Fault]()
        for name, column in columns.items():
            target, field = self.table.columns[names[name]], schema.field(name)
            if target and target.type == "datetime":
                timezone = self._options.timezone or (field.timezone if field else None)
                column, found = self._times.fit(target.name, column, timezone, is_key=target.name in self.key)
                faults = found | faults
            fitted[name], found = self.target.fit(names[name], column)
            faults = found | faults
        return fitted, faults


def _codes(name: str, texts: pl.Series) -> dict[int, Fault]:
    """Return a fault for each cell that would have kept its column text, had it been in the first load."""
    reason = "would lose its leading zero or plus sign: make the column text, or give a schema"
    found = texts.str.contains(r"^\s*(?:\+|-?0[0-9])").arg_true()
    return {index: Fault(reason, name, quoted(texts[index])) for index in found}


def _rejects(encoded: EncodedBatch[Any], faults: dict[int, Fault]) -> list[Reject]:
    return [encoded.origin.reject(encoded.rows[index], fault) for index, fault in faults.items()]
