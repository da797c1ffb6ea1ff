"""Writing CSV and TSV, for programs or for a spreadsheet."""

import io
from collections.abc import Callable
from functools import partial

import polars as pl

from rowmill.formats.base import NO_FIELDS, Writer
from rowmill.formats.formula_guard import guarded, guarded_names
from rowmill.model import frames, spelling
from rowmill.model.batch import Batch


class CsvWriter(Writer):
    shape = "table"
    appends = True
    separator = ","
    guards_formulas = False
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    mark = b""
    """What the file begins with."""
    _begun = False

    def carry_on(self) -> None:
        self._begun = True

    def encoder(self) -> Callable[[Batch], tuple[bytes, bytes]]:
        return partial(_encode, self.separator, self.guards_formulas)

    def write(self, payload: tuple[bytes, bytes]) -> None:
        header, rows = payload
        if not self._begun:
            self._begun = True
            self.out.write(self.mark + header)
        self.out.write(rows)


class TsvWriter(CsvWriter):
    separator = "\t"


def _encode(separator: str, guards_formulas: bool, batch: Batch) -> tuple[bytes, bytes]:
    columns = frames.columns_of(batch.frame)
    if not columns:
        batch.reject(dict.fromkeys(range(len(batch)), NO_FIELDS))
        return b"", b""
    names = pl.Series(guarded_names(list(columns)) if guards_formulas else list(columns), dtype=pl.String)
    # A reader that finds the separator must not be misled by another one in the header.
    header = (separator.join(_quoted(names, ",;\t|")) or '""') + "\n"
    marks = separator if len(columns) > 1 else ",;\t|"
    numbers = {name for name, each in columns.items() if each.dtype.is_integer() and len(columns) > 1}
    as_text = spelling.as_text if batch.spells_nan else frames.as_text
    # Records with thousands of different keys leave most columns of a batch without a value.
    unused = {name for name, each in columns.items() if each.null_count() == len(each)}
    columns |= dict.fromkeys(unused, pl.Series(dtype=pl.String).clear(len(batch)))
    texts = {name: as_text(columns[name]) for name in columns if name not in numbers and name not in unused}
    free_texts = {name: each for name, each in texts.items() if not _has_no_marks(columns[name].dtype)}
    if guards_formulas:
        free_texts = {name: guarded(each) for name, each in free_texts.items()}
    # All columns in one query, which Polars spreads over the cores. One long text is quickest to search.
    needs = pl.select(
        ("\0" + pl.lit(each).str.join("\0") + "\0")
        .str.contains(_needing_quotes(marks, "\0", "\0"))
        .alias(str(number))
        for number, each in enumerate(free_texts.values())
    )
    cells = columns | texts | free_texts
    for (name, each), need in zip(free_texts.items(), needs, strict=True):
        if need.item():
            cells[name] = _quoted(each, marks)
    rows = io.BytesIO()
    frames.frame_of(_with_empty_records_marked(cells)).write_csv(
        rows, include_header=False, separator=separator, quote_style="never"
    )
    return header.encode(), rows.getvalue()


def _with_empty_records_marked(cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """A record with no values gets `""` in its first cell, since a blank row would be skipped when read."""
    name, first = next(iter(cells.items()))
    is_empty = pl.repeat(True, len(first), eager=True)
    for column in cells.values():
        if column.null_count() == len(column):
            continue
        is_empty = is_empty & (column.fill_null("") == "" if column.dtype == pl.String else column.is_null())
        if not is_empty.any():
            return cells
    return cells | {name: first.cast(pl.String).set(is_empty, '""')}


def _has_no_marks(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time, frames.MOMENT)


def _needing_quotes(separators: str, start: str = "^", end: str = "$") -> str:
    """Polars would leave Ctrl-Z, and spaces at a cell's ends, unquoted; a reader would trim them."""
    return f'["\r\n\x1a{separators}]|{start}[ \t\ufeff]|[ \t]{end}'


def _quoted(texts: pl.Series, separators: str) -> pl.Series:
    needs = texts.str.contains(_needing_quotes(separators)).fill_null(False)
    if not needs.any():
        return texts
    inside = texts.set(~needs, None).str.replace_all('"', '""', literal=True)
    return ('"' + inside + '"').zip_with(needs, texts)
