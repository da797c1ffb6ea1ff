"""A table as a sink: append, upsert or replace, in one transaction."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import polars as pl

from rowmill.connectors.sql.database import Database, Forbidden, Table, listed, quote
from rowmill.connectors.sql.loads import LoadLedger
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.table_rows import TableRows
from rowmill.core import frames
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, suggestion
from rowmill.core.interrupts import interruptible
from rowmill.core.names import match_names
from rowmill.core.protocols import Content, Context, Loaded, Parcel, Receipt, Sink
from rowmill.core.reject import Fault
from rowmill.core.schema.caster import Caster
from rowmill.core.schema.casts import Cells, dtype_of
from rowmill.core.schema.model import Field, Schema


class SqlSink(Sink[TableRows]):
    """The database stores one batch, on a thread, while the run prepares the next."""

    Options = SqlOptions
    atomic = refuses = tabular = typed = True
    gains_from_workers = False

    def __init__(self, database: Database, options: SqlOptions) -> None:
        self._database = database
        self._options = options
        self.name, self.path = database.name, database.path
        self.replaces = options.mode == "replace"
        self.remembers_inputs = options.mode == "append"
        self._names: dict[str, str] | None = None
        """Each field's column."""
        self._caster = Caster()
        self._storing: Future[Receipt] | None = None
        self._owed: Receipt | None = None
        self._is_asked = False
        """`has_committed` has opened it."""

    def open(self, context: Context) -> None:
        self._context, database = context, self._database
        if self._is_asked:
            return
        with interruptible():
            database.begin(context, defer_constraints=self.replaces)
            self._target = database.qualified(database.table)
            self._table, self._before = database.describe(database.table), 0
            self._loads = LoadLedger(database, self._options, context)
            self.casts = self._table is not None
            if self._table and self.replaces:
                self._empty(self._table)
            with suppress(Forbidden):  # as for a user who may only insert
                if self._table is None or not database.execute(f"SELECT 1 FROM {self._target} LIMIT 1"):
                    self._loads.forget()
            if self._table and self._options.mode == "upsert" and not self._table.key:
                raise RowmillError(f"{self.name} has no primary key, which upsert needs")

    def loaded_part(self, content: Content, steps: str) -> Loaded | None:
        if not self.remembers_inputs:
            return None
        self._owed = self._settle()
        return self._loads.admit(content, steps)

    def encoder(self) -> Callable[[Batch], TableRows]:
        return TableRows.of

    def write(self, parcel: Parcel[TableRows]) -> Receipt:
        given, frame = parcel.payload, parcel.payload.frame
        if not frame.width and not parcel.rows:
            return Receipt()
        if self._names is None:
            with interruptible():
                self._names = self._begin_table(frame, given.schema)
        # A column that the input lacks keeps its default, or on an upsert its value.
        absent = {name for name in given.absent if self._names.get(name) not in self._key}
        frame = frames.frame_of(
            {
                name: each
                for name, each in frames.columns_of(frame).items()
                if name not in absent or each.count()
            }
        )
        fitted, faults = self._fit(frame, self._names)
        receipt = self._settle()
        storing = self._storing = Future()
        threading.Thread(target=self._store, args=(storing, parcel, fitted, faults), daemon=True).start()
        return receipt

    def flush(self) -> Receipt:
        return self._settle()

    def seal(self) -> None:
        with interruptible():
            self._database.check_constraints()
        if self.replaces and self._before and not self._options.allow_shrink:
            with interruptible():
                now = self._count()
            if 2 * now < self._before:
                raise RowmillError(
                    f"{self.name} would shrink from {self._before:,} rows to {now:,}. "
                    "If the input is whole, pass --allow-shrink"
                )

    def proof(self) -> Any:
        """Only an append needs one: the other modes can be repeated."""
        added = self._loads.last_added
        return added and [*added, self._loads.count(*added)]

    def has_committed(self, context: Context, proof: Any) -> bool:
        self.open(context)
        self._is_asked = True
        digest, when, count = proof
        return bool(self._loads.count(digest, when) >= count)

    def commit(self) -> None:
        self._database.commit()
        self._database.close()

    def abort(self) -> Receipt:
        self._database.cancel()
        if self._storing:
            with suppress(TimeoutError):
                self._storing.exception(timeout=2)
        self._database.close()
        return self._owed or Receipt()

    @property
    def _key(self) -> list[str]:
        """The columns by which an upsert finds a row."""
        return self._table.key if self._table and self._options.mode == "upsert" else []

    def _settle(self) -> Receipt:
        receipt = self._owed or Receipt()
        if self._storing:
            with interruptible():
                receipt = self._storing.result()
        self._storing = self._owed = None
        return receipt

    def _store(
        self,
        result: Future[Receipt],
        parcel: Parcel[TableRows],
        frame: pl.DataFrame,
        faults: dict[int, Fault],
    ) -> None:
        assert self._table is not None
        try:
            faults |= self._insert(frame, faults, parcel.payload.still_lacking() if self._key else [])
            rejects = [parcel.origin.reject(parcel.rows[index], fault) for index, fault in faults.items()]
            result.set_result(Receipt(Counter({parcel.origin.table: frame.height - len(faults)}), rejects))
        except BaseException as error:
            result.set_exception(error)

    def _insert(
        self, frame: pl.DataFrame, unfit: Collection[int], lacking: list[frozenset[str]]
    ) -> dict[int, Fault]:
        """A statement cannot upsert a key twice: its last record goes and, if refused, the one before."""
        key = self._key
        if not key and not unfit:
            return self._database.insert(frame, key) if frame.height else {}
        columns = frames.columns_of(frame)
        parts = [
            frames.as_text(frames.comparable(columns[name])).to_list()
            if name in columns
            else [None] * frame.height
            for name in key
        ]
        groups: dict[object, list[int]] = {}
        faults: dict[int, Fault] = {}
        for index, *value in zip(range(frame.height), *parts, strict=True):
            if index in unfit:
                continue
            if None in value:  # SQLite would make a key up, which a later record could then overwrite
                faults[index] = Fault("is empty, and an upsert needs the primary key", key[value.index(None)])
            else:
                groups.setdefault(tuple(value) if key else index, []).append(index)
        if key and lacking:
            return faults | self._upsert_in_turn(frame, groups.values(), lacking)
        waiting = list(groups.values())
        while waiting:
            going = [group.pop() for group in waiting]
            refused = self._database.insert(frame[going], key)
            faults |= {going[place]: fault for place, fault in refused.items()}
            waiting = [waiting[place] for place in refused if waiting[place]]
        return faults

    def _upsert_in_turn(
        self, frame: pl.DataFrame, by_key: Iterable[list[int]], lacking: list[frozenset[str]]
    ) -> dict[int, Fault]:
        """A field that a record lacks keeps its value, so each record of a key counts, not only the last."""
        turns: dict[int, dict[frozenset[str], list[int]]] = {}
        for indexes in by_key:
            for turn, index in enumerate(indexes):
                turns.setdefault(turn, {}).setdefault(lacking[index], []).append(index)
        faults: dict[int, Fault] = {}
        for statements in turns.values():
            refused: dict[int, Fault] = {}
            for lacked, going in statements.items():
                refused |= self._upsert_without(lacked, frame, going)
            if len(statements) > 1:  # a record may have overtaken the one that its foreign key names
                again, refused = sorted(refused), {}
                for index in again:
                    refused |= self._upsert_without(lacking[index], frame, [index])
            faults |= refused
        return faults

    def _upsert_without(
        self, lacked: frozenset[str], frame: pl.DataFrame, going: list[int]
    ) -> dict[int, Fault]:
        assert self._names is not None
        left_out = {self._names[name] for name in lacked}
        given = {name: each for name, each in frames.columns_of(frame[going]).items() if name not in left_out}
        refused = self._database.insert(frames.frame_of(given), self._key)
        return {going[place]: fault for place, fault in refused.items()}

    def _count(self) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {self._target}")[0][0])

    def _empty(self, table: Table) -> None:
        """By DELETE, so that readers see the old rows until the commit."""
        if table.cascades_to:
            raise RowmillError(
                f"{self.name} cannot be replaced: "
                f"deleting its rows would change {', '.join(table.cascades_to)}. "
                "Use mode=upsert"
            )
        self._before = self._count()
        self._database.execute(f"DELETE FROM {self._target}")

    def _begin_table(self, frame: pl.DataFrame, schema: Schema) -> dict[str, str]:
        if not frame.width:
            raise RowmillError(f"{self.name}: the records have no fields")
        if self._table is None:
            self._table = self._create(self._database.prepare(frame, self._context), schema)
        names = match_names(frame.columns, self._table.columns)
        for name in frame.columns:
            if name not in names:
                if column := match_names([name], names.values()).get(name):
                    other = next(field for field in names if names[field] == column)
                    raise RowmillError(
                        f"{self.name}: the fields {other} and {name} are both its column {column}. "
                        "Spell them alike, or pass a --schema, which merges them"
                    )
                hint = suggestion(name, set(self._table.columns) - set(names.values()))
                raise RowmillError(
                    f"{self.name} has no column {name}: {hint.rstrip('?')}. Add it, or leave the field out"
                )
        # A commit of --follow may hold one record, which is then a reject, as it would be among others.
        if (lacking := set(self._key) - set(names.values())) and not self._context.follow:
            raise RowmillError(
                f"{self.name}: the records lack {', '.join(sorted(lacking))} of the primary key"
            )
        return names

    def _create(self, frame: pl.DataFrame, schema: Schema) -> Table:
        key = list(schema.primary_key) if set(schema.primary_key) <= set(frame.columns) else []
        if self._options.mode == "upsert" and not key:
            raise RowmillError(
                f"{self.name} does not exist, and upsert needs a key: give the schema a primaryKey"
            )
        parts = []
        for name, dtype in frame.schema.items():
            rules = (schema.field(name) or Field(name, "string")).constraints
            unique = rules.unique and key != [name]
            parts.append(
                f"{quote(name)} "
                f"{self._database.type_name(dtype)}{' NOT NULL' * rules.required}{' UNIQUE' * unique}"
            )
        parts += [f"PRIMARY KEY ({listed(key)})"] if key else []
        self._database.execute(f"CREATE TABLE {self._target} ({', '.join(parts)})")
        table = self._database.describe(self._database.table)
        assert table is not None
        return table

    def _fit(self, frame: pl.DataFrame, names: dict[str, str]) -> tuple[pl.DataFrame, dict[int, Fault]]:
        """Casts to the table's types here, since a database would guess at 03/04/2024, and round 1.239."""
        assert self._table is not None
        fitted, faults = {}, dict[int, Fault]()
        for name, column in frames.columns_of(frame).items():
            target = self._table.columns[names[name]]
            if target is None:
                column = column.replace("", None) if column.dtype == pl.String else column
            elif target.type != "string" and column.dtype != dtype_of(target):
                column = (
                    column.cast(pl.Int64)
                    if column.dtype == pl.Boolean and target.type != "boolean"
                    else column
                )
                column, found = self._caster.cast(target, Cells.of_column(column), self._context.note)
                faults = found | faults
            fitted[names[name]] = column
        return self._database.prepare(frames.frame_of(fitted), self._context), faults
