"""Inferring a schema: a pipeline whose last step looks at every cell."""

import os
from typing import Any

import msgspec

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import Inputs, Pipeline
from rowmill.engine.two_pass import check_width
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.report import Report
from rowmill.model.schema import Schema
from rowmill.schema.casts import Cells
from rowmill.schema.infer import TableGuess


class Inference(Step):
    """A step that infers a schema from every record. Run its `pipeline`, and then call `schema`."""

    label = "infer"
    spec = KEEPS_STATE

    def __init__(self, inputs: Inputs, **settings: Any) -> None:
        self.pipeline = Pipeline(inputs, DiscardSink(), steps=[self], **{"rejects": os.devnull, **settings})
        self._guess = TableGuess()

    def process(self, batch: Batch) -> Batch:
        check_width(self._guess.width_with(batch.names()), self.pipeline.settings.max_columns)
        every = {name: Cells.of_column(each.values, each.is_text) for name, each in batch.fields().items()}
        self._guess.see(every, batch.origin.layout)
        return batch

    def summarise(self, stats: object, report: Report) -> None:
        if not self._guess.fields():
            raise RowmillError("the input has no fields to infer a schema from")

    def schema(self) -> Schema:
        return Schema(tuple(self._guess.fields()))


def infer_schema(inputs: Inputs, **reading: Any) -> dict[str, Any]:
    """Return a Table Schema that every readable record of `inputs` passes."""
    inference = Inference(inputs, **reading)
    inference.pipeline.run()
    schema: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(inference.schema()))
    return schema
