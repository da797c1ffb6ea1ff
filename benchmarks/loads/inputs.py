"""The inputs of the wide benchmark: how each is written, and how rowmill and DuckDB are told to read it."""

import csv
import html
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import duckdb
import xlsxwriter

from benchmarks import orders
from tests.support.xlsb import xlsb

_FIELD_TYPES = {
    "BIGINT": "integer",
    "VARCHAR": "string",
    "DOUBLE": "number",
    "BOOLEAN": "boolean",
    "DATE": "date",
    "TIMESTAMP": "datetime",
    "TIMESTAMPTZ": "datetime",
    "DECIMAL(38, 2)": "number",
}


@dataclass(frozen=True)
class Column:
    type: str
    """DuckDB's name for the type."""
    value: str
    """SQL for the value in row `i`, as it is written to the input."""
    rules: dict = field(default_factory=dict)
    """More properties of the field in rowmill's schema."""

    @property
    def is_nested(self):
        return self.type not in _FIELD_TYPES


def _random(seed, limit):
    return f"(hash(i * 2003 + {seed}) % {limit})::INTEGER"


def _choice(seed, *texts):
    return f"{list(texts)}[1 + {_random(seed, len(texts))}]"


ORDERS = {
    "id": Column("BIGINT", "i"),
    "name": Column("VARCHAR", _choice(1, *(name.strip('"') for name in orders.NAMES))),
    "city": Column("VARCHAR", _choice(2, *orders.CITIES)),
    "postcode": Column("VARCHAR", f"printf('%05d', if(i % 10 = 0, i % 9999, {_random(3, 99_999)}))"),
    "quantity": Column("BIGINT", f"1 + {_random(4, 499)}"),
    "price": Column("DOUBLE", f"{_random(5, 100_000)} / 100"),
    "paid": Column("BOOLEAN", f"{_random(6, 2)} = 0"),
    "due": Column("DATE", f"DATE '2020-01-01' + {_random(7, 2000)}"),
    "placed": Column("TIMESTAMP", f"TIMESTAMP '2020-01-01' + to_seconds({_random(8, 170_000_000)})"),
    "note": Column("VARCHAR", f"nullif({_choice(9, '', 'gift', 'call first', 'fragile')}, '')"),
}


def connect():
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def select(columns, count):
    values = ", ".join(f"{column.value} AS {name}" for name, column in columns.items())
    return f"SELECT {values} FROM range({count}) rows(i)"


def copy(options=""):
    """A writer that has DuckDB write the rows, with these options of COPY."""

    def write(query, path):
        connect().execute(f"COPY ({query}) TO '{path}' {f'({options})' if options else ''}")

    return write


@dataclass(frozen=True)
class Input:
    path: str
    """A file's name, or a glob."""
    reader: str
    """DuckDB's function for the format."""
    write: Callable = field(default_factory=copy)
    """Takes the query that gives the rows, and the path."""
    columns: dict = field(default_factory=lambda: ORDERS)
    flags: tuple = ()
    """What rowmill needs to be told."""
    options: tuple = ()
    """What DuckDB needs to be told."""
    has_schema: bool = False
    """Whether both sides are given the types. If not, each finds them as it does by default."""

    def but(self, **changes):
        return replace(self, **changes)

    def with_column(self, name, value, **rules):
        """The same input, with another spelling of one column. `{}` in `value` is its usual value."""
        usual = self.columns[name]
        column = Column(usual.type, value.format(usual.value), rules)
        return self.but(columns=self.columns | {name: column})

    def types(self):
        return {name: column.type for name, column in self.columns.items()}

    def schema(self):
        fields = [
            {"name": name, "type": _FIELD_TYPES.get(column.type, "any"), **column.rules}
            for name, column in self.columns.items()
        ]
        return {"fields": fields}

    def read_in_duckdb(self, *more_options):
        options = [*self.options, *more_options]
        if self.has_schema and self.reader == "read_csv":
            options += ["header = true", "auto_detect = false"]
        if self.has_schema:
            options.append(f"columns = {self.types()}")
        return f"{self.reader}({', '.join([repr(f'../{self.path}'), *options])})"


def _rows(query):
    cursor = connect().execute(query)
    yield [column[0] for column in cursor.description]
    while rows := cursor.fetchmany(10_000):
        yield from rows


def _json_lines(spell):
    """A writer of JSON Lines, each of which `spell` makes of a record and a source of chance."""

    def write(query, path):
        chance, rows = random.Random(1), _rows(query)
        names = next(rows)
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(spell(dict(zip(names, row, strict=True)), chance) + "\n" for row in rows)

    return write


def _spaced(record, chance):
    return json.dumps(record, default=str)  # Python's default also escapes all that is not ASCII.


