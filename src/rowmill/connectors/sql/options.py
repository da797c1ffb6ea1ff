"""The options of a database sink. They stand apart, so that `--help` need not import Polars."""

from typing import Annotated, Literal

from msgspec import Meta

from rowmill.core.options import Options


class SqlOptions(Options, frozen=True):
    table: Annotated[str, Meta(min_length=1, description="The table; in PostgreSQL, also SCHEMA.NAME.")]
    mode: Annotated[Literal["append", "upsert", "replace"], Meta(description="Default: append.")] = "append"
    reload: Annotated[bool, Meta(description="Append an input even if the table has had it.")] = False
    allow_shrink: Annotated[bool, Meta(description="Let replace remove more than half of the rows.")] = False
