"""The options of a database sink. They stand apart, so that `--help` need not import Polars."""

from typing import Annotated, Literal

from msgspec import Meta

from rowmill.config.options import Options


class TablesOptions(Options, frozen=True):
    allow_shrink: Annotated[bool, Meta(description="Let an empty input replace tables that have rows.")] = (
        False
    )


class SqlOptions(Options, frozen=True):
    table: Annotated[str, Meta(min_length=1, description="The table; in PostgreSQL, also SCHEMA.NAME.")]
    mode: Annotated[Literal["append", "upsert", "replace"], Meta(description="Default: append.")] = "append"
    reload: Annotated[bool, Meta(description="Append an input even if the table has had it.")] = False
    skip_loaded: Annotated[
        bool, Meta(description="Skip content that the table has had, under any path, options or steps.")
    ] = False
    allow_shrink: Annotated[
        bool, Meta(description="Let a table lose over half of its rows, or an empty input replace a file.")
    ] = False
    timezone: Annotated[
        str | None, Meta(description="The zone of times and columns that have none, such as Europe/Berlin.")
    ] = None

    def __post_init__(self) -> None:
        if self.reload and self.skip_loaded:
            raise ValueError("takes --reload or --skip-loaded, not both")
