"""One table in a SQLite file."""

import re
from collections.abc import Sequence
from itertools import groupby

import polars as pl

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.connection import Lacking, listed, quote
from rowmill.connectors.sql.sqlite.connection import SqliteConnection, Watched, bindable, storable
from rowmill.connectors.sql.sqlite.retyping import retype
from rowmill.connectors.sql.sqlite.types import DECIMAL_TEXT, affinity_of, declared_dtype
from rowmill.connectors.sql.target import INFERRED, Child, TableInfo, Target, TimeKind
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Type
from rowmill.model.values import survives_a_float
from rowmill.model.zones import faults_at

# The first that a declared type matches, much as SQLite itself decides.
_GENERATED = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden IN (2, 3)"
_HAS_COMMENT = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE AND instr(sql, ?)"
_TYPES: list[tuple[str, Type]] = [
    ("INT", "integer"),
    ("CHAR|CLOB|TEXT|BLOB|^$|^ANY$", "string"),
    ("REAL|FLOA|DOUB|NUMERIC|DECIMAL", "number"),
    ("BOOL", "boolean"),
    ("DATETIME|TIMESTAMP", "datetime"),
    ("DATE", "date"),
    ("TIME", "time"),
]
_NUMBER = r"^\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*$"
_ENDS_IN_ZONE = re.compile(r":[0-9.]+ ?(?:Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)$", re.IGNORECASE)
_STRICT = re.compile(r"\)[^()]*\bSTRICT\b[^()]*$", re.IGNORECASE)
_FLOAT_BITS = 53
_UNIQUE_KEYS = """
    SELECT list.name, info.name FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info
    WHERE list."unique" AND NOT list.partial
"""
_CHILDREN = """
    SELECT child.name, max(link.on_delete NOT IN ('NO ACTION', 'RESTRICT'))
    FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE link."table" = ?1 COLLATE NOCASE AND child.name <> ?1 GROUP BY child.name
"""


