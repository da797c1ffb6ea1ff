"""Fixed-width text, text lines and access logs, each beside a query of Polars that takes the lines apart."""

from dataclasses import replace

from benchmarks.loads.inputs import ORDERS, Column, Input, copy
from benchmarks.loads.jobs import Side, _load, _python

_WIDTHS = dict(zip(ORDERS, [9, 24, 16, 6, 5, 8, 6, 11, 20, 11], strict=True))
_PATTERN = " ".join(f"{name}=(?<{name}>[^;]*);" for name in ORDERS)
_QUOTED = r'(?:[^"\\]|\\.)*'
_COMBINED = (
    r'^(?<host>[^ ]+) (?<ident>[^ ]+) (?<user>[^ ]+) \[(?<time>[^\]]+)\] "(?<request>'
    r'(?<method>[A-Z]+) (?<path>[^ "]+) (?<protocol>[^"]+))" (?<status>[0-9]+) (?<size>[0-9]+|-) '
    rf'"(?<referer>{_QUOTED})" "(?<user_agent>{_QUOTED})"$'
)
_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36"
_ENTRY = (
    """format('10.0.{}.{} - - [{} +0100] "GET /orders/{}?zip={} HTTP/1.1" {} {} "{}" "{}"', quantity % 256,"""
    " id % 256, strftime(placed, '%d/%b/%Y:%H:%M:%S'), id, postcode, if(paid, 200, 404), quantity * 7,"
    f" if(paid, 'https://example.org/', '-'), '{_AGENT}')"
)


def _writer(line):
    """A writer of text, each line of which the SQL `line` makes of a row."""
    as_text = copy("FORMAT csv, HEADER false, QUOTE '', DELIMITER '\x01'")
    return lambda query, path: as_text(f"SELECT {line} FROM ({query})", path)


def _padded(name, column: Column):
    pad = "lpad" if column.type in ("BIGINT", "DOUBLE") else "rpad"
    return f"{pad}(coalesce({name}::VARCHAR, ''), {_WIDTHS[name]}, ' ')"


FIXED = Input(
    "in.txt",
    "",
    _writer(" || ".join(_padded(name, column) for name, column in ORDERS.items())),
    {name: replace(column, rules={"width": _WIDTHS[name]}) for name, column in ORDERS.items()},
    ("--format", "fixed"),
    has_schema=True,
)
LINES = Input(
    "in.txt",
    "",
    _writer("concat_ws(' ', " + ", ".join(f"concat('{name}=', {name}, ';')" for name in ORDERS) + ")"),
    flags=("--format", "lines", "--pattern", _PATTERN),
    has_schema=True,
)
ACCESS_LOG = Input("in.txt", "", _writer(_ENTRY), flags=("--format", "lines", "--pattern", "combined"))

_TYPING = (
    ".with_columns(pl.col('id', 'quantity').cast(pl.Int64), pl.col('price').cast(pl.Float64),"
    " pl.col('paid') == 'true', pl.col('due').str.to_date('%Y-%m-%d'),"
    " pl.col('placed').str.to_datetime('%Y-%m-%d %H:%M:%S', cache=False), pl.col('note').replace('', None))"
)
_STARTS = {name: sum(list(_WIDTHS.values())[:index]) for index, name in enumerate(_WIDTHS)}
_SLICES = (
    f"{name}=line.str.slice({_STARTS[name]}, {_WIDTHS[name]}).str.strip_chars(' ')" for name in _WIDTHS
)
SLICING = f".select({', '.join(_SLICES)}){_TYPING}"
EXTRACTING = f".select(line.str.extract_groups({f'^{_PATTERN}$'!r})).unnest('line'){_TYPING}"
LOG_EXTRACTING = (
    f".select(line.str.extract_groups({_COMBINED!r})).unnest('line')"
    ".with_columns(pl.col('ident', 'user', 'referer', 'user_agent', 'size').replace('-', None))"
    ".with_columns(pl.col('status', 'size').cast(pl.Int64),"
    " pl.col('time').str.to_datetime('%d/%b/%Y:%H:%M:%S %z', cache=False))"
)


def to_parquet(query):
    """Converts the input. `query` is the peer's methods, between its scan of the lines and its sink."""

    def job(setting):
        code = (
            f"import polars as pl; line = pl.col('line'); pl.scan_lines('../in.txt', name='line'){query}"
            ".sink_parquet('out.parquet', compression='snappy')"
        )
        ours = Side("rowmill", _load(setting, "out.parquet"), "out.parquet")
        return ours, Side("Polars", _python(code), "out.parquet")

    return job
