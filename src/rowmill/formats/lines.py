"""Text with a record on each line: the line itself, a pattern's named groups, or a web server's log entry."""

import polars as pl

from rowmill.formats import access_log
from rowmill.formats.base import ReadOptions
from rowmill.formats.line_patterns import PatternParser
from rowmill.formats.text import LineParser, Parsed, TextReader, Top, rows_of
from rowmill.model.protocols import Context


class LinesReader(TextReader):
    def __init__(self, options: ReadOptions, context: Context) -> None:
        super().__init__(options, context)
        self._parser = parser_for(options.pattern)

    def find_top(self, name: str, lines: list[str]) -> Top:
        above = lines[: self.header_end]
        return Top(self._parser, len(above), titles=rows_of(above))


class _WholeLine(LineParser):
    format = "lines"
    skips_blank_lines = False

    def parse(self, lines: pl.Series) -> Parsed:
        return {"line": lines}, {}


def parser_for(pattern: str | None) -> LineParser:
    if pattern is None:
        return _WholeLine()
    return access_log.AccessLogParser(pattern) if pattern in access_log.NAMES else PatternParser(pattern)
