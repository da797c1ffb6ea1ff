"""CSV for people who will open it in a spreadsheet."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rowmill.connectors.files.file_sink import FileSink
from rowmill.datasets.formulas import guarded
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.support.location import Location


class DownloadSink(FileSink):
    """A cell or header that would be taken for a formula gets an apostrophe before it."""

    def __init__(self, path: Path) -> None:
        super().__init__(Location(path), format="csv")

    def encoder(self) -> Callable[[Batch], Any]:
        return partial(_encode, super().encoder())


def out_of_the_way(names: Iterable[str], added: Collection[str]) -> dict[str, str]:
    """New names for the contact's own columns that a download also adds."""
    taken, renamed = {*(names := list(names)), *added}, {}
    for name in filter(added.__contains__, names):
        new = name
        while new in taken:
            new = f"input_{new}"
        taken.add(new)
        renamed[name] = new
    return renamed


def _encode(as_csv: Callable[[Batch], Any], batch: Batch) -> Any:
    columns = frames.columns_of(batch.frame)
    names = guarded(pl.Series(list(columns), dtype=pl.String))
    safe: dict[str, pl.Series] = {}
    for name, column in zip(names, columns.values(), strict=True):
        while name in safe:
            name = f"'{name}"
        safe[name] = column if column.dtype.is_numeric() else guarded(frames.as_text(column))
    batch.replace(frames.frame_of(safe))
    return as_csv(batch)
