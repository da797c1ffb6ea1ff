"""One table in a DuckDB file."""

from collections import Counter
from collections.abc import Sequence

import polars as pl
from msgspec import structs

from rowmill.connectors.drift import Extent, wider_dtype
from rowmill.connectors.sql.connection import Lacking, quote
from rowmill.connectors.sql.duckdb import catalog, types
from rowmill.connectors.sql.duckdb.connection import BATCH, DuckConnection
from rowmill.connectors.sql.duckdb.storing import RowStore
from rowmill.connectors.sql.duckdb.types import ColumnType
from rowmill.connectors.sql.duckdb.values import ValueFitter, is_wire_form
from rowmill.connectors.sql.target import INFERRED, NO_TIMES_YET, Child, TableInfo, Target, TimeKind
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault

_TIMESTAMPS: dict[TimeKind, str] = {"zoned": "TIMESTAMPTZ", "local": "TIMESTAMP"}
_MAX_YEAR = 290_000
"""A DATE reaches further than a TIMESTAMP."""


class DuckTarget(Target):
    dialect = "duckdb"
    max_columns = 2000  # DuckDB has no limit, but a followed run needs one
    nested = "native"
    exact_decimals = True
    connection: DuckConnection

    def open(self, connection: DuckConnection, context: Context) -> None:
        self.connection = connection.named(self.name)
        self._fitter = ValueFitter(self._respell, self.options.timezone)
        self._place = catalog.place_of(self.connection, self.options.table)
        self.table, self._columns = self._place.table, dict[str, catalog.Column]()
        if self._place.is_view:
            raise RowmillError.public(f"{self.name} is a view, which DuckDB cannot insert into")
        schemas = self.connection.execute(
            "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        )
        known = {types.identity(name): name for (name,) in schemas}
        schema = known.get(types.identity(self._place.schema), self._place.schema)
        self._place = structs.replace(self._place, schema=schema)
        if types.identity(schema) not in known:
            self.connection.execute(f"CREATE SCHEMA {quote(connection.catalog)}.{quote(schema)}")

    def qualified(self, table: str) -> str:
        return structs.replace(self._place, table=table).sql

    def children(self) -> list[Child]:
        links = self._store.constraints.children if self._columns else []
        others = {link.child for link in links} - {self._place}
        return [Child(each.name, types.identity(each.sql), cascades=False) for each in others]

    def delete_rows(self) -> None:
        for link in self._store.constraints.children:
            is_set = " AND ".join(f"{quote(name)} IS NOT NULL" for name in link.columns)
            if self.connection.committed(f"SELECT 1 FROM {link.child.sql} WHERE {is_set} LIMIT 1"):
                raise RowmillError.public(
                    f"{self.name} cannot be replaced: DuckDB deletes no row that {link.child.name} refers to "
                    "by a foreign key, even in a run that replaces both. Use mode=upsert"
                )
        super().delete_rows()

    def describe(self, table: str) -> TableInfo | None:
        place = structs.replace(self._place, table=table)
        if not (columns := catalog.columns_of(self.connection, place)):
            return None
        if table == self.table:
            self._columns, self._store = columns, RowStore(self.connection, place, columns)
        kinds = {name: each.kind for name, each in columns.items() if not each.is_generated}
        return TableInfo(
            {name: kind.field(name) for name, kind in kinds.items()},
            catalog.primary_key(self.connection, place),
            frozenset(name for name in kinds if columns[name].default is not None),
            frozenset(name for name, kind in kinds.items() if kind.is_integer or kind.wire.is_decimal()),
            frozenset(name for name, kind in kinds.items() if kind.name == "json"),
            is_inferred=catalog.about(self.connection, place, "tables", "comment") == [(INFERRED,)],
        )

    def type_name(self, dtype: pl.DataType) -> str:
        return _TIMESTAMPS["zoned"] if dtype == frames.MOMENT else types.type_name(dtype)

    def takes_text_of(self, column: str, types: Sequence[str]) -> bool:
        return self._columns[column].kind.declared in types

    def takes_as_it_is(self, column: str, dtype: pl.DataType) -> bool:
        return self._columns[column].comment != NO_TIMES_YET and is_wire_form(
            dtype, self._columns[column].kind
        )

    def check_names(self, names: Sequence[str]) -> None:
        counts = Counter(map(types.identity, names))
        if twice := [name for name in names if counts[types.identity(name)] > 1]:
            raise RowmillError.public(
                f"DuckDB takes {twice[0]} and {twice[-1]} for one column, whatever their case: rename one"
            )

    def column_identity(self, name: str) -> str:
        return types.identity(name)

    def create(
        self, definitions: Sequence[str], dtypes: dict[str, pl.DataType], *, is_inferred: bool
    ) -> None:
        super().create(definitions, dtypes, is_inferred=is_inferred)
        if is_inferred:
            self.connection.execute(f"COMMENT ON TABLE {self.sql_name} IS '{INFERRED}'")
        for name, dtype in dtypes.items():
            self._leave_zone_open(name, dtype)

    def unique_keys(self) -> list[list[str]]:
        return self._store.constraints.unique_keys

    def add_column(self, name: str, dtype: pl.DataType | None, type_name: str) -> None:
        super().add_column(name, dtype, type_name)
        self._leave_zone_open(name, dtype)

    def widen_column(self, name: str, extent: Extent) -> tuple[str, str] | None:
        kind = self._columns[name].kind
        wider = wider_dtype(kind.wire, extent)
        if kind.name == "date" and extent.has_local_times:
            is_far = f"abs(year({quote(name)})) > {_MAX_YEAR}"
            wider = kind.wire if self._has_row(is_far) else frames.NAIVE
        is_finer = extent.second_places > types.SECOND_PLACES.get(kind.name, 6)
        if (wider == kind.wire and not is_finer) or not self._can_alter(name):
            return None
        self._alter(name, types.type_name(wider))
        return kind.declared, types.type_name(wider)

    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        if self._columns[column].comment == NO_TIMES_YET:
            is_other = self._columns[column].kind.has_zone != (first == "zoned")
            if is_other and self._can_alter(column) and not self._has_row(f"{quote(column)} IS NOT NULL"):
                self._alter(column, _TIMESTAMPS[first])
            self._comment(column, "NULL")
            self.describe(self.table)
        return "zoned" if self._columns[column].kind.has_zone else "local"

    def fit(self, name: str, column: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        kind = self._columns[name].kind
        if kind.has("variant"):
            raise RowmillError.public(
                f"{self.name}: {name} is a VARIANT, which rowmill cannot fill: use JSON"
            )
        return self._fitter.fit(name, column, kind)

    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        return self._store.store(frame, [], lacking)

    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        return self._store.store(frame, key)

    def prepare_commit(self) -> None:
        self.connection.flush()
        super().prepare_commit()

    def _can_alter(self, column: str) -> bool:
        """Whether DuckDB lets a column's type change. An attempt that failed would end the transaction."""
        constraints = self._store.constraints
        return not (column in constraints.columns or constraints.has_indexes or constraints.children)

    def _alter(self, column: str, type_name: str) -> None:
        self.connection.execute(f"ALTER TABLE {self.sql_name} ALTER {quote(column)} TYPE {type_name}")

    def _has_row(self, condition: str) -> bool:
        return bool(self.connection.execute(f"SELECT 1 FROM {self.sql_name} WHERE {condition} LIMIT 1"))

    def _leave_zone_open(self, name: str, dtype: pl.DataType | None) -> None:
        if dtype is not None and dtype in (frames.NAIVE, frames.MOMENT):
            self._comment(name, f"'{NO_TIMES_YET}'")

    def _comment(self, column: str, comment: str) -> None:
        self.connection.execute(f"COMMENT ON COLUMN {self.sql_name}.{quote(column)} IS {comment}")

    def _respell(self, texts: pl.Series, kind: ColumnType) -> pl.Series:
        self.wait()
        with self.connection.showing([texts]):
            value = kind.on_wire(f"TRY_CAST(c0 AS {kind.declared})")
            return self.connection.frame(f"SELECT {value} FROM {BATCH}").to_series().alias("")