def _shuffled(record, chance):
    return _spaced(dict(chance.sample(list(record.items()), len(record))), chance)


def _sparse(record, chance):
    return _spaced(
        {key: value for key, value in record.items() if key == "id" or chance.random() < 0.6}, chance
    )


def _write_cp1252(query, path):
    with open(path, "w", encoding="cp1252", newline="") as file:
        csv.writer(file).writerows(_rows(query))


def _write_with_repeats(query, path):
    copy()(f"{query} UNION ALL FROM ({query}) WHERE id % 100 = 0", path)


def _write_lightly_dirty(query, path):
    """One row in 3,000 lacks its last cell, and as many have a line break in it."""
    copy()(query, path)
    with open(path, "r+b") as file:
        lines = file.readlines()
        for number in range(750, len(lines), 1500):
            ending = b',"leave at\nthe door"\n' if number // 1500 % 2 else b"\n"
            lines[number] = lines[number].rpartition(b",")[0] + ending
        file.seek(0)
        file.writelines(lines)
        file.truncate()


def _small_files(options):
    """A writer that has DuckDB write a file for each 100 rows, with these options of COPY."""

    def write(query, path):
        connection = connect()
        connection.execute(f"CREATE TABLE rows AS {query}")
        for start in range(0, connection.execute("SELECT count(*) FROM rows").fetchone()[0], 100):
            name = path.with_name(path.name.replace("*", f"{start:09}"))
            connection.execute(f"COPY (FROM rows LIMIT 100 OFFSET {start}) TO '{name}' ({options})")

    return write


