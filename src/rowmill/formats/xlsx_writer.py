"""Writing xlsx. Text stays text, and so does any value that a spreadsheet would change."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite
from typing import Any, BinaryIO

import polars as pl
import xlsxwriter

from rowmill.formats.base import Writer
from rowmill.model import frames, spelling, values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.schema.numbers import FLOAT_DIGITS
from rowmill.support import temp_files

MAX_ROWS, MAX_COLUMNS, MAX_TEXT_LENGTH = 1_048_576, 16_384, 32_767
_FIRST_DAY = date(1900, 3, 1)  # before it, spreadsheets count a leap day that never was
_FORMATS = {date: "yyyy-mm-dd", time: "hh:mm:ss", datetime: "yyyy-mm-dd hh:mm:ss"}
_BLANK = Fault("has no values, so in a sheet it would be a blank row and not a record")


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _spec: str) -> str:
        return repr(float(self))


class XlsxWriter(Writer):
    shape = "typed"
    refuses = True

    def __init__(self, *, date_1904: bool = False) -> None:
        """With `date_1904`, the workbook counts its days from 1904."""
        self._date_1904 = date_1904

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return _fitting

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._folder = tempfile.TemporaryDirectory(prefix="rowmill-")
        temp_files.announce(self._folder.name)
        options = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(out, options | {"date_1904": self._date_1904})
        self._sheet = self._book.add_worksheet()
        self._formats = {kind: self._book.add_format({"num_format": text}) for kind, text in _FORMATS.items()}
        self._row = 0

    def write(self, payload: pl.DataFrame) -> None:
        if self._row == 0:
            if payload.width and not "".join(payload.columns).strip():
                raise RowmillError("no column has a name, so the sheet would have no header: rename one")
            for column, (name, dtype) in enumerate(payload.schema.items()):
                self._sheet.set_column(
                    column, column, min(max(len(name) + 2, 20 if dtype.is_temporal() else 12), 50)
                )
            self._sheet.freeze_panes(1, 0)
            self.write_row(payload.columns)
        columns = frames.columns_of(payload).values()
        cells = [(frames.as_text(each) if each.dtype == frames.JSON else each) for each in columns]
        for row in zip(*map(frames.to_values, cells), strict=True):
            self.write_row(row)

    def write_row(self, cells: Iterable[Any]) -> None:
        for column, value in enumerate(cells):
            if self._row >= MAX_ROWS or column >= MAX_COLUMNS:
                raise RowmillError.public(
                    f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns: write CSV or Parquet"
                )
            if value is not None and value != "":
                self._write_cell(column, value)
        self._row += 1

    def _write_cell(self, column: int, value: Any) -> None:
        kind = type(value)
        if kind is bool:
            self._sheet.write_boolean(self._row, column, value)
        elif isinstance(value, int | float | Decimal) and _is_safe_number(value):
            self._sheet.write_number(self._row, column, value if kind is int else _AllDigits(value))
        elif kind in _FORMATS and _is_safe_time(value):
            self._sheet.write_datetime(self._row, column, value, self._formats[kind])
        else:
            self._sheet.write_string(self._row, column, values.text_of(value))

    def finish(self) -> None:
        try:
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        self._folder.cleanup()

    def abort(self) -> None:
        with suppress(OSError):
            self._sheet._opt_close()
        self._folder.cleanup()


def _is_safe_number(value: float | Decimal) -> bool:
    if isinstance(value, float):
        return isfinite(value)
    return len(str(abs(value)).replace(".", "").lstrip("0")) <= FLOAT_DIGITS


def _is_safe_time(value: Any) -> bool:
    if getattr(value, "tzinfo", None) or getattr(value, "microsecond", 0) % 1000:
        return False
    return type(value) is time or value.toordinal() >= _FIRST_DAY.toordinal()


def _fitting(batch: Batch) -> pl.DataFrame:
    if batch.spells_nan:
        cells = frames.columns_of(batch.frame)
        cells |= {
            name: spelling.as_text(each) for name, each in cells.items() if each.dtype in (pl.List, pl.Binary)
        }
        batch.replace(frames.frame_of(cells))
    faults: dict[int, Fault] = {}
    for name, column in frames.columns_of(batch.frame).items():
        if column.dtype == pl.String or column.dtype.is_nested() or column.dtype == pl.Binary:
            too_long = (frames.as_text(column).str.len_chars() > MAX_TEXT_LENGTH).arg_true()
            faults |= dict.fromkeys(
                too_long, Fault(f"longer than the {MAX_TEXT_LENGTH:,} characters of a cell", name)
            )
    batch.reject(faults | dict.fromkeys(_blank_rows(batch), _BLANK))
    return batch.frame


def _blank_rows(batch: Batch) -> Iterable[int]:
    """The indexes of the records that have nothing but nulls and white space."""
    is_blank = pl.repeat(True, len(batch), eager=True)
    for column in frames.columns_of(batch.frame).values():
        is_blank &= frames.as_text(column).fill_null("").str.contains(r"^[\s\x1c-\x1f]*$")
        if not is_blank.any():
            break
    return is_blank.arg_true()
