"""Fields of the type `any`. Their rules are checked on their text, and their values pass unchanged."""

from collections.abc import Mapping

import polars as pl

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.schema import Schema
from rowmill.schema.casts import Cells


def restore(batch: Batch, schema: Schema, cells: Mapping[str, Cells]) -> None:
    """Gives each such field of a checked batch the values that its `cells` were made of."""
    names = [field.name for field in schema.fields if field.type == "any"]
    if not names:
        return
    batch.fixed = False  # another batch may have other types
    typed = {name: given for name in names if name in cells and (given := cells[name].given) is not None}
    for name, given in typed.items():
        if isinstance(given, pl.Series) and batch.frame is not None:
            present = frames.columns_of(batch.frame)
            present[name] = given.zip_with(present[name].is_not_null(), given.clear(len(given)))
            batch.replace(frames.frame_of(present))
        else:
            records = batch.dicts()
            originals = frames.to_values(given) if isinstance(given, pl.Series) else given
            for record, value in zip(records, originals, strict=True):
                if record[name] is not None:
                    record[name] = value
            batch.replace(records, batch.columns)
