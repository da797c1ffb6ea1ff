"""Rows in COPY's text format become typed columns. A value that its type cannot hold is kept as text."""

from collections.abc import Callable, Sequence

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.postgres.types import TIMESTAMP, TIMESTAMPTZ, ColumnType
from rowmill.connectors.sql.reader import Cells
from rowmill.model import frames, nested
from rowmill.model.datatypes import DECIMAL_DIGITS

_DTYPES: dict[str, pl.DataType] = {
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "oid": pl.Int64(),
    "real": pl.Float32(),
    "double precision": pl.Float64(),
    "money": pl.Decimal(19, 2),
    "boolean": pl.Boolean(),
    "bytea": pl.Binary(),
    "date": pl.Date(),
    "time without time zone": pl.Time(),
    TIMESTAMP: frames.NAIVE,
    TIMESTAMPTZ: frames.IN_UTC,
    "json": frames.JSON,
    "jsonb": frames.JSON,
    "numeric": frames.JSON,
}
_UNESCAPED = {r"\\": "\\", r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\b": "\b", r"\f": "\f", r"\v": "\v"}
_ITEM = r'"(?:[^"\\]|\\.)*"|[^,{}"]+'
_ONE_DIMENSION = r"^\{[^{]"


def dtype_of(kind: ColumnType) -> pl.DataType:
    """Return the type in which a column is read. Whatever has no type of its own is PostgreSQL's text."""
    if kind.container == "array":
        if not kind.name.endswith("[]") or kind.parts[0].name == "box":  # these have other separators
            return pl.String()
        item = dtype_of(kind.parts[0])
        return pl.List(pl.String() if item == frames.JSON or kind.parts[0].container else item)
    if kind.name == "numeric" and kind.sizes:
        precision, scale = kind.sizes
        if 0 <= scale <= precision <= DECIMAL_DIGITS:
            return pl.Decimal(precision, scale)
    return _DTYPES.get(kind.name, pl.String())


class CopiedRows(Struct, frozen=True):
    """Whole rows as COPY has sent them, with the name and type of each column."""

    text: bytes
    count: int
    columns: Sequence[tuple[str, ColumnType]]

    def __len__(self) -> int:
        return self.count

    def decode(self) -> Cells:
        values, unheld, texts = {}, {}, {}
        for (name, kind), cells in zip(self.columns, self._cells(), strict=True):
            column = values[name] = _parsed(cells, kind)
            texts[name] = cells
            if column.null_count() > cells.null_count():
                rows = (column.is_null() & cells.is_not_null()).arg_true()
                unheld[name] = dict(zip(rows, cells.gather(rows), strict=True))
        return Cells(values, unheld, texts)

    def _cells(self) -> list[pl.Series]:
        """Return each column's text, without COPY's escapes."""
        # A first line keeps Polars from taking a row's beginning for a byte-order mark, or for compression.
        header = "\t".join(map(str, range(len(self.columns)))).encode() + b"\n"
        frame = pl.read_csv(
            header + self.text,
            separator="\t",
            quote_char=None,
            null_values=r"\N",
            infer_schema=False,
            empty_string_is_null=False,
        )
        assert frame.height == self.count, "COPY's rows were miscounted"
        if self.text.count(b"\\") > sum(each.null_count() for each in frame):
            escaped = frame.select(pl.all().str.contains("\\", literal=True).any())
            frame = frame.with_columns(
                pl.col(each.name).str.replace_many(_UNESCAPED) for each in escaped if each.item()
            )
        return list(frames.columns_of(frame).values())


def _parsed(texts: pl.Series, kind: ColumnType) -> pl.Series:
    """Return texts in their column's type, with null for each value that it cannot hold."""
    dtype = dtype_of(kind)
    if dtype == pl.List:
        return _parsed_arrays(texts, kind.parts[0], dtype)
    if kind.name == "money":
        return texts.str.replace_all("[$,]", "").cast(dtype)
    if dtype == frames.JSON:
        is_json = texts.str.contains("[0-9]") if kind.name == "numeric" else texts.is_not_null()
        return frames.as_json(nested.only_where(is_json, texts))
    parse = _PARSERS.get(kind.name)
    return parse(texts) if parse else texts.cast(dtype, strict=False)


def _parsed_arrays(texts: pl.Series, item: ColumnType, dtype: pl.DataType) -> pl.Series:
    """Return arrays as lists. One with several dimensions, or that does not count from 1, is unheld."""
    found = nested.only_where(texts.str.contains(_ONE_DIMENSION), texts).str.extract_all(_ITEM)
    items, lengths = nested.items_of(found)
    items = nested.only_where(items != "NULL", items)
    if items.str.starts_with('"').any():
        items = items.str.strip_prefix('"').str.strip_suffix('"').str.replace_all(r"\\(.)", "$1")
    parsed = items if dtype == pl.List(pl.String) else _parsed(items, item)
    arrays = nested.lists_of(parsed, lengths)
    if parsed.null_count() > items.null_count():
        has_lost = nested.lists_of(parsed.is_null() & items.is_not_null(), lengths).list.any()
        return nested.only_where(~has_lost, arrays)
    return arrays


def _timestamps(texts: pl.Series) -> pl.Series:
    """Polars reads a format of fixed length several times as fast, so the fraction is read apart."""
    seconds = texts.str.head(19).str.to_datetime(
        "%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False
    )
    fractions = ("0" + texts.str.slice(19)).cast(pl.Decimal(6, 6), strict=False)
    return seconds + fractions.to_physical().cast(pl.Int64).cast(pl.Duration("us"))


_PARSERS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "boolean": lambda texts: texts == "t",
    "bytea": lambda texts: texts.str.strip_prefix("\\x").str.decode("hex"),
    "date": lambda texts: texts.str.to_date("%Y-%m-%d", strict=False, cache=False),
    "time without time zone": lambda texts: texts.str.to_time("%H:%M:%S%.f", strict=False, cache=False),
    TIMESTAMP: _timestamps,
    TIMESTAMPTZ: lambda texts: _timestamps(texts.str.strip_suffix("+00")).dt.replace_time_zone("UTC"),
}
