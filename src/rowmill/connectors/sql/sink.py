"""A table as a sink: append, upsert or replace, in one transaction."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

import polars as pl
from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.sql import screening
from rowmill.connectors.sql.connection import Lacking, column_definitions
from rowmill.connectors.sql.dialect import dialect_of
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.table_rows import TableRows
from rowmill.connectors.sql.target import TableInfo, TimeKind
from rowmill.connectors.sql.time_columns import TimeColumns
from rowmill.connectors.sql.transaction import TableLoad, Transaction
from rowmill.connectors.sql.upsert import Upserter
from rowmill.model import frames, zones
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.names import match_names
from rowmill.model.protocols import Content, Context, EncodedBatch, Loaded, Sink, SinkSpec, WriteResult
from rowmill.model.reject import Fault, Reject
from rowmill.model.schema import Field, Schema
from rowmill.model.values import quoted
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells, dtype_of
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

Columns = dict[str, pl.Series]


class SqlSink(Sink[TableRows]):
    """The database stores one batch, on a thread, while the run prepares the next."""

    Options = SqlOptions

    def __init__(self, location: Location, **given: Any) -> None:
        dialect = dialect_of(location)
        connection, query = dialect.connection.at(location)
        options = self._options = parse_options(SqlOptions, query | given, connection.name)
        self.name = connection.name = f"{connection.name} (table {options.table})"
        self.database_id = connection.database_id
        self._target = dialect.target(self.name, options)
        self._load = TableLoad(self._target)
        self._transaction = Transaction(connection)
        self._transaction.loads.append(self._load)
        self.spec = SinkSpec(
            commit="atomic",
            shape="typed",
            nested=self._target.nested,
            exact_decimals=self._target.exact_decimals,
            refuses=True,
            replaces=options.mode == "replace",
            tracks_loads=options.mode == "append",
            path=connection.path,
        )
        if options.timezone is not None:
            zones.require_zone(options.timezone)
        self._chosen_kinds: dict[str, TimeKind] = {}
        self._table: TableInfo | None = None
        self._upserter: Upserter | None = None
        self._caster = Caster()
        self._storing: Future[WriteResult] | None = None
        self._owed: WriteResult | None = None

    def join(self, first: Self) -> None:
        self._transaction = first._transaction
        self._transaction.loads.append(self._load)

    def open(self, context: Context) -> None:
        self._context = context
        with interruptible():
            self._transaction.begin(context)
        self._table = self._load.table
        self._times = TimeColumns(self._target, context, self._chosen_kinds)
        if table := self._table:
            self.spec = structs.replace(
                self.spec,
                casts=True,
                typed_columns=table.typed_columns,
                json_typed=table.json_typed,
                text_columns=table.text_columns if table.is_inferred else None,
            )
        if self._table and self._options.mode == "upsert" and not self._table.key:
            raise RowmillError.public(f"{self.name} has no primary key, which upsert needs")

    def load_rank(self) -> int:
        return len(self._load.ancestors)

    def loaded_part(self, content: Content, steps: str) -> Loaded | None:
        self._owed = self._settle()
        return self._load.ledger.admit(content, steps)

    def succeed(self, previous: Self) -> None:
        self._caster, self._chosen_kinds = previous._caster, previous._chosen_kinds

    def upsert_key(self) -> Sequence[str] | None:
        return self._key if self._options.mode == "upsert" else None

    def encoder(self) -> Callable[[Batch], TableRows]:
        return TableRows.of

    def write(self, encoded: EncodedBatch[TableRows]) -> WriteResult:
        given = encoded.payload
        if not given.frame.width and not encoded.rows:
            return WriteResult()
        columns, faults = frames.columns_of(given.frame), dict[int, Fault]()
        lacking: Lacking | None = None
        if self._context.follow and encoded.rows and (encoded.origin.ids or encoded.origin.layout.is_json):
            columns, lacking, faults = self._screened(given, len(encoded.rows))
            if not columns:
                return WriteResult(refused=_rejects(encoded, faults))
        with interruptible():
            names = self._column_names(columns, given.schema)
        # A column that the input lacks keeps its default, or on an upsert its value.
        absent = {name for name in given.absent if names.get(name) not in self._key}
        columns = {name: each for name, each in columns.items() if name not in absent or each.count()}
        lacking = self._lacked_columns(given, lacking, {name: names[name] for name in columns})
        cast, unreadable = self._cast(columns, names, given.schema)
        write_result = self._settle()
        with interruptible():
            fitted, unfit = self._fit(cast, names, given.schema)
        store = partial(self._store, encoded, fitted, unfit | unreadable | faults, lacking)
        self._storing = self._transaction.submit(store)
        return write_result

    def flush(self) -> WriteResult:
        return self._settle()

    def prepare_commit(self) -> None:
        with interruptible():
            self._target.connection.check_constraints()
        if (before := self._load.rows_before) and not self._options.allow_shrink:
            with interruptible():
                now = self._target.count()
            if 2 * now < before:
                raise RowmillError.public(
                    f"{self.name} would shrink from {before:,} rows to {now:,}. "
                    "If the input is whole, pass --allow-shrink"
                )

    def commit_token(self) -> Any:
        return self._transaction.commit_token()

    def has_committed(self, context: Context, token: Any) -> bool:
        with interruptible():
            return self._transaction.has_committed(context, token)

    def commit(self) -> None:
        self._transaction.commit()

    def abort(self) -> WriteResult:
        self._transaction.abort()
        return self._owed or WriteResult()

    @property
    def _key(self) -> list[str]:
        """The columns by which an upsert finds a row."""
        return self._table.key if self._table and self._options.mode == "upsert" else []

    def _settle(self) -> WriteResult:
        """Wait until the connection is free, and return the result of this sink's last batch."""
        self._transaction.wait()
        write_result = self._storing.result() if self._storing else self._owed or WriteResult()
        self._storing = self._owed = None
        return write_result

    def _store(
        self,
        encoded: EncodedBatch[TableRows],
        frame: pl.DataFrame,
        faults: dict[int, Fault],
        lacking: Lacking,
    ) -> WriteResult:
        stored = 0
        if frame.height and self._key:
            self._upserter = self._upserter or Upserter(
                self._target, self._key, redacts=self._context.redacts
            )
            stored, refused = self._upserter.upsert(frame, faults, lacking)
            faults |= refused
        elif frame.height:
            faults |= self._target.insert(frame, faults, lacking)
            stored = frame.height - len(faults)
        # A record that a later one of its key has replaced counts as dropped.
        table, replaced = encoded.origin.table, frame.height - len(faults) - stored
        return WriteResult(Counter({table: stored}), _rejects(encoded, faults), Counter({table: replaced}))

    def _screened(self, given: TableRows, count: int) -> tuple[Columns, Lacking, dict[int, Fault]]:
        """A schema's field without a column is no fault of one message, so it still fails the run."""
        columns = frames.columns_of(given.frame)
        lacking = given.still_lacking() or [frozenset()] * count
        if self._table:
            known = list(self._table.columns)
        else:
            known = screening.creatable(self._target, list(columns), lacking)
        declared = [name for name in given.schema.names if name not in match_names([name], known)]
        return screening.screened(columns, lacking, dict.fromkeys([*known, *declared]))

    def _lacked_columns(self, given: TableRows, screened: Lacking | None, names: dict[str, str]) -> Lacking:
        """The columns that each record lacks, where that differs from giving them null."""
        assert self._table is not None
        if not self._key:
            names = {name: column for name, column in names.items() if column in self._table.defaulted}
        lacking = given.still_lacking(names) if screened is None else screened
        renamed = {each: frozenset(names[name] for name in each if name in names) for each in set(lacking)}
        return [renamed[lacked] for lacked in lacking] if any(renamed.values()) else []

    def _column_names(self, columns: Columns, schema: Schema) -> dict[str, str]:
        """Return each field's column. The table is created if need be."""
        if not columns:
            raise RowmillError.public(f"{self.name}: the records have no fields")
        if self._table is None:
            self._table = self._create({name: each.dtype for name, each in columns.items()}, schema)
        names = match_names(list(columns), self._table.columns)
        for name in columns:
            if name not in names:
                if column := match_names([name], names.values()).get(name):
                    other = next(field for field in names if names[field] == column)
                    raise RowmillError.public(
                        f"{self.name}: the fields {other} and {name} are both its column {column}. "
                        "Spell them alike, or pass a --schema, which merges them"
                    )
                unused = [column for column in self._table.columns if column not in names.values()]
                hint = suggestion(name, unused)
                if not hint.startswith("did you mean"):
                    hint = f"its columns are {', '.join(list(self._table.columns)[:20])}"
                raise RowmillError.public(
                    f"{self.name} has no column {name}: {hint.rstrip('?')}. Add it, or leave the field out"
                )
        # A commit of --follow may hold one record, which is then a reject, as it would be among others.
        if (lacking := set(self._key) - set(names.values())) and not self._context.follow:
            raise RowmillError.public(
                f"{self.name}: the records lack {', '.join(sorted(lacking))} of the primary key"
            )
        return names

    def _create(self, dtypes: dict[str, pl.DataType], schema: Schema) -> TableInfo:
        self._transaction.wait()
        self._target.check_names(list(dtypes))
        key = list(schema.primary_key) if set(schema.primary_key) <= set(dtypes) else []
        if self._options.mode == "upsert" and not key:
            raise RowmillError.public(
                f"{self.name} does not exist, and upsert needs a key: give the schema a primaryKey"
            )
        rules = {name: (schema.field(name) or Field(name, "string")).constraints for name in dtypes}
        parts = column_definitions(
            {name: self._target.type_name(dtype) for name, dtype in dtypes.items()},
            key,
            required=[name for name in dtypes if rules[name].required],
            unique=[name for name in dtypes if rules[name].unique and key != [name]],
        )
        self._target.create(parts, dtypes, is_inferred=not schema.fields)
        table = self._target.describe(self._target.table)
        assert table is not None
        return table

    def _cast(
        self, columns: Columns, names: dict[str, str], schema: Schema
    ) -> tuple[Columns, dict[int, Fault]]:
        """Casts to the table's types here, since a database would guess at 03/04/2024, and round 1.239."""
        assert self._table is not None
        fitted, faults = {}, dict[int, Fault]()
        for name, column in columns.items():
            target = self._table.columns[names[name]]
            is_numeric = names[name] in self._table.numeric or (
                target and target.type in ("integer", "number")
            )
            if (
                self._table.is_inferred
                and is_numeric
                and column.dtype == pl.String
                and not schema.field(name)
            ):
                faults = _codes(name, column) | faults
            if target is None:
                column = column.replace("", None) if column.dtype == pl.String else column
                if column.dtype == pl.String and names[name] in self._table.numeric:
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
    ) -> tuple[pl.DataFrame, dict[int, Fault]]:
        """Finds the values that their columns would change. It may query, so no batch may be in flight."""
        assert self._table is not None
        fitted, faults = {}, dict[int, Fault]()
        for name, column in columns.items():
            target, field = self._table.columns[names[name]], schema.field(name)
            if target and target.type == "datetime":
                timezone = self._options.timezone or (field.timezone if field else None)
                column, found = self._times.fit(
                    target.name, column, timezone, is_key=target.name in self._key
                )
                faults = found | faults
            fitted[names[name]], found = self._target.fit(names[name], column)
            faults = found | faults
        return frames.frame_of(fitted), faults


def _codes(name: str, texts: pl.Series) -> dict[int, Fault]:
    """Return a fault for each cell that would have kept its column text, had it been in the first load."""
    reason = "would lose its leading zero or plus sign: make the column text, or give a schema"
    found = texts.str.contains(r"^\s*(?:\+|-?0[0-9])").arg_true()
    return {index: Fault(reason, name, quoted(texts[index])) for index in found}


def _rejects(encoded: EncodedBatch[TableRows], faults: dict[int, Fault]) -> list[Reject]:
    return [encoded.origin.reject(encoded.rows[index], fault) for index, fault in faults.items()]
