"""A Delta table, as `TableLoad` sees it. Rows are checked as they come, and written at the commit."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

import polars as pl
from deltalake import CommitProperties, write_deltalake
from msgspec import structs

from rowmill.connectors.sql.connection import Lacking, listed, quote
from rowmill.connectors.sql.delta import partitioning, upserts
from rowmill.connectors.sql.delta.arrow_stream import (
    dtypes_of,
    key_of,
    queried,
    schema_of,
    stream_of,
    with_rules,
)
from rowmill.connectors.sql.delta.column_types import delta_dtype, delta_name, field_of, fitted
from rowmill.connectors.sql.delta.connection import DeltaConnection, Writer
from rowmill.connectors.sql.delta.held_rows import HeldRows, in_columns
from rowmill.connectors.sql.delta.options import TABLE, DeltaOptions
from rowmill.connectors.sql.delta.place import Place
from rowmill.connectors.sql.delta.rules import Rules
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.target import INFERRED, Child, TableInfo, Target, TimeKind
from rowmill.model import frames, zones
from rowmill.model.errors import RowmillError
from rowmill.model.names import match_names
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault


class DeltaTarget(Target):
    max_columns = 10_000
    nested = "native"
    exact_decimals = True
    connection: DeltaConnection
    options: DeltaOptions

    def __init__(self, name: str, options: SqlOptions) -> None:
        super().__init__(name.removesuffix(f" (table {TABLE})"), DeltaOptions(**structs.asdict(options)))

    def open(self, connection: DeltaConnection, context: Context) -> None:
        self.connection, self._encrypts = connection, context.redacts
        connection.writer = self._writer
        self._held = HeldRows(encrypted=context.redacts)
        connection.resources.callback(self._held.close)
        stored = self._stored = connection.table
        with connection.place.explained("read"):
            self._dtypes = dtypes_of(stored) if stored else {}
        self._rules = Rules(stored)
        self._key = key_of(stored) if stored else []
        self._partitions = stored.metadata().partition_columns if stored else []
        self._is_inferred = bool(stored and stored.metadata().description == INFERRED)
        self._added: list[str] = []
        self._is_emptied = False
        self._values: upserts.StoredValues | None = None
        if stored:
            self._require_writable(stored.metadata().configuration)
            declared = context.schemas[-1].primary_key if context.schemas else ()
            if len(found := match_names(declared, self._dtypes)) == len(declared) > 0:
                self._key = list(found.values())

    def _require_writable(self, settings: dict[str, str]) -> None:
        partitioning.require_exact(self.name, self._partitions, self._dtypes)
        if self.options.mode != "append" and settings.get("delta.appendOnly", "").lower() == "true":
            raise RowmillError.public(f"{self.name} is append-only, so it takes no {self.options.mode}")
        wanted = self.options.partition_names
        if wanted and list(match_names(wanted, self._dtypes).values()) != self._partitions:
            raise RowmillError.public(
                f"{self.name} is partitioned by {', '.join(self._partitions) or 'nothing'}, "
                "which a load does not change: leave out --partition-by"
            )

    @property
    def json_columns(self) -> list[str]:
        """The columns that need objects as they were written, since a struct would add keys."""
        return [name for name, dtype in self._dtypes.items() if dtype in (pl.String, pl.Map)]

    def children(self) -> list[Child]:
        return []

    def qualified(self, table: str) -> str:
        return quote(table)

    def describe(self, table: str) -> TableInfo | None:
        """Any table but the target itself is one of the state's."""
        if table != self.table:
            names = self.connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
            return (
                TableInfo({name: None for (name,) in names}, [], frozenset(), frozenset()) if names else None
            )
        if not self._dtypes:
            return None
        columns = {name: field_of(name, dtype) for name, dtype in self._dtypes.items()}
        return TableInfo(columns, self._key, frozenset(), frozenset(), is_inferred=self._is_inferred)

    def unique_keys(self) -> list[list[str]]:
        """Delta has no unique constraints, and a MERGE can go by any columns."""
        named = list(match_names(self.options.key_names, self._dtypes).values())
        if len(named) < len(self.options.key_names):
            raise RowmillError.public(f"{self.name}: key={','.join(self.options.key_names)} names no column")
        return [named]

    def count(self) -> int:
        stored = sum(frame.item() for frame in self._stored_rows("SELECT count(*) FROM t"))
        return int(stored) + self._held.count

    def is_known_empty(self) -> bool:
        if self._held.count:
            return False
        return not any(frame.height for frame in self._stored_rows("SELECT 1 FROM t LIMIT 1"))

    def delete_rows(self) -> None:
        self._is_emptied = True

    def type_name(self, dtype: pl.DataType) -> str:
        return delta_name(_column_dtype(dtype))

    def check_names(self, names: Sequence[str]) -> None:
        seen: set[str] = set()
        for name in names:
            quote(name)
            if self.column_identity(name) in seen:
                raise RowmillError.public(
                    f"Delta takes two fields for one column, {name}, whatever their case: rename one"
                )
            seen.add(self.column_identity(name))

    def column_identity(self, name: str) -> str:
        return name.lower()

    def column_definitions(
        self, types: Mapping[str, str], key: Sequence[str], required: Collection[str], unique: Collection[str]
    ) -> list[str]:
        """Take note of the key and the NOT NULL columns, as no SQL makes the table."""
        self._key, self._rules.required = list(key), list(required)
        return []

    def create(
        self, definitions: Sequence[str], dtypes: dict[str, pl.DataType], *, is_inferred: bool
    ) -> None:
        self._dtypes = {name: _column_dtype(dtype) for name, dtype in dtypes.items()}
        self._is_inferred, self._added = is_inferred, list(dtypes)
        self._partitions = partitioning.new_partitions(self.name, self.options.partition_names, self._dtypes)

    def add_column(self, name: str, dtype: pl.DataType | None, type_name: str) -> None:
        assert dtype is not None
        if (
            self._stored
            and self._stored.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        ):
            raise RowmillError.public(
                f"{self.name} has column mapping, so deltalake cannot add a column to it"
            )
        self._dtypes[name] = _column_dtype(dtype)
        self._added.append(name)

    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        if column in self._added and first == "zoned":
            self._dtypes[column] = frames.IN_UTC
        return "zoned" if self._dtypes[column] == frames.IN_UTC else "local"

    def takes_as_it_is(self, column: str, dtype: pl.DataType) -> bool:
        is_checked = column in self._partitions or dtype in (pl.String, frames.NAIVE)
        return dtype == self._dtypes[column] and not is_checked

    def fit(self, name: str, column: pl.Series) -> zones.Fitted:
        dtype = self._dtypes[name]
        faults = {}
        if column.dtype != dtype:
            given, (column, is_changed) = column, fitted(column, dtype)
            faults = zones.faults_at(is_changed, given, f"does not fit the type {delta_name(dtype)}", name)
        return column, (partitioning.unfit_values(name, column) if name in self._partitions else {}) | faults

    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        with self.connection.place.explained("check the rules of"):
            frame, faults = self._rules.apply(frame, self._dtypes)
        kept = frames.without(frame, faults) if faults else frame
        self._held.add(kept)
        if self._values:
            self._values.add(kept)
        return faults

    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        self._key, needed = key, self._rules.inputs(self._dtypes)
        if set(needed) <= set(frame.columns):
            return self.insert(frame, [])
        if self._values is None:
            dtypes = {name: self._dtypes[name] for name in [*key, *needed]}
            stored = self._stored_rows(f"SELECT {listed(list(dtypes))} FROM t")
            rows = chain(stored, self._held.in_order(dtypes))
            self._values = upserts.StoredValues(key, dtypes, rows, encrypted=self._encrypts)
        return self.insert(self._values.completed(frame), [])

    def _stored_rows(self, query: str) -> Iterator[pl.DataFrame]:
        if self._stored and not self._is_emptied:
            with self.connection.place.explained("read"):
                yield from queried(self._stored, query)

    def _writer(self, has_new_state: bool) -> Writer | None:
        has_changes = self._held.count or self._added or self._is_emptied or has_new_state
        return self._write if self._dtypes and has_changes else None

    def _write(self, place: Place, properties: CommitProperties) -> None:
        stored, held, dtypes = self._stored, self._held, self._dtypes
        is_upsert = self.options.mode == "upsert" and held.count
        if stored and is_upsert:
            upserts.merge(place.renewed(stored), held, dtypes, self._key, self._added, properties)
            return
        rows = upserts.last_rows(held, dtypes, self._key) if is_upsert else held.in_order(dtypes)
        schema = schema_of(in_columns(pl.DataFrame(), dtypes))
        if stored:
            write_deltalake(
                place.renewed(stored),
                stream_of(with_rules(schema, self._rules.required), rows),
                mode="overwrite" if self._is_emptied else "append",
                schema_mode="merge" if self._added else None,
                commit_properties=properties,
            )
        else:
            write_deltalake(
                place.uri,
                stream_of(with_rules(schema, self._rules.required, self._key), rows),
                partition_by=self._partitions or None,
                description=INFERRED if self._is_inferred else None,
                storage_options=place.storage_options(),
                commit_properties=properties,
            )


def _column_dtype(dtype: pl.DataType) -> pl.DataType:
    """Times that each have their own zone are local until `time_kind` sees one with a zone."""
    return frames.NAIVE if dtype == frames.MOMENT else delta_dtype(dtype)
