"""The options of a database source. They stand apart, so that `--help` need not import Polars."""

import csv
import re
from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options

LAG = r"^([0-9]+(?:\.[0-9]+)?) ?([smhd]?)$"


class SourceOptions(Options, frozen=True):
    table: Annotated[
        str | list[str],
        Meta(description="A table or view, as NAME or SCHEMA.NAME; a list of them; * or SCHEMA.*."),
    ] = ""
    query: Annotated[str, Meta(description="One SELECT statement, in place of a table.")] = ""
    cursor: Annotated[str, Meta(description="Read only rows that are new by this column.")] = ""
    lag: Annotated[
        str | int | float,
        Meta(description="Read again this far behind the cursor, as 30s, 15m, 2h, 1d or 100."),
    ] = ""
    cursor_id: Annotated[str, Meta(description="What names the database and query in the cursor's key.")] = ""
    poll_seconds: Annotated[float, Meta(gt=0, description="With --follow, the pause between polls.")] = 1.0

    def __post_init__(self) -> None:
        if not self.cursor and (self.lag or self.cursor_id or self.poll_seconds != 1.0):
            raise ValueError("takes lag, cursor-id and poll-seconds only with cursor=COLUMN")
        if self.lag and not re.match(LAG, str(self.lag)):
            raise ValueError("takes a lag such as 30s, 15m, 2h or 1d for times, or 100 for numbers")
        if any(self.tables) == bool(self.query):
            raise ValueError("takes either ?table=NAME or ?query=SELECT... in its URL")

    @property
    def tables(self) -> list[str]:
        """The names and patterns in `table`. Its text is a line of CSV if it has a comma."""
        if isinstance(self.table, list):
            return self.table
        if "," not in self.table:
            return [self.table]
        return [
            name.strip()
            for name in next(csv.reader([" ".join(self.table.splitlines())], skipinitialspace=True))
        ]

    @property
    def has_many(self) -> bool:
        """Whether `table` is a list or a pattern, however many tables that turns out to be."""
        return isinstance(self.table, list) or len(self.tables) > 1 or is_pattern(self.table)


def is_pattern(table: str) -> bool:
    return table == "*" or table.endswith(".*")
