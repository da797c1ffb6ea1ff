"""One table in MySQL."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import polars as pl
from pymysql.constants import ER

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.connection import Forbidden, Lacking, quote
from rowmill.connectors.sql.mysql import values
from rowmill.connectors.sql.mysql.columns import IN_UTC, NO_TIMES_YET, Column, describe
from rowmill.connectors.sql.mysql.connection import Home, MysqlConnection
from rowmill.connectors.sql.mysql.insertion import Insertion
from rowmill.connectors.sql.mysql.link import Link, code_of
from rowmill.connectors.sql.mysql.widening import wider_type
from rowmill.connectors.sql.target import INFERRED, Child, TableInfo, Target, TimeKind
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault

MAX_NAME_LENGTH = 64
MAX_KEY_BYTES = 3072
MAX_FIXED_BYTES = 32
"""The most that a number or a time takes of a key."""

_TABLE_OPTIONS = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4"
_NAMES = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time(6)",
    pl.Binary: "longblob",
    pl.UInt64: "bigint unsigned",
    pl.Int128: "decimal(39, 0)",
}
_CHILDREN = """
    SELECT constraint_schema, table_name, max(delete_rule NOT IN ('RESTRICT', 'NO ACTION'))
    FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = ? AND CAST(referenced_table_name AS BINARY) = ? GROUP BY 1, 2
