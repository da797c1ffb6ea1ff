"""Every input format, written without rowmill."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import fastavro
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

import rowmill
from tests.parity.kinds import KINDS, ODD_KEY, to_json, to_text
from tests.support.avro_files import avro_type
from tests.support.xlsb import xlsb

_ARROW_TYPES = {"huge": pa.decimal128(38, 0), "decimal": pa.decimal128(38, 2)}
_TIMES = frozenset({"date", "time", "timestamp", "instant"})


@dataclass(frozen=True)
class Input:
    make: Callable
    """Takes records and a path without an extension, and returns what `rowmill.load` is to read."""
    cannot_hold: frozenset = frozenset()
    holds_as_text: frozenset = frozenset()
    has_absent_keys: bool = False
    has_empty_text: bool = True
    """Whether the format tells empty text from null."""
    header_lines: int = 0
    text_of: Callable = str
    """What the format keeps of a text value."""
    settings: Callable = lambda records: {}
    """Takes records, and returns what `rowmill.load` must be told to read them."""

    @property
    def has_only_text(self):
        return "id" in self.holds_as_text

    @property
    def fields(self):
        return [field for field in KINDS if field not in self.cannot_hold]

    def held(self, records):
        """The records as this format holds them: in a table, an absent key is a null."""
        if self.has_absent_keys:
            return records
        names = columns(records)
        rows = [{name: record.get(name) for name in names} for record in records]
        if self.has_empty_text:
            return rows
        return [{name: self._cell(value) for name, value in row.items()} for row in rows]

    def _cell(self, value):
        return self.text_of(value) or None if isinstance(value, str) else value


def columns(records):
    return list(dict.fromkeys(name for record in records for name in record))


def _write_text(path, text):
    Path(path).write_bytes(text.encode())
    return path


def _jsonl(records, stem):
    return _write_text(f"{stem}.jsonl", "".join(to_json(record) + "\n" for record in records))


def _json(records, stem):
    return _write_text(f"{stem}.json", "[" + ",\n".join(map(to_json, records)) + "]")


def _arrow(records, stem=None):
    arrays = {
        name: pa.array([record.get(name) for record in records], _ARROW_TYPES.get(name))
        for name in columns(records)
    }
    return pa.table(arrays)


def _parquet(records, stem):
    pq.write_table(_arrow(records), f"{stem}.parquet")
    return f"{stem}.parquet"


def _arrow_file(records, stem):
    feather.write_feather(_arrow(records), f"{stem}.arrow")
    return f"{stem}.arrow"


def _avro(records, stem):
    """A name that Avro does not allow is kept in an attribute, as rowmill writes it."""
    table = _arrow(records)
    with open(f"{stem}.avro", "wb") as file:
        fields = [
            {"name": f"f{number}", "rowmill.name": each.name, "type": avro_type(each.type, f"T{number}")}
            for number, each in enumerate(table.schema)
        ]
        rows = table.rename_columns([each["name"] for each in fields]).to_pylist()
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, rows)
    return f"{stem}.avro"


def _csv(records, stem):
    names = columns(records)
    with open(f"{stem}.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(names)
        writer.writerows([to_text(record.get(name)) for name in names] for record in records)
    return f"{stem}.csv"


def _on_one_line(text):
    return text.replace("\n", " ")


def _widths(records):
    return {
        name: max(1, *(len(to_text(record.get(name))) for record in records)) for name in columns(records)
    }


def _fixed(records, stem):
    widths = _widths(records)
    lines = ("".join(to_text(record.get(name)).ljust(widths[name]) for name in widths) for record in records)
    return _write_text(f"{stem}.txt", "".join(line + "\n" for line in lines))


def _fixed_settings(records):
    fields = [{"name": name, "width": width} for name, width in _widths(records).items()]
    return {"format": "fixed", "steps": [rowmill.validate({"fields": fields})]}


def _lines(records, stem):
    names = columns(records)
    lines = ("\t".join(to_text(record.get(name)) for name in names) for record in records)
    return _write_text(f"{stem}.txt", "".join(line + "\n" for line in lines))


def _lines_settings(records):
    return {"format": "lines", "pattern": r"\t".join(rf"(?<{name}>[^\t]*)" for name in columns(records))}


def _xlsx(records, stem):
    names = columns(records)
    book = openpyxl.Workbook()
    book.active.append(names)
    for record in records:
        book.active.append([record.get(name) for name in names])
    for row in book.active.iter_rows():
        for cell in row:
            if cell.data_type == "f":  # openpyxl takes text that begins with = for a formula
                cell.data_type = "s"
    book.save(f"{stem}.xlsx")
    return f"{stem}.xlsx"


def _xlsb(records, stem):
    names = columns(records)
    rows = [names, *([record.get(name) for name in names] for record in records)]
    Path(f"{stem}.xlsb").write_bytes(xlsb({"data": rows}))
    return f"{stem}.xlsb"


def _xml(records, stem):
    """The id is an attribute, and each other field an element. A record is on one line."""
    lines = []
    for record in records:
        element = ElementTree.Element("record", id=str(record["id"]))
        for name in list(record)[1:]:
            ElementTree.SubElement(element, name).text = to_text(record[name])
        lines.append(ElementTree.tostring(element, "unicode").replace("\n", "&#10;"))
    return _write_text(f"{stem}.xml", "\n".join(["<records>", *lines, "</records>"]))


def _dicts(records, stem):
    return [dict(record) for record in records]


def _polars(records, stem):
    return pl.from_arrow(_arrow(records))


def _pandas(records, stem):
    return _arrow(records).to_pandas(integer_object_nulls=True)


_MIXED = frozenset({"mixed"})
_NESTED = frozenset({"list", "object", "mixed"})
_NOT_TEXT = frozenset({"id", *KINDS}) - {"text", "code", ODD_KEY}
INPUTS = {
    "jsonl": Input(_jsonl, holds_as_text=_TIMES, has_absent_keys=True),
    "json": Input(_json, holds_as_text=_TIMES, has_absent_keys=True),
    "dicts": Input(_dicts, has_absent_keys=True),
    "parquet": Input(_parquet, cannot_hold=_MIXED),
    "arrow-file": Input(_arrow_file, cannot_hold=_MIXED),
    "avro": Input(_avro, cannot_hold=_MIXED),
    "arrow": Input(_arrow, cannot_hold=_MIXED),
    "polars": Input(_polars, cannot_hold=_MIXED),
    "pandas": Input(_pandas, cannot_hold=_MIXED),
    "csv": Input(
        _csv,
        cannot_hold=_NESTED,
        holds_as_text=_NOT_TEXT,
        has_empty_text=False,
        header_lines=1,
    ),
    "fixed": Input(
        _fixed,
        cannot_hold=_NESTED,
        holds_as_text=_NOT_TEXT,
        has_empty_text=False,
        text_of=lambda text: _on_one_line(text).strip(" "),
        settings=_fixed_settings,
    ),
    "lines": Input(
        _lines,
        cannot_hold=_NESTED | {ODD_KEY},
        holds_as_text=_NOT_TEXT,
        has_empty_text=False,
        text_of=_on_one_line,
        settings=_lines_settings,
    ),
    "xml": Input(
        _xml,
        cannot_hold=_NESTED | {ODD_KEY},
        holds_as_text=_NOT_TEXT,
        has_absent_keys=True,
        has_empty_text=False,
        header_lines=1,
    ),
    "xlsx": Input(
        _xlsx,
        cannot_hold=frozenset({"long", "huge", "decimal", "instant", "list", "object", "mixed"}),
        has_empty_text=False,
        header_lines=1,
    ),
}
INPUTS["xlsb"] = replace(INPUTS["xlsx"], make=_xlsb)
