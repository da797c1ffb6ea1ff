"""Adds a field that says where each record came from."""

import polars as pl

from rowmill.config.document import Setting
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.names import match_names
from rowmill.model.protocols import Step
from rowmill.model.reject import Fault


class SourceColumn(Step):
    """Adds a field of this name, with each record's source as a reject would name it."""

    Options = str
    label = "source-column"

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name.strip()):
            raise UsageError("--source-column takes the name of the new field", "source_column")
        self._name = name

    @classmethod
    def from_file(cls, setting: Setting) -> "SourceColumn":
        return cls(setting.value)

    def definition(self) -> tuple[object, ...]:
        return "source-column", self._name

    def process(self, batch: Batch) -> Batch:
        if match_names([self._name], batch.names()):
            self._refuse_clash(batch)
        origin = batch.origin
        if origin.sources is None:
            sources = pl.repeat(origin.source, len(batch), dtype=pl.String, eager=True)
        else:
            sources = pl.Series(origin.sources, dtype=pl.String).gather(list(batch.rows))
        if len(batch) or batch.columns:
            batch.put({self._name: sources})
        return batch

    def _refuse_clash(self, batch: Batch) -> None:
        """Fail the run. A queue's message is rejected instead, as each restart would meet it again."""
        indexes = batch.fields([self._name])[self._name].indexes
        clashing = range(len(batch)) if indexes is None else indexes
        if batch.origin.ids and batch.columns is None:
            batch.reject(
                dict.fromkeys(clashing, Fault("already has the field of --source-column", self._name))
            )
            return
        source = batch.origin.source_of(batch.rows[clashing[0]]) if clashing else batch.origin.source
        raise RowmillError.public(
            f"the records of {source} already have a field {self._name}: give --source-column another name"
        )


def source_column(name: str) -> Step:
    """Return the step that adds each record's file, sheet, URL, queue or table: `source_column("file")`."""
    return SourceColumn(name)
