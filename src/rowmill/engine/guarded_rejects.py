"""The raw rows of CSV rejects, made safe to open in a spreadsheet."""

import polars as pl

from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.formula_guard import guarded

_AS_A_SPREADSHEET = ReadOptions(keep_padding=True)


def guarded_rows(rows: list[bytes], separator: str) -> list[bytes]:
    """Return rows of CSV in which no cell is a formula. A row without one or a stray quote is as it was.

    The others have each cell quoted. A stray quote becomes text, as it would swallow the rows below it.
    """
    dialect, mark = CsvDialect(separator, _AS_A_SPREADSHEET), separator.encode()
    parsed = [dialect.parse(row, 0, len(row)) for row in rows]
    are_whole = [
        each.cells is not None and each.end == len(row) for each, row in zip(parsed, rows, strict=True)
    ]
    table = [
        each.cells if is_whole and each.cells else row.split(mark)
        for each, row, is_whole in zip(parsed, rows, are_whole, strict=True)
    ]
    texts = pl.Series([cell.decode(errors="replace") for cells in table for cell in cells], dtype=pl.String)
    are_formulas = iter((guarded(texts) != texts).to_list())
    safe_rows = []
    for row, cells, is_whole in zip(rows, table, are_whole, strict=True):
        safe = [b"'" + cell if next(are_formulas) else cell for cell in cells]
        quoted = (b'"%b"' % cell.replace(b'"', b'""') for cell in safe)
        safe_rows.append(row if is_whole and safe == cells else mark.join(quoted))
    return safe_rows
