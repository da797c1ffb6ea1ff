"""The options of a database source. They stand apart, so that `--help` need not import Polars."""

from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options


class SourceOptions(Options, frozen=True):
    table: Annotated[str, Meta(description="The table or view; in PostgreSQL, also SCHEMA.NAME.")] = ""
    query: Annotated[str, Meta(description="One SELECT statement, in place of a table.")] = ""

    def __post_init__(self) -> None:
        if bool(self.table) == bool(self.query):
            raise ValueError("takes either ?table=NAME or ?query=SELECT... in its URL")
