"""A Delta table as a source."""

from typing import Any

from rowmill.connectors.sql.delta.options import DeltaSourceOptions, refuse_table
from rowmill.connectors.sql.delta.reader import DeltaReader
from rowmill.connectors.sql.source import SqlSource
from rowmill.support.location import Location


class DeltaSource(SqlSource):
    Options = DeltaSourceOptions

    def __init__(self, location: Location, **given: Any) -> None:
        refuse_table(given | location.query)
        super().__init__(location, **given)
        assert isinstance(self._reader, DeltaReader) and isinstance(self._options, DeltaSourceOptions)
        self.name = self._reader.name
        self._reader.version = self._options.version
