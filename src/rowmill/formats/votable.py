"""Writing VOTable 1.4, as TABLEDATA.

The head of the file depends on every row (is a column ASCII, have its arrays one shape?) and on the table's
params, so rows wait in a temporary file until the end.
"""

import re
from collections.abc import Callable
from typing import Any, BinaryIO
from xml.sax.saxutils import escape, quoteattr

import polars as pl

from rowmill.formats.base import NO_FIELDS, Writer
from rowmill.model import datatypes as dt
from rowmill.model import frames, spelling, values
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Schema
from rowmill.support.interrupts import interruptible
from rowmill.support.spool import new_spool

Payload = tuple[pl.DataFrame, Schema | None]

_NOT_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_INFINITIES = {"inf": "+Inf", "-inf": "-Inf"}
_DATATYPES: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.UInt8: "unsignedByte",
    pl.Int8: "short",
    pl.Int16: "short",
}
_DATATYPES |= {pl.UInt16: "int", pl.Int32: "int", pl.UInt32: "long", pl.Int64: "long"}
_DATATYPES |= {pl.Float32: "float", pl.Float64: "double", pl.Decimal: "double"}
_FIXED_SIZES = {"point": 2, "circle": 3, "interval": 2}
_START = '<?xml version="1.0" encoding="UTF-8"?>\n<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n'


class VoTableWriter(Writer):
    shape = "typed"
    nested = "arrays"
    refuses = holds_params = True

    def encoder(self) -> Callable[[Batch], Payload]:
        return _allowed

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        named = (table for table in context.tables if table.name)
        self._table = max(named, key=lambda table: table.is_stored, default=None)
        self._schema: Schema | None = None
        self._columns: dict[str, _Column] = {}
        self._spool = new_spool(encrypted=context.redacts)
        self._offsets: list[int] = []

    def write(self, payload: Payload) -> None:
        frame, self._schema = payload
        for name, column in frames.columns_of(frame).items():
            self._columns.setdefault(name, _Column()).see(column)
        if frame.height:
            self._offsets.append(self._spool.put(frame))

    def finish(self) -> None:
        self.out.write(self._head().encode())
        if self._columns:
            self._write_data()
        self.out.write(b"</TABLE>\n</RESOURCE>\n</VOTABLE>\n")
        self._spool.close()

    def _write_data(self) -> None:
        self.out.write(b"<DATA><TABLEDATA>\n")
        for offset in self._offsets:
            with interruptible():
                present = frames.columns_of(self._spool.get(offset))
                cells = (pl.lit(self._columns[name].cells(each)) for name, each in present.items())
                rows = pl.select(
                    ("<TR><TD>" + pl.concat_str(cells, separator="</TD><TD>") + "</TD></TR>\n").str.join()
                )
            self.out.write(rows.item().encode())
        self.out.write(b"</TABLEDATA></DATA>\n")

    def abort(self) -> None:
        self._spool.close()

    def _head(self) -> str:
        table, fields = self._table, {each.name: each for each in self._schema.fields} if self._schema else {}
        annotations = table.annotations if table else {}
        lines = [_START + "<RESOURCE>", f"<TABLE name={quoteattr(table.name)}>" if table else "<TABLE>"]
        for name, value in table.params.items() if table else ():
            param, given = _Column(), _series_of(value)
            param.see(given)
            lines.append(param.element(name, None, annotations.get(name, {}), param.texts(given)[0] or ""))
        for name, column in self._columns.items():
            lines.append(column.element(name, fields.get(name), annotations.get(name, {})))
        self.context.warn(
            Public("has arrays that VOTable cannot hold, so it is JSON text"),
            [name for name, column in self._columns.items() if column.dtype == pl.List and column.is_text],
        )
        for line in lines:
            if re.search(_NOT_XML, line):
                raise RowmillError(
                    Message(
                        "a name, description or param has a character that XML cannot hold: {}", repr(line)
                    )
                )
        return "\n".join([*lines, ""])


