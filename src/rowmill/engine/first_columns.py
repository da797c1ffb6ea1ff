"""A table that is streamed over several commits keeps the columns of its header."""

import polars as pl

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.reject import Fault

_NO_COLUMN = "is not in the header that has been written: give the output a schema that has it"


class FirstColumns:
    """Fits the columns that each commit infers to those of the first commit."""

    def __init__(self) -> None:
        self._names: list[str] = []

    def fit(self, batch: Batch) -> None:
        """Give a batch the first columns, and reject each record that has a value in another column."""
        present = frames.columns_of(batch.frame)
        self._names = self._names or list(present)
        if list(present) == self._names:
            return
        empty = pl.Series(dtype=pl.String).clear(len(batch))
        batch.replace(frames.frame_of({name: present.pop(name, empty) for name in self._names}))
        faults: dict[int, Fault] = {}
        for name, column in present.items():
            faults = dict.fromkeys(column.is_not_null().arg_true(), Fault(_NO_COLUMN, name)) | faults
        batch.reject(faults)
