"""The Hive table over a schema's stored logs."""

import re
from collections.abc import Callable
from unicodedata import combining, normalize

from rowmill.model.errors import UsageError
from rowmill.shuttle.loading import LogSchemaLike, load_log_schema
from rowmill.shuttle.model import BODY, LogSchema

MAX_COMMENT_LENGTH = 256
"""What Hive's metastore holds for a column."""

_TYPES = {"string": "STRING", "long": "BIGINT", "double": "DOUBLE"}
# Hive cannot query a column with . or : in its name, lists columns with commas, and its shells cut a
# script at ; and put variables in place of ${...} before they look at any quotes.
_UNFIT = re.compile(r"[.:,;\x00-\x1f]|\$(?=\{)")
_ESCAPES = {code: f"\\{code:03o}" for code in range(0x20)} | {ord(each): f"\\{each}" for each in "\\';"}


def hive_ddl(
    schema: LogSchemaLike,
    table: str | None = None,
    location: str | None = None,
    notice: Callable[[str], None] = lambda text: None,
) -> str:
    """The statements for the table, and for its codes if it has any. `notice` hears of renamed columns."""
    schema = load_log_schema(schema)
    table = _table_name(schema, table)
    for name in filter(_UNFIT.search, schema.partition_columns):
        raise UsageError(f"Hive cannot have a partition called {name}: rename the header {schema.partition}")
    columns = []
    for field, name in zip(schema.header, _column_names(schema), strict=True):
        if name != field.name:
            notice(f"Hive cannot have a column {field.name} in this table, so it is called {name}")
        kind = "STRING" if field.encrypt else _TYPES[field.scalar]
        columns.append(f"  {_identifier(name)} {kind}{_comment(field.description)}")
    partitions = ", ".join(f"{_identifier(name)} STRING" for name in schema.partition_columns)
    clauses = [
        f"CREATE EXTERNAL TABLE {_qualified(table)} (",
        ",\n".join([*columns, f"  {_identifier(BODY)} STRING"]),
        f"){_comment(schema.description)}",
        partitions and f"PARTITIONED BY ({partitions})",
        r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'",
        "STORED AS TEXTFILE",
        location and f"LOCATION {_literal(location)}",
        "TBLPROPERTIES ('serialization.null.format'='');\n",
    ]
    return "\n".join(filter(None, clauses)) + _code_table(schema, _qualified(f"{table}_codes"))


def _table_name(schema: LogSchema, given: str | None) -> str:
    letters = "".join(each for each in normalize("NFKD", schema.id.lower()) if not combining(each))
    name = "_".join(re.findall("[a-z0-9]+", letters)) if given is None else given
    if not re.fullmatch(r"\w+(\.\w+)?", name, re.ASCII):
        problem = f"Hive cannot have a table called {given or schema.id}"
        raise UsageError(f"{problem}: pass --table NAME or DATABASE.NAME, in ASCII letters, digits and _")
    return name


def _column_names(schema: LogSchema) -> list[str]:
    """Hive ignores letter case, and reads a text file by position: a column can be renamed freely."""
    taken = {name.lower() for name in (BODY, *schema.partition_columns)}
    own = {field.name.lower() for field in schema.header}
    names = []
    for field in schema.header:
        name = stem = _UNFIT.sub("_", field.name)
        number = 1
        while name.lower() in taken or (name != field.name and name.lower() in own):
            number += 1
            name = f"{stem}_{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def _code_table(schema: LogSchema, table: str) -> str:
    rows = ",\n".join(
        f"  ({', '.join(map(_literal, (name, *code)))})"
        for name, values in schema.codes.items()
        for code in values.items()
    )
    create = f"CREATE TABLE {table} (`key` STRING, `value` STRING, `description` STRING) STORED AS ORC;"
    return rows and f"\n{create}\nINSERT INTO TABLE {table} VALUES\n{rows};\n"


def _qualified(table: str) -> str:
    return ".".join(map(_identifier, table.split(".")))


def _identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _comment(description: str) -> str:
    text = " ".join(description.split())[:MAX_COMMENT_LENGTH]
    return text and f" COMMENT {_literal(text)}"


def _literal(text: str) -> str:
    return "'" + text.translate(_ESCAPES).replace("${", r"$\{") + "'"
