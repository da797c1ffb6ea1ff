"""The options of a database source. They stand apart, so that `--help` need not import Polars."""

import re
from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options

LAG = r"^([0-9]+(?:\.[0-9]+)?) ?([smhd]?)$"


class SourceOptions(Options, frozen=True):
    table: Annotated[str, Meta(description="The table or view; in PostgreSQL, also SCHEMA.NAME.")] = ""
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
        if bool(self.table) == bool(self.query):
            raise ValueError("takes either ?table=NAME or ?query=SELECT... in its URL")
