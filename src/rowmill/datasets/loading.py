"""What loads of people and of events share: each takes its turn, and replaces one file at its commit."""

import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from rowmill.database.store import Store
from rowmill.engine.pipeline import Inputs, Pipeline
from rowmill.matching.texts import flattened
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import os_errors
from rowmill.model.names import match_names
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, Step, StepSpec, WriteResult
from rowmill.support.files import sync_folder

Columns = dict[str, pl.Series]


class LoadSink(Sink[Columns]):
    """It is given every cell as text, and null where a record lacks the field."""

    spec = SinkSpec(commit="atomic", shape="table", refuses=True)
    outcome = ""
    """What the load has changed, once it is sealed."""

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._next = path.with_suffix(".loading") / path.name
        self._held = ExitStack()
        self._frames: list[pl.DataFrame] = []

    def pipeline(self, inputs: Inputs, **settings: Any) -> Pipeline:
        return Pipeline(inputs, self, steps=[_AsText(self.spec.expected_names)], **settings)

    @abstractmethod
    def checked(self, batch: Batch, columns: Columns) -> Columns:
        """Rejects, on the batch, what cannot be loaded. The columns that it gives still have those rows."""

    @abstractmethod
    def apply(self, given: pl.DataFrame, path: Path) -> None:
        """Writes the new file, unless nothing changes."""

    def open(self, context: Context) -> None:
        self._context = context
        self._held.enter_context(self._store.locked(self._path.stem))
        shutil.rmtree(self._next.parent, ignore_errors=True)
        with os_errors(f"write in {self._path.parent}"):
            self._next.parent.mkdir(parents=True)
        sync_folder(str(self._path.parent))
        self._held.callback(shutil.rmtree, self._next.parent, ignore_errors=True)

    def encoder(self) -> Callable[[Batch], Columns]:
        return self._encode

    def write(self, encoded: EncodedBatch[Columns]) -> WriteResult:
        self._frames.append(frames.frame_of(encoded.payload))
        return WriteResult.for_all(encoded)

    def prepare_commit(self) -> None:
        self.apply(pl.concat(self._frames, how="diagonal") if self._frames else pl.DataFrame(), self._next)

    def commit(self) -> None:
        with self._held, os_errors(f"write {self._path}"):
            if self._next.exists():
                self._next.replace(self._path)
                sync_folder(str(self._path))

    def abort(self) -> WriteResult:
        self._held.close()
        return WriteResult()

    def _encode(self, batch: Batch) -> Columns:
        rows = pl.Series(batch.rows, dtype=pl.UInt32)
        columns = self.checked(batch, frames.columns_of(batch.frame))
        kept = rows.is_in(pl.Series(batch.rows, dtype=pl.UInt32).implode())
        return {name: each.filter(kept) for name, each in columns.items()}


class _AsText(Step):
    """What a JSON object holds becomes columns such as `name.first`, as it does for a match."""

    def __init__(self, expected_names: Sequence[str]) -> None:
        self.spec = StepSpec(expected_names=expected_names)

    def process(self, batch: Batch) -> Batch:
        texts: Columns = {}
        for name, column in batch.fields().items():
            given, absent = column.spread(len(batch)).values, column.absent(len(batch))
            is_present = pl.repeat(True, len(batch), eager=True) if absent is None else ~absent
            if given.dtype == frames.MOMENT or not given.dtype.is_nested():
                text = frames.as_text(given)
                texts[name] = text.set(text.is_null() & is_present, "")
                continue
            batch.fixed, cells = False, frames.to_values(given)
            # An object says nothing about the keys that it lacks. Any other value replaces the whole.
            is_whole = is_present & pl.Series(
                [not isinstance(cell, dict) for cell in cells], dtype=pl.Boolean
            )
            inner = flattened(
                name, [_with_empties(cell) if isinstance(cell, dict) else cell for cell in cells]
            )
            for path, text in inner.items():
                texts[path] = text.set(text.is_null() & (is_whole | _has_first_item(path, inner)), "")
        if texts:
            batch.replace(frames.frame_of(texts))
        return batch


def _with_empties(value: Any) -> Any:
    """Puts an empty text for each null or empty list in an object, which tells it from an absent key."""
    if isinstance(value, dict):
        return {key: _with_empties(inner) for key, inner in value.items()}
    return "" if value is None or value == [] else value


def _has_first_item(path: str, columns: Columns) -> pl.Series:
    """Tells which records have the list whose later item `path` names, as `2 work.emails` does."""
    number, _, first = path.partition(" ")
    return columns[first if number.isdecimal() and first in columns else path].is_not_null()


def without_empties(frame: pl.DataFrame) -> pl.DataFrame:
    return frames.frame_of({name: each.replace("", None) for name, each in frames.columns_of(frame).items()})


def first_present(spellings: Sequence[str], names: Iterable[str]) -> str | None:
    return next(iter(match_names(spellings, names).values()), None)


def trimmed(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().replace("", None)


def spelt_as(known: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
    """`Net Worth` in today's file is yesterday's `net_worth`."""
    return frame.rename({spelling: name for name, spelling in match_names(known, frame.columns).items()})