class _Column:
    """What a column's values ask of its FIELD."""

    def __init__(self) -> None:
        self.dtype: Any = pl.String()
        self._datatype: str | None = None
        self._lengths: list[set[int]] = []
        """The lengths that the column's arrays have had, at each depth."""
        self._ascii = True
        self._zoned = self._has_gaps = False

    @property
    def is_text(self) -> bool:
        """Whether the column must be written as text. Only an array's outermost length may vary."""
        ragged = any(len(found) > 1 or 0 in found for found in self._lengths[1:])
        return self._datatype is None or self._has_gaps or ragged

    def see(self, column: pl.Series) -> None:
        self.dtype, depth = column.dtype, 0
        self._zoned |= column.dtype == frames.MOMENT
        inner = _with_bytes_as_arrays(column).drop_nulls()
        while inner.dtype == pl.List:
            self._lengths += [set() for _ in range(depth + 1 - len(self._lengths))]
            self._lengths[depth].update(inner.list.len().drop_nulls().unique().head(2))
            inner, depth = inner.filter(inner.list.len() > 0).explode(), depth + 1
            # In an array, only floats and booleans have a way to say that a value is missing.
            self._has_gaps |= inner.has_nulls() and not (inner.dtype.is_float() or inner.dtype == pl.Boolean)
        self._datatype = _DATATYPES.get(inner.dtype.base_type())
        if self._datatype is None and not inner.dtype.is_temporal():
            self._ascii &= not frames.as_text(inner).str.contains(r"[^\x00-\x7f]").any()

    def element(
        self, name: str, field: Field | None, annotations: dict[str, str], value: str | None = None
    ) -> str:
        given = {
            "name": name,
            "datatype": self._datatype,
            "arraysize": None,
            "unit": field.unit if field else None,
        }
        if self.is_text:
            if annotations.get("xtype") in (*_FIXED_SIZES, "polygon"):  # these promise an array of numbers
                annotations = annotations | {"xtype": ""}
            given |= {"datatype": "char" if self._ascii else "unicodeChar", "arraysize": "*"}
        elif self._lengths:
            size = _FIXED_SIZES.get(annotations.get("xtype", ""))
            outermost = size if size and self._lengths[0] <= {size} else "*"
            inner = [min(found, default=1) for found in reversed(self._lengths[1:])]
            given["arraysize"] = "x".join(map(str, [*inner, outermost]))
        if self.dtype in (pl.Date, frames.NAIVE, frames.IN_UTC) and not self._zoned:
            given["xtype"] = "timestamp"
        attributes = " ".join(
            f"{key}={quoteattr(each)}" for key, each in (given | annotations).items() if each
        )
        if value is not None:
            return f"<PARAM {attributes} value={quoteattr(value)}/>"
        if field and field.description:
            return f"<FIELD {attributes}><DESCRIPTION>{escape(field.description)}</DESCRIPTION></FIELD>"
        return f"<FIELD {attributes}/>"

    def texts(self, column: pl.Series) -> pl.Series:
        if self.is_text:
            return spelling.as_text(column)
        column = _with_bytes_as_arrays(column)
        return column.to_frame("cell").select(_numbers(pl.col("cell"), column.dtype)).to_series()

    def cells(self, column: pl.Series) -> pl.Series:
        """Return the text of each cell. An empty cell is a null, whatever the type."""
        texts = self.texts(column).fill_null("")
        return texts.str.replace_many(_ESCAPES) if self.is_text else texts


def _numbers(cell: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype == pl.List:
        missing = "?" if dtype.inner == pl.Boolean else "NaN"
        return cell.list.eval(_numbers(pl.element(), dtype.inner).fill_null(missing)).list.join(" ")
    text = cell.cast(pl.String)
    return text.str.replace_many(_INFINITIES) if dtype.is_float() else text


def _with_bytes_as_arrays(column: pl.Series) -> pl.Series:
    return column.cast(pl.List(pl.UInt8)) if column.dtype == pl.Binary else column


def _series_of(value: Any) -> pl.Series:
    value = values.plain(value)
    if isinstance(value, list | tuple) and all(isinstance(each, int | float) for each in value):
        return pl.Series([pl.Series(value, dtype=None if value else pl.Float64, strict=False)])
    column, problems = Column.of([value])
    return pl.Series([str(value)]) if problems else convert(column, _flat(column.data_type()))


def _flat(kind: dt.DataType) -> dt.DataType:
    return dt.Json() if dt.is_nested(kind) else kind


def _allowed(batch: Batch) -> Payload:
    faults: dict[int, Fault] = {}
    for name, column in frames.columns_of(batch.frame).items():
        inner = spelling.leaves(column).dtype
        if not (inner.is_numeric() or inner.is_temporal() or inner in (pl.Boolean, pl.Binary)):
            found = spelling.as_text(column).str.extract(_NOT_XML, 0)
            for index in found.is_not_null().arg_true():
                faults.setdefault(
                    index, Fault("holds a character that XML cannot", name, f"U+{ord(found[index]):04X}")
                )
    if not batch.frame.width:
        faults = dict.fromkeys(range(len(batch)), NO_FIELDS)
    batch.reject(faults)
    return batch.frame, batch.schema
