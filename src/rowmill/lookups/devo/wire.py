"""A whole lookup's rows as Devo's syslog events."""

import socket
from collections.abc import Iterator

import polars as pl
from msgspec import Struct

from rowmill.lookups.devo.events import DATA, NUMBER, event_head
from rowmill.lookups.sink import Contents
from rowmill.model import frames
from rowmill.model.reject import Fault

ROWS_A_WRITE = 20_000

_AS_DEVO_READS = {
    "float": r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$",
    "bool": "^(?i:true|false)$",
    "int": "^-?[0-9]+$",
}
_CELL = pl.col("")


class Style(Struct, frozen=True):
    escape_quotes: bool = True
    escape_newline: bool = False
    as_sdk: bool = False
    """Values are stripped, and keep the file's spelling wherever Devo can read it."""
    historic_tag: str | None = None

    def unfit(self, given: dict[str, pl.Series]) -> dict[int, Fault]:
        """The values that would break their rows."""
        option = "escape_newline" if self.as_sdk else "escape-newline=true in the URL"
        rules = [] if self.escape_newline else [("[\r\n]", f"has a line end, which needs {option}")]
        rules += [] if self.escape_quotes else [('"', "has a quote, which needs escape_quotes")]
        faults: dict[int, Fault] = {}
        for name, column in given.items():
            texts = frames.as_text(column)
            for pattern, reason in rules:
                marked = (texts.str.strip_chars() if self.as_sdk else texts).str.contains(pattern)
                faults |= dict.fromkeys(marked.arg_true(), Fault(reason, name))
        return faults


def row_events(contents: Contents, name: str, upload: str, style: Style) -> Iterator[bytes]:
    host, shape = socket.gethostname(), contents.shape
    heads = [
        f"{event_head(f'{DATA}.{name}{suffix}', hostname=host)}{upload}_{name}|" for suffix in ("", ".DELETE")
    ]
    for start in range(0, len(contents.deletes), ROWS_A_WRITE):
        part = slice(start, start + ROWS_A_WRITE)
        texts = {each: _texts(contents, each, part, style) for each in shape.types}
        row = pl.concat_str([pl.lit(_encoded(texts[each])) for each in shape.key_first], separator=",")
        pieces = [pl.when(contents.deletes[part]).then(pl.lit(heads[1])).otherwise(pl.lit(heads[0])), row]
        if style.historic_tag:
            plain = [pl.lit(_encoded(each, only_where_needed=True)) for each in texts.values()]
            pieces += [
                pl.lit(f"\n{event_head(style.historic_tag, hostname=host)}"),
                pl.concat_str(plain, separator=","),
            ]
        yield pl.select(pl.concat_str([*pieces, pl.lit("\n")]).str.join().cast(pl.Binary)).item()


def _texts(contents: Contents, name: str, part: slice, style: Style) -> pl.Series:
    texts, kind = frames.as_text(contents.values[name][part]), contents.shape.types[name]
    if style.as_sdk:
        given = contents.given[name][part].str.strip_chars()
        readable = _AS_DEVO_READS.get(kind.rstrip("48"))
        texts = (
            given
            if readable is None
            else given.zip_with(given.str.contains(readable).fill_null(False), texts)
        )
    if style.escape_newline:
        texts = texts.str.replace_all("\r\n|\r|\n", "\\n")
    return texts.fill_null("")


def _encoded(texts: pl.Series, only_where_needed: bool = False) -> pl.Series:
    inside = (
        _CELL.str.replace_all('"', '""', literal=True)
        if texts.str.contains('"', literal=True).any()
        else _CELL
    )
    bare = ~_CELL.str.contains('[",]') if only_where_needed else _CELL.str.contains(f"^{NUMBER}$")
    return (
        texts.to_frame("")
        .select(pl.when(bare).then(_CELL).otherwise(pl.concat_str(pl.lit('"'), inside, pl.lit('"'))))
        .to_series()
    )
