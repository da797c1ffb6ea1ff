"""The options of a Delta table. They stand apart, so that `--help` need not import Polars."""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta

from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.source_options import SourceOptions
from rowmill.model.errors import UsageError

TABLE = "delta"
"""What the load ledger and the cursors call the table, so that they stay valid if its folder moves."""


class DeltaOptions(SqlOptions, frozen=True):
    table: Annotated[str, Meta(description="Not for Delta Lake, where the folder is the table.")] = TABLE
    partition_by: Annotated[str | list[str], Meta(description="A new table's partition columns.")] = []  # noqa: RUF012

    @property
    def partition_names(self) -> list[str]:
        names = self.partition_by.split(",") if isinstance(self.partition_by, str) else self.partition_by
        return [name.strip() for name in names]


class DeltaSourceOptions(SourceOptions, frozen=True):
    version: Annotated[
        Annotated[int, Meta(ge=0)] | None, Meta(description="The version to read. Default: the latest.")
    ] = None


def refuse_table(given: Collection[str]) -> None:
    """Raise for the options by which a database's URL chooses among its tables."""
    for name in ("table", "query"):
        if name in given:
            raise UsageError(f"a Delta URL names one whole table by its folder, and takes no {name}", name)
