"""MySQL's tables and the types of their columns, as the catalog describes them."""

import re

from msgspec import Struct

from rowmill.connectors.sql.mysql.link import Link

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
FLAGS = ("tinyint(1)", "tinyint(1) unsigned", "bit(1)")
"""The types that stand for a boolean."""
TEXTS = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext")
BINARIES = ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector")
_SHAPES = ("point", "linestring", "polygon")
GEOMETRIES = ("geometry", "geometrycollection", "geomcollection", *_SHAPES, *(f"multi{s}" for s in _SHAPES))

# Comments on the DATETIME columns that rowmill creates. Later runs read them, so they must not change.
NO_TIMES_YET = "rowmill: its first value decides whether it has a time zone"
IN_UTC = "rowmill: times in UTC"

_HERE = "table_schema = ? AND table_name = ?"
_TABLE = f"""
    SELECT table_name, tables.engine, transactions = 'YES', table_comment FROM information_schema.tables
    LEFT JOIN information_schema.engines ON engines.engine = tables.engine WHERE {_HERE}
"""
_COLUMNS = f"""
    SELECT column_name, column_type, collation_name, is_nullable = 'NO', column_default, extra, column_comment
    FROM information_schema.columns WHERE {_HERE} ORDER BY ordinal_position
"""
_UNIQUE = f"""
    SELECT index_name, column_name FROM information_schema.statistics
    WHERE {_HERE} AND non_unique = 0 ORDER BY seq_in_index
"""
_CHECKS = """
    SELECT check_clause FROM information_schema.check_constraints
    WHERE constraint_schema = ? AND table_name = ?
"""
_JSON_CHECK = re.compile(r'json_valid\((["`])(.*)\1\)')
_LABEL_ESCAPES = {"''": "'", r"\\": "\\", r"\n": "\n", r"\r": "\r", r"\0": "\0"}


class Column(Struct, frozen=True):
    declared: str
    """The type, such as `decimal(5,2) unsigned`."""
    collation: str | None = None
    required: bool = False
    has_default: bool = False
    """Whether an insert that leaves the column out may give it something other than null."""
    is_generated: bool = False
    comment: str = ""
    is_plain: bool = True
    """Whether type, collation, NOT NULL and comment are all of its definition."""

    @property
    def kind(self) -> str:
        """The type's name alone, such as `decimal`."""
        return re.split("[ (]", self.declared)[0]

    @property
    def sizes(self) -> list[int]:
        """The numbers in the type's brackets."""
        found = re.match(r"\w+\(([0-9,]+)\)", self.declared)
        return list(map(int, found[1].split(","))) if found else []

    @property
    def labels(self) -> list[str]:
        """The values of an ENUM or the members of a SET. The catalog shows ? for a character past U+FFFF."""
        found = re.findall(r"'((?:[^']|'')*)'", self.declared)
        return [re.sub(r"''|\\.", lambda mark: _LABEL_ESCAPES.get(mark[0], mark[0]), each) for each in found]

    @property
    def is_unsigned(self) -> bool:
        return " unsigned" in self.declared.rpartition(")")[2]

    @property
    def holds_bytes(self) -> bool:
        return self.kind in BINARIES or self.kind in GEOMETRIES

    @property
    def is_zoned(self) -> bool:
        return self.kind == "timestamp" or (self.kind == "datetime" and self.comment == IN_UTC)

    @property
    def spelling(self) -> str:
        """The type as a CREATE TABLE takes it."""
        if self.kind == "datetime" and self.is_zoned:
            return f"{self.declared} COMMENT '{IN_UTC}'"
        if self.declared in ("enum", "set"):  # a query's result does not list the values
            return "longtext"
        if self.kind in ("enum", "set") and "?" in self.declared:  # see `labels`
            return f"text COLLATE {self.collation}"
        return f"{self.declared} COLLATE {self.collation}" if self.collation else self.declared


class CatalogTable(Struct, frozen=True):
    name: str
    engine: str | None
    """None for a view."""
    has_transactions: bool
    comment: str
    columns: dict[str, Column]
    unique: dict[str, list[str]]
    """The columns of each unique index, by its name."""

    @property
    def key(self) -> list[str]:
        return self.unique.get("PRIMARY", [])


def describe(link: Link, database: str, table: str) -> CatalogTable | None:
    """Describe a table or view. This takes no lock that lasts, so another session can still alter it."""
    place = (database, table)
    if not (found := link.execute(_TABLE, place)):
        return None
    name, engine, has_transactions, comment = found[0]
    # MariaDB's JSON is a LONGTEXT with a check.
    checks = (
        [_JSON_CHECK.fullmatch(each) for (each,) in link.execute(_CHECKS, place)] if link.is_mariadb else []
    )
    json = {each[2].replace(each[1] * 2, each[1]) for each in checks if each}
    columns = {}
    for column, declared, collation, required, default, extra, note in link.execute(_COLUMNS, place):
        is_json = column in json and declared == "longtext"
        has_default = default is not None and not (link.is_mariadb and default == "NULL")
        columns[column] = Column(
            "json" if is_json else declared,
            None if is_json else collation,
            bool(required),
            has_default or "auto_increment" in extra,
            bool(re.search("(VIRTUAL|STORED) GENERATED", extra)),
            note,
            is_plain=not (has_default or extra),
        )
    unique: dict[str, list[str]] = {}
    for index, column in link.execute(_UNIQUE, place):
        unique.setdefault(index, []).append(column)
    return CatalogTable(name, engine, bool(has_transactions), comment, columns, unique)
