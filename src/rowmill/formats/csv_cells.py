"""The cells of many CSV records at once, where Polars' reader would misread them.

Such records have padding, a quote inside a bare cell, escapes, or the wrong number of cells.
"""

import polars as pl

from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.csv_lines import CR, LAST, ROW, TEXT, in_regex


def split_cells(records: pl.DataFrame, dialect: CsvDialect) -> pl.DataFrame:
    """Return the records that are well formed, with `cells` in place of `text`. The cells are as written."""
    separator, sep = dialect.separator, in_regex(dialect.separator)
    simple, cell = _cell_pattern(dialect, banned=sep), _cell_pattern(dialect, banned="")
    records = records.with_columns(TEXT.str.strip_suffix(CR))
    is_simple = records["text"].str.contains(f"^{simple}(?:{sep}{simple})*$")
    found = records.filter(is_simple).select(ROW, LAST, cells=TEXT.str.split(separator))
    if is_simple.all():
        return found
    others = records.filter(~is_simple).filter(TEXT.str.contains(f"^{cell}(?:{sep}{cell})*$"))
    cells = (TEXT + separator).str.extract_all(f"{cell}{sep}")
    cells = cells.list.eval(pl.element().str.strip_suffix(separator))
    return pl.concat([found, others.select(ROW, LAST, cells=cells)])


def cell_texts(cells: pl.Series, dialect: CsvDialect) -> pl.Series:
    """Return what a column of cells stands for, as `CsvDialect.parse` would."""
    quote, escapes = dialect.quote, dialect.escapes()
    cells = cells.str.strip_chars(dialect.padding) if dialect.padding else cells
    if not quote + dialect.escape:
        return cells
    places = cells.str.contains_any(list(quote + dialect.escape)).arg_true()
    marked = cells.gather(places)
    is_quoted = marked.str.starts_with(quote) & bool(quote)
    inside = marked.filter(is_quoted).str.strip_prefix(quote).str.strip_suffix(quote)
    if len(inside):
        inside = inside.str.replace_many({quote * 2: quote, CR: "\r"} | escapes, leftmost=True)
        cells = cells.scatter(places.filter(is_quoted), inside)
    if escapes and len(bare := marked.filter(~is_quoted)):
        bare = bare.str.replace_many(escapes, leftmost=True).set(bare == f"{dialect.escape}N", None)
        cells = cells.scatter(places.filter(~is_quoted), bare)
    return cells


def _cell_pattern(dialect: CsvDialect, banned: str) -> str:
    """Return the regex of a cell that has none of the characters `banned`."""
    sep, pad, quote, escape = map(
        in_regex, (dialect.separator, dialect.padding, dialect.quote, dialect.escape)
    )
    never = rf"\x00{CR}{banned}"
    padding = f"[{pad}]*" if pad else ""
    escaped = rf"|{escape}[^{never}{pad}\n]" if escape else ""
    ends_text = rf"{never}{sep}{escape}\n"
    bare = f"(?:(?:[^{ends_text}{pad}{quote}]{escaped})(?:[^{ends_text}]{escaped})*)?"
    if not quote:
        return padding + bare
    quoted = rf"{quote}(?:[^{never}{quote}{escape}]|{quote}{quote}|{CR}\n{escaped})*{quote}"
    return f"{padding}(?:{quoted}{padding}|{bare})"
