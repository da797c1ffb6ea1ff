"""A Delta table as a sink."""

from typing import Any

from msgspec import structs

from rowmill.connectors.sql.delta.options import DeltaOptions, refuse_table
from rowmill.connectors.sql.delta.target import DeltaTarget
from rowmill.connectors.sql.sink import SqlSink
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.support.location import Location


class DeltaSink(SqlSink):
    Options = DeltaOptions

    def __init__(self, location: Location, **given: Any) -> None:
        if given.pop("tables", "one") != "one":
            raise UsageError("a Delta table cannot take a source of several tables: load each in its own run")
        refuse_table(given | location.query)
        super().__init__(location, **given)

    def open(self, context: Context) -> None:
        super().open(context)
        assert self._only and isinstance(self._only.target, DeltaTarget)
        self.spec = structs.replace(self.spec, json_columns=self._only.target.json_columns)