class SqliteTarget(Target):
    dialect = "sqlite"
    max_columns = 2000
    connection: SqliteConnection

    def open(self, connection: SqliteConnection, context: Context) -> None:
        self.connection, self._follows = connection.named(self.name), context.follow
        spelt = self.connection.execute(
            "SELECT name FROM sqlite_master WHERE name = ? COLLATE NOCASE", (self.table,)
        )
        self.table = spelt[0][0] if spelt else self.table

    def qualified(self, table: str) -> str:
        return quote(table)

    def children(self) -> list[Child]:
        found = self.connection.execute(_CHILDREN, (self.table,))
        return [Child(name, self.column_identity(quote(name)), bool(cascades)) for name, cascades in found]

    def describe(self, table: str) -> TableInfo | None:
        query = "SELECT name, upper(type), pk, dflt_value IS NOT NULL FROM pragma_table_info(?)"
        if not (columns := self.connection.execute(query, (table,))):
            return None
        kinds = {
            name: next((kind for shape, kind in _TYPES if re.search(shape, declared)), None)
            for name, declared, _, _ in columns
        }
        if table == self.table:
            self._study({name: declared for name, declared, _, _ in columns}, kinds)
        key = [name for name, _, position, _ in sorted(columns, key=lambda column: column[2]) if position]
        return TableInfo(
            {name: kind and Field(name, kind) for name, kind in kinds.items()},
            key,
            frozenset(name for name, _, _, has_default in columns if has_default),
            frozenset(name for name, kind in kinds.items() if kind is None),
            is_inferred=bool(self.connection.execute(_HAS_COMMENT, (table, INFERRED))),
            generated=[name for (name,) in self.connection.execute(_GENERATED, (table,))],
        )

    def _study(self, declared: dict[str, str], kinds: dict[str, Type | None]) -> None:
        """Finds what the table does to the values and rows that it is given."""
        query = "SELECT type, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE"
        objects = dict(self.connection.execute(query, (self.table,)))
        self._watched: Watched = "view" if "view" in objects else "table" if "trigger" in objects else None
        if self._follows and "DEFERRED" in objects.get("table", "").upper():
            self._check_foreign_keys_at_once()
        # A type that SQLite does not know is numeric, and outside a strict table it does not know ANY.
        is_strict = _STRICT.search(objects.get("table", ""))
        self._retypable = {} if is_strict or "view" in objects else declared
        self._declared = {
            name: "" if is_strict and kind == "ANY" else kind for name, kind in declared.items()
        }
        self._numeric = {
            name
            for name, kind in kinds.items()
            if kind is None or (declared[name] == "ANY" and not is_strict)
        }
        self._textual = {
            name
            for name, kind in kinds.items()
            if kind == "string" and re.search("CHAR|CLOB|TEXT", declared[name])
        }

    def _check_foreign_keys_at_once(self) -> None:
        """A deferred key fails the whole commit, and SQLite has no setting that makes it immediate."""
        links: dict[int, list[tuple[str, str, str | None]]] = {}
        for number, parent, column, target in self.connection.execute(
            "SELECT id, [table], [from], [to] FROM pragma_foreign_key_list(?) ORDER BY id, seq", (self.table,)
        ):
            links.setdefault(number, []).append((parent, column, target))
        for number, pairs in links.items():
            parent = pairs[0][0]
            key = self.connection.execute(
                "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", (parent,)
            )
            targets = [target or key[position][0] for position, (_, _, target) in enumerate(pairs)]
            given = [f"NEW.{quote(column)}" for _, column, _ in pairs]
            is_orphan = (
                f"{' AND '.join(f'{each} IS NOT NULL' for each in given)} AND NOT EXISTS "
                f"(SELECT 1 FROM main.{quote(parent)} WHERE ({listed(targets)}) = ({', '.join(given)}))"
            )
            for event in ("INSERT", "UPDATE"):
                trigger = quote(f"rowmill {event} {number} {self.table}")
                self.connection.execute(
                    f"CREATE TEMP TRIGGER {trigger} AFTER {event} ON main.{self.sql_name} "
                    f"WHEN {is_orphan} BEGIN SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed'); END"
                )

    def type_name(self, dtype: pl.DataType) -> str:
        if dtype.is_integer() or dtype.is_float():
            return "INTEGER" if dtype.is_integer() else "REAL"
        if isinstance(dtype, pl.Decimal):
            return f"{DECIMAL_TEXT}({dtype.precision}, {dtype.scale})"
        names = {
            pl.Boolean: "BOOLEAN",
            pl.Date: "DATE",
            pl.Time: "TIME",
            pl.Datetime: "DATETIME",
            pl.Binary: "BLOB",
        }
        return "DATETIME" if dtype == frames.MOMENT else names.get(dtype.base_type(), "TEXT")

    def takes_text_of(self, column: str, types: Sequence[str]) -> bool:
        """Values go as they were stored if the column has their affinity and type, or no type at all."""
        own, given = self._declared[column], types[0]
        is_alike = affinity_of(own) == affinity_of(given) and declared_dtype(own) == declared_dtype(given)
        return is_alike or not own

    def check_names(self, names: Sequence[str]) -> None:
        seen: set[str] = set()
        for name in names:
            if (identity := self.column_identity(name)) in seen:
                raise RowmillError.public(
                    f"SQLite takes two fields for one column, {name}, whatever their case: rename one"
                )
            seen.add(identity)

    def unique_keys(self) -> list[list[str]]:
        keys: dict[str, list[str]] = {}
        for index, column in self.connection.execute(_UNIQUE_KEYS, (self.table,)):
            keys.setdefault(index, []).append(column)
        return [names for names in keys.values() if all(names)]  # an expression has no name

    def widen_column(self, name: str, extent: Extent) -> tuple[str, str] | None:
        """Only the declared type changes, by which rowmill casts. SQLite stores both types alike."""
        old = self._retypable.get(name, "")
        if old == "DATE" and extent.has_local_times:
            new = "DATETIME"
        elif "INT" in old and extent.scale and extent.bits <= _FLOAT_BITS and self._may_hold_floats(name):
            new = "NUMERIC"
        else:
            return None
        return (old, new) if retype(self.connection, self.table, name, old, new) else None

    def _may_hold_floats(self, name: str) -> bool:
        """Whether a column is no key, which may be the rowid, and has no integer that a float would round."""
        limit = 2**_FLOAT_BITS
        is_key = "SELECT 1 FROM pragma_table_info(?) WHERE name = ? AND pk"
        large = f"SELECT 1 FROM {self.sql_name} WHERE {quote(name)} NOT BETWEEN -{limit} AND {limit} LIMIT 1"
        return not (self.connection.execute(is_key, (self.table, name)) or self.connection.execute(large))

    def column_identity(self, name: str) -> str:
        return name.encode().lower().decode()

    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        """Return a column's kind of time.

        Times are ISO 8601 text, so a stored one shows if they have zones.
        """
        name = quote(column)
        stored = self.connection.execute(
            f"SELECT {name} FROM {self.sql_name} WHERE {name} GLOB '[0-9]*-*' LIMIT 1"
        )
        if not stored:
            return first
        return "zoned" if _ENDS_IN_ZONE.search(str(stored[0][0])) else "local"

    def fit(self, name: str, column: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        if column.dtype.is_float() and name in self._textual:  # SQLite would write only 15 digits
            return frames.as_text(column), {}
        if column.dtype.is_float():
            return column, dict.fromkeys(column.is_nan().arg_true(), Fault("SQLite would store NaN as null"))
        if name not in self._numeric or column.dtype not in (pl.String, pl.Decimal, pl.Categorical, pl.Enum):
            return storable(column), {}
        texts = frames.as_text(column)
        if column.dtype == pl.Decimal:
            same = pl.Series([text is None or survives_a_float(text) for text in texts], dtype=pl.Boolean)
        else:
            same = (texts.cast(pl.Float64, strict=False).cast(pl.String) == texts).fill_null(False)
        same |= texts.str.contains("^(0|-?[1-9][0-9]{0,17})$")
        reason = "SQLite would store it as another number: declare the column TEXT"
        return texts, faults_at(texts.str.contains(_NUMBER) & ~same, column, reason, name)

    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        if not lacking:
            return self.upsert(frame, [])
        faults: dict[int, Fault] = {}
        columns = {name: bindable(each) for name, each in frames.columns_of(frame).items()}
        for lacked, run in groupby(range(frame.height), lacking.__getitem__):
            indexes, names = list(run), [name for name in columns if name not in lacked]
            rows = [[columns[name][index] for name in names] for index in indexes]
            refused = self.connection.insert_each(self.table, names, rows, [], self._watched)
            faults |= {indexes[position]: fault for position, fault in refused.items()}
        return faults

    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        return self.connection.insert_rows(self.table, frame, key, self._watched)
