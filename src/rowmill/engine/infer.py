"""Inferring a schema: a pipeline whose last step looks at every cell."""

import os
from typing import Any

import msgspec

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import Inputs, Pipeline
from rowmill.engine.two_pass import check_width
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.names import match_names
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.report import Report
from rowmill.model.schema import Schema
from rowmill.schema.casts import Cells
from rowmill.schema.infer import ColumnGuess


class Inference(Step):
    label = "infer"
    spec = KEEPS_STATE

    def __init__(self, inputs: Inputs, **settings: Any) -> None:
        self.pipeline = Pipeline(inputs, DiscardSink(), steps=[self], **{"rejects": os.devnull, **settings})
        self._columns: dict[str, ColumnGuess] = {}

    def process(self, batch: Batch) -> Batch:
        check_width(len(batch.names()), self.pipeline.settings.max_columns)
        every = {name: Cells.of_column(each.values, each.is_text) for name, each in batch.fields().items()}
        known = {spelling: name for name, spelling in match_names(list(self._columns), every).items()}
        check_width(len(self._columns) + len(every) - len(known), self.pipeline.settings.max_columns)
        strings_are_meant = batch.origin.layout.format not in ("csv", "xlsx")
        for spelling, cells in every.items():
            if (name := known.get(spelling, spelling)) not in self._columns:
                self._columns[name] = ColumnGuess(name, batch.origin.layout.separator == ";")
            self._columns[name].see(cells, strings_are_meant)
        return batch

    def summarise(self, stats: object, report: Report) -> None:
        if not self._columns:
            raise RowmillError("the input has no fields to infer a schema from")

    def schema(self) -> Schema:
        return Schema(tuple(column.field() for column in self._columns.values()))


def infer_schema(inputs: Inputs, **reading: Any) -> dict[str, Any]:
    """A Table Schema that every readable record of `inputs` passes."""
    inference = Inference(inputs, **reading)
    inference.pipeline.run()
    schema: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(inference.schema()))
    return schema
