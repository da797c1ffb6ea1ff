"""The options of a database sink. They stand apart, so that `--help` need not import Polars."""

from typing import Annotated, Literal

from msgspec import Meta

from rowmill.config.options import Options
from rowmill.connectors.drift_options import NewColumns


class TablesOptions(Options, frozen=True):
    allow_shrink: Annotated[bool, Meta(description="Let an empty input replace tables that have rows.")] = (
        False
    )


class SqlOptions(Options, frozen=True):
    table: Annotated[str, Meta(min_length=1, description="The table; in PostgreSQL, also SCHEMA.NAME.")]
    mode: Annotated[Literal["append", "upsert", "replace"], Meta(description="Default: append.")] = "append"
    key: Annotated[
        str | tuple[str, ...], Meta(description="The columns by which an upsert finds a row, as id or a,b.")
    ] = ()
    new_columns: NewColumns = None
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

    @property
    def key_names(self) -> list[str]:
        names = self.key.split(",") if isinstance(self.key, str) else self.key
        return list(dict.fromkeys(name.strip() for name in names))

    def __post_init__(self) -> None:
        if "" in self.key_names:
            raise ValueError("needs the names of columns for key, as in key=id or key=a,b")
        if self.reload and self.skip_loaded:
            raise ValueError("takes --reload or --skip-loaded, not both")
