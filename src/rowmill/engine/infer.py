"""Inferring a schema: a pipeline whose last step looks at every cell."""

import os
from typing import Any

from msgspec import structs

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import Inputs, Pipeline
from rowmill.engine.two_pass import check_width
from rowmill.model import datatypes as dt
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.report import Report
from rowmill.model.schema import Field, Schema
from rowmill.model.widening import Form, form_in, wider
from rowmill.schema.casts import Cells
from rowmill.schema.infer import TableGuess
from rowmill.schema.infer_children import declarable_type, with_children
from rowmill.schema.table_schema import describe_schema


class Inference(Step):
    """A step that infers a schema from every record. Run its `pipeline`, and then call `schema`."""

    label = "infer"
    spec = KEEPS_STATE

    def __init__(self, inputs: Inputs, **settings: Any) -> None:
        self.pipeline = Pipeline(inputs, DiscardSink(), steps=[self], **{"rejects": os.devnull, **settings})
        self._guess = TableGuess()
        self._types: dict[str, dt.DataType] = {}
        self._forms: dict[str, Form] = {}
        """The form of each field of XML."""
        self._with_empty_strings: set[str] = set()

    def process(self, batch: Batch) -> Batch:
        check_width(self._guess.width_with(batch.names()), self.pipeline.settings.max_columns)
        columns, layout = batch.fields(), batch.origin.layout
        cells = {name: Cells.of_column(each.values, each.is_text) for name, each in columns.items()}
        self._guess.see(cells, layout)
        for spelling, name in self._guess.names_of(columns).items():
            self._types[name] = dt.unify(self._types.get(name, dt.Null()), declarable_type(columns[spelling]))
            if layout.needs_widening:
                self._forms[name] = wider(self._forms.get(name, dt.Null()), form_in(columns[spelling]))
            if not layout.is_untyped and _has_empty_text(cells[spelling]):
                self._with_empty_strings.add(name)
        return batch

    def summarise(self, stats: object, report: Report) -> None:
        if not self._guess.fields():
            raise RowmillError("the input has no fields to infer a schema from")

    def schema(self) -> Schema:
        return Schema(tuple(map(self._completed, self._guess.fields())))

    def _completed(self, field: Field) -> Field:
        if dt.is_nested(form := self._forms.get(field.name, dt.Null())):
            return with_children(Field(field.name, "array" if isinstance(form, dt.List) else "object"), form)
        if field.type in ("string", "any") and field.name in self._with_empty_strings:
            return structs.replace(field, format="default", missing_values=(), keeps_empty=True)
        return with_children(field, self._types[field.name])


def _has_empty_text(cells: Cells) -> bool:
    dtype = cells.given.dtype
    return not (dtype.is_numeric() or dtype.is_temporal()) and (cells.texts == "").any()


def infer_schema(inputs: Inputs, **reading: Any) -> dict[str, Any]:
    """Return a Table Schema that every readable record of `inputs` passes."""
    inference = Inference(inputs, **reading)
    inference.pipeline.run()
    return describe_schema(inference.schema())