def _write_workbook(query, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(_rows(query)):
            sheet.write_row(number, 0, row)


def _write_xlsb(query, path):
    with open(path, "wb") as file:
        file.write(xlsb({"orders": _rows(query)}))


def _write_xml(query, path):
    rows = _rows(query)
    _, *names = next(rows)
    with open(path, "w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<orders>\n')
        for number, *row in rows:
            file.write(f'  <order id="{number}">{"".join(map(_element, names, row))}\n  </order>\n')
        file.write("</orders>\n")


def _element(name, value):
    if isinstance(value, list):
        return "".join(_element(name, item) for item in value)
    if isinstance(value, dict):
        return f"\n    <{name}>{''.join(map(_element, value, value.values()))}</{name}>"
    text = str(value).lower() if isinstance(value, bool) else html.escape(str(value), quote=False)
    return "" if value is None else f"\n    <{name}>{text}</{name}>"


def _wide(count):
    kinds = [("BIGINT", "{}"), ("DOUBLE", "{} / 8"), ("VARCHAR", "'v' || {}")]
    columns = {"id": ORDERS["id"]}
    for number in range(1, count):
        sql_type, value = kinds[number % len(kinds)]
        columns[f"c{number}"] = Column(sql_type, value.format(_random(number, 10_000)))
    return columns


_OTHER_SCRIPTS = _choice(10, "東京都渋谷区", "Москва, центр", "القاهرة", "Αθήνα 🏛", "Zürich")
_BAD_FIFTH = f"if({_random(11, 5)} = 0, 'many', ({{}})::VARCHAR)"

UNTYPED_CSV = Input("in.csv", "read_csv")
CSV = UNTYPED_CSV.but(has_schema=True)
QUOTED_CSV = CSV.but(write=copy("FORCE_QUOTE *"))
CRLF_CSV = CSV.but(write=copy(r"NEW_LINE '\r\n'"))
TSV = CSV.but(path="in.tsv", write=copy(r"DELIMITER '\t'"), options=(r"delim = '\t'",))
GZIP_CSV = CSV.but(path="in.csv.gz")
# DuckDB has no cp1252 without an extension. The text has only characters that Latin-1 shares with it.
CP1252_CSV = CSV.but(write=_write_cp1252, flags=("--encoding", "cp1252"), options=("encoding = 'latin-1'",))
SMALL_FILES = CSV.but(path="in-*.csv", write=_small_files("FORMAT csv"))
ESCAPED_CSV = CSV.with_column("note", """'the "' || i || '" one'""").but(
    write=copy(r"ESCAPE '\'"), flags=("--escape", "\\"), options=(r"escape = '\'",)
)
NARROW_CSV = CSV.but(columns={name: ORDERS[name] for name in ("id", "city", "price")})
WIDE_CSV = CSV.but(columns=_wide(1000))
MULTILINE_CSV = CSV.with_column("note", "'leave at' || chr(10) || 'door ' || i")
INNER_QUOTES_CSV = CSV.with_column("note", """'the "' || i || '" one, boxed'""")
LONG_TEXT_CSV = CSV.with_column("note", "repeat(md5(i::VARCHAR) || ' and so on, ', 50) || 'the end'")
NON_ASCII_CSV = CSV.with_column("note", _OTHER_SCRIPTS).with_column("city", _OTHER_SCRIPTS)
BAD_CSV = CSV.with_column("quantity", _BAD_FIFTH)
LIGHTLY_DIRTY_CSV = CSV.but(write=_write_lightly_dirty)
UNTYPED_20_COLUMN_CSV = UNTYPED_CSV.but(columns=_wide(20))
FIFTH_TOO_LARGE_CSV = CSV.with_column("quantity", "{}", constraints={"maximum": 400})
REPEATED_KEYS_CSV = CSV.but(write=_write_with_repeats)
RULED_CSV = (
    CSV.with_column("quantity", "{}", constraints={"required": True, "minimum": 1, "maximum": 495})
    .with_column("postcode", "{}", constraints={"pattern": "[0-9]{5}"})
    .with_column("city", "{}", constraints={"enum": orders.CITIES})
)
DECIMAL_COMMA_CSV = CSV.with_column("price", "replace(({})::VARCHAR, '.', ',')", decimalChar=",").but(
    write=copy("DELIMITER ';'"), options=("delim = ';'", "decimal_separator = ','")
)
GROUPED_CSV = CSV.with_column("price", "format('{{:,.2f}}', {} * 1000)", groupChar=",").but(
    options=("thousands = ','",)
)
YES_NO_CSV = CSV.with_column("paid", "if({}, 'Yes', 'No')")
PADDED_CSV = CSV.with_column("quantity", "lpad(({})::VARCHAR, 8, ' ')")
LONG_FLOATS_CSV = CSV.with_column("price", "printf('%.17g', {})")
MONEY_CSV = CSV.but(columns=ORDERS | {"price": Column("DECIMAL(38, 2)", ORDERS["price"].value, {"scale": 2})})
_ZONED = (
    f"strftime({ORDERS['placed'].value}, '%Y-%m-%dT%H:%M:%S.%g') || {_choice(12, 'Z', '+02:00', '-05:00')}"
)
ZONED_CSV = CSV.but(columns=ORDERS | {"placed": Column("TIMESTAMPTZ", _ZONED)})


def csv_with_format(name, pattern):
    """Typed CSV whose date or timestamp column `name` is spelt by a `strftime` pattern."""
    option = "dateformat" if ORDERS[name].type == "DATE" else "timestampformat"
    spelt = CSV.with_column(name, f"strftime({{}}, '{pattern}')", format=pattern)
    return spelt.but(options=(f"{option} = '{pattern}'",))


UNTYPED_JSONL = Input("in.jsonl", "read_ndjson", copy("FORMAT json"))
JSONL = UNTYPED_JSONL.but(has_schema=True)
SPACED_JSONL = UNTYPED_JSONL.but(write=_json_lines(_spaced))
ESCAPED_JSONL = SPACED_JSONL.with_column("note", f"""{_OTHER_SCRIPTS} || chr(10) || '"C:\\' || i || '"'""")
SHUFFLED_JSONL = UNTYPED_JSONL.but(write=_json_lines(_shuffled))
SPARSE_JSONL = UNTYPED_JSONL.but(write=_json_lines(_sparse))
GZIP_JSONL = UNTYPED_JSONL.but(path="in.jsonl.gz")
WIDE_JSONL = UNTYPED_JSONL.but(columns=_wide(150))
_NESTED = {
    "buyer": Column(
        "STRUCT(id BIGINT, home STRUCT(city VARCHAR))",
        f"{{id: {_random(13, 50_000)}, home: {{city: {ORDERS['city'].value}}}}}",
    ),
    "tags": Column("VARCHAR[]", f"['new', 'sale', 'bulk'][1:{_random(14, 4)}]"),
}
NESTED_JSONL = UNTYPED_JSONL.but(columns=ORDERS | _NESTED)
SMALL_JSONL_FILES = UNTYPED_JSONL.but(path="in-*.jsonl", write=_small_files("FORMAT json"))
JSON_ARRAY = Input("in.json", "read_json", copy("FORMAT json, ARRAY true"))
XML = Input("in.xml", "", _write_xml)
NESTED_XML = XML.but(columns=ORDERS | _NESTED)
PARQUET = Input("in.parquet", "read_parquet")
SMALL_PARQUET_FILES = PARQUET.but(path="in-*.parquet", write=_small_files("FORMAT parquet"))
NESTED_PARQUET = PARQUET.but(columns=ORDERS | _NESTED)
WORKBOOK = Input("in.xlsx", "", _write_workbook)
XLSB = Input("in.xlsb", "", _write_xlsb)