"""
_CANNOT_BE_WIDER = (
    *(ER.WRONG_FIELD_SPEC, ER.TOO_LONG_KEY, ER.BLOB_KEY_WITHOUT_LENGTH, ER.TOO_BIG_ROWSIZE),
    *(1832, 1833, 3780),  # the column is in a foreign key
)
_HAS_COLLATION = "SELECT 1 FROM information_schema.collations WHERE collation_name = ?"


class MysqlTarget(Target):
    dialect = "mysql"
    max_columns = 190
    """InnoDB takes 1,017 columns, but a row has room for only so many of text."""
    exact_decimals = True
    connection: MysqlConnection

    def open(self, connection: MysqlConnection, context: Context) -> None:
        self.connection, self._context = connection.named(self.name), context
        given = self.options.table
        is_qualified = "." in given and not self.is_named_by_source
        database, table = given.split(".", 1) if is_qualified else (connection.login.database, given)
        if connection.folds_names:
            database, table = database.lower(), table.lower()
        _check_name(table)
        self.table, self._home = table, Home(database, table)
        self._is_held = self._must_delete = False
        """Whether the transaction has used the table, after which no other session can alter it."""
        # These tell a from A, and from a with a space after it.
        self._exact_collation = "utf8mb4_nopad_bin" if connection.link.is_mariadb else "utf8mb4_0900_bin"
        self.connection.lock(self._home)

    @property
    def _stored_name(self) -> str:
        return self._home.stage if self._home in self.connection.staged else self.table

    @property
    def sql_name(self) -> str:
        return self.qualified(self._stored_name)

    @property
    def identity(self) -> str:
        return self.qualified(self.table)

    def qualified(self, table: str) -> str:
        return self._home.qualified(table)

    def children(self) -> list[Child]:
        found = self.connection.execute(_CHILDREN, (self._home.database, self.table))
        children = self._referrers = [
            Child(table, f"{quote(database)}.{quote(table)}", bool(cascades))
            for database, table, cascades in found
        ]
        return [child for child in children if child.identity != self.identity]

    def describe(self, table: str) -> TableInfo | None:
        is_own = table == self.table
        found = describe(self.connection.link, self._home.database, self._stored_name if is_own else table)
        if found is None:
            return None
        if found.engine is None:
            raise RowmillError.public(f"{self.name}: {table} is a view. Load its table instead")
        if not found.has_transactions:
            raise RowmillError.public(
                f"{self.name}: {table} is stored by {found.engine}, which cannot undo a load that fails. "
                f"Run ALTER TABLE {table} ENGINE = InnoDB"
            )
        columns = {name: column for name, column in found.columns.items() if not column.is_generated}
        if is_own:
            self._columns, self._unique = columns, found.unique
        return TableInfo(
            {name: values.field_of(name, column) for name, column in columns.items()},
            found.key,
            frozenset(name for name, column in columns.items() if column.has_default),
            frozenset(name for name, column in columns.items() if column.kind == "decimal"),
            frozenset(name for name, column in columns.items() if column.kind == "json"),
            is_inferred=found.comment == INFERRED,
        )

    @property
    def _onlooker(self) -> Link:
        """The session that sees the table as the transaction has it, without holding it if it is not held."""
        return self.connection.link if self._is_held else self.connection.aside

    def count(self) -> int:
        return int(self._onlooker.execute(f"SELECT count(*) FROM {self.sql_name}")[0][0])

    def is_known_empty(self) -> bool:
        return self._must_delete or not self._onlooker.execute(f"SELECT 1 FROM {self.sql_name} LIMIT 1")

    def delete_rows(self) -> None:
        """Delete the rows as late as foreign keys allow, so that columns can still be altered."""
        self._must_delete = True
        query = "SELECT 1 FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ?"
        has_parents = self.connection.execute(
            f"{query} AND referenced_table_name IS NOT NULL", (self._home.database, self.table)
        )
        if has_parents or self._referrers:
            self._hold()

    def prepare_commit(self) -> None:
        self._hold()

    def _hold(self) -> None:
        self._is_held = True
        if self._must_delete:
            self._must_delete = False
            if any(child.identity == self.identity for child in self._referrers):
                self._delete_leaves()
            super().delete_rows()

    def _delete_leaves(self) -> None:
        """Delete each row before the one that it refers to, as MySQL checks a foreign key row by row."""
        newest_first = ", ".join(f"{quote(name)} DESC" for name in self._unique.get("PRIMARY", ())) or "NULL"
        while True:
            self.connection.execute(f"DELETE IGNORE FROM {self.sql_name} ORDER BY {newest_first}")
            if not self.connection.execute("SELECT row_count()")[0][0]:
                return

    def create_shared(self, statement: str) -> None:
        # With this key, loads of different tables lock different rows.
        serial = '"id" bigint NOT NULL AUTO_INCREMENT INVISIBLE UNIQUE, PRIMARY KEY (table_name(64), "id")'
        self.connection.aside.execute(
            f"{statement.removesuffix(')')}, {serial}) {_TABLE_OPTIONS} COLLATE {self._exact_collation}"
        )

    def extend_shared(self, table: str, columns: Sequence[str]) -> None:
        self.connection.aside.execute(f"ALTER TABLE {table} ADD COLUMN ({', '.join(columns)})")

    def type_name(self, dtype: pl.DataType) -> str:
        if dtype in (pl.Datetime, frames.MOMENT):  # a TIMESTAMP ends in 2038
            is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
            return f"datetime(6) COMMENT '{IN_UTC if is_zoned else NO_TIMES_YET}'"
        if isinstance(dtype, pl.Decimal):
            return f"decimal({dtype.precision}, {dtype.scale})"
        other = "bigint" if dtype.is_integer() else "double" if dtype.is_float() else "longtext"
        return "json" if dtype.is_nested() else _NAMES.get(dtype.base_type(), other)

    def native_type_name(self, types: Sequence[str]) -> str:
        """Return the source's type, or the nearest one if the source is of the other of MySQL and MariaDB."""
        declared, _, collation = types[0].rpartition(" COLLATE ")
        if (
            collation.isidentifier()
            and declared
            and not self.connection.execute(_HAS_COLLATION, (collation,))
        ):
            return f"{declared} COLLATE {self._exact_collation}"
        if types[0] in ("uuid", "inet4", "inet6") and not self.connection.link.is_mariadb:
            return "varchar(45)"
        return types[0]

    def takes_text_of(self, column: str, types: Sequence[str]) -> bool:
        own = self._columns[column]
        return own.spelling in types or (
            own.collation is not None and types[0].startswith(f"{own.declared} ")
        )

    def column_definitions(
        self, types: Mapping[str, str], key: Sequence[str], required: Collection[str], unique: Collection[str]
    ) -> list[str]:
        """Return the parts of a CREATE TABLE. A TEXT or BLOB in an index gets a length, as MySQL needs."""
        bounded = dict(types)
        for index in [*([name] for name in unique), key]:
            long = [name for name in index if re.match(r"\w*(text|blob)\b", types[name])]
            taken = sum(
                max(4 * sum(Column(types[name]).sizes), MAX_FIXED_BYTES) for name in {*index} - {*long}
            )
            for name in long:
                size = (MAX_KEY_BYTES - taken) // len(long)
                text = f"varchar({size // 4}) COLLATE {self._exact_collation}"
                bounded[name] = f"varbinary({size})" if "blob" in types[name] else text
        bounded |= {name: _nullable(bounded[name]) for name in types if name not in (*required, *key)}
        return super().column_definitions(bounded, key, required, unique)

    def create(
        self, definitions: Sequence[str], dtypes: dict[str, pl.DataType], *, is_inferred: bool
    ) -> None:
        comment = f" COMMENT '{INFERRED}'" if is_inferred else ""
        self.connection.create_stage(self._home, f"({', '.join(definitions)}) {_TABLE_OPTIONS}{comment}")

    def unique_keys(self) -> list[list[str]]:
        return [names for names in self._unique.values() if all(names)]  # an expression has no name

    def add_column(self, name: str, dtype: pl.DataType | None, type_name: str) -> None:
        self._alter(f"ADD COLUMN {quote(name)} {_nullable(type_name)}")

    def widen_column(self, name: str, extent: Extent) -> tuple[str, str] | None:
        declared = self._columns[name].declared
        if (wider := wider_type(self._columns[name], extent)) is None:
            return None
        # MODIFY drops whatever it does not repeat, and the server shows ? for a character that it cannot.
        created = self._onlooker.execute(f"SHOW CREATE TABLE {self.sql_name}")[0][1]
        rest = re.search(rf"^  {re.escape(f'{quote(name)} {declared}')}(.*?),?$", created, re.MULTILINE)
        if rest is None or "?" in rest[1]:
            return None
        try:
            self._alter(f"MODIFY {quote(name)} {wider}{rest[1]}")
        except RowmillError as error:
            if code_of(error.__cause__) not in _CANNOT_BE_WIDER:
                raise
            return None
        return declared, wider

    def _alter(self, change: str) -> None:
        """Alter the table at once, and for good, since MySQL cannot do so in a transaction."""
        if self._is_held:
            raise RowmillError.public(
                f"{self.name} has foreign keys, so MySQL cannot alter it while it is being replaced. "
                f"Run ALTER TABLE {self.sql_name} {change}"
            )
        self.connection.aside.execute(f"ALTER TABLE {self.sql_name} {change}")
        self._context.log(Message("{}: {}; this stays if the run fails", Public(self.name), change))

    def check_names(self, names: Sequence[str]) -> None:
        seen: set[str] = set()
        for name in names:
            _check_name(name)
            if self.column_identity(name) in seen:
                raise RowmillError.public(
                    f"MySQL takes two fields for one column, {name}, whatever their case: rename one"
                )
            seen.add(self.column_identity(name))

    def column_identity(self, name: str) -> str:
        return name.lower()

    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        own, name = self._columns[column], quote(column)
        if own.is_zoned:
            return "zoned"
        if first == "local" or own.comment != NO_TIMES_YET or not own.is_plain:
            return "local"
        with suppress(Forbidden):
            if not self._onlooker.execute(f"SELECT 1 FROM {self.sql_name} WHERE {name} IS NOT NULL LIMIT 1"):
                change = f"MODIFY {name} {own.declared}{' NOT NULL' * own.required} COMMENT '{IN_UTC}'"
                if self._is_held:
                    self.connection.after_commit.append(f"ALTER TABLE {self.identity} {change}")
                else:
                    self.connection.aside.execute(f"ALTER TABLE {self.sql_name} {change}")
                return "zoned"
        return "local"

    def fit(self, name: str, column: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        return values.fit(name, column, self._columns[name], parses_json=not self.connection.link.is_mariadb)

    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        self._hold()
        return Insertion(self.connection, self.sql_name, self._columns, frame, lacking=lacking).store()

    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        self._hold()
        return Insertion(self.connection, self.sql_name, self._columns, frame, key).store()


def _check_name(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise RowmillError.public(f"MySQL takes no name of over {MAX_NAME_LENGTH} characters: rename {name}")
    if re.search("[ \t\n\v\f\r]$|[\U00010000-\U0010ffff]", name):
        raise RowmillError.public(
            f"MySQL takes no name with an emoji, or a space at its end: rename {name!r}"
        )


def _nullable(type_name: str) -> str:
    """Return a type that takes null. Older servers make a TIMESTAMP NOT NULL unless they are told."""
    return f"{type_name} NULL" if type_name.startswith("timestamp") else type_name
