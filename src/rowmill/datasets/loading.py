"""What loads of people and of events share: each takes its turn, and replaces one file at its commit."""

import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from rowmill.core import frames
from rowmill.core.batch import Batch
from rowmill.core.errors import os_errors
from rowmill.core.files import sync_folder
from rowmill.core.names import match_names
from rowmill.core.protocols import Context, Parcel, Receipt, Sink
from rowmill.database.store import Store
from rowmill.matching.texts import texts_of

Columns = dict[str, pl.Series]


class LoadSink(Sink[Columns]):
    """Every cell is kept as text, and an empty one as null."""

    tabular = atomic = refuses = True
    gains_from_workers = False
    outcome = ""
    """What the load has changed, once it is sealed."""

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._next = path.with_suffix(".loading") / path.name
        self._held = ExitStack()
        self._frames: list[pl.DataFrame] = []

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

    def write(self, parcel: Parcel[Columns]) -> Receipt:
        self._frames.append(frames.frame_of(parcel.payload))
        return Receipt.for_all(parcel)

    def seal(self) -> None:
        self.apply(pl.concat(self._frames, how="diagonal") if self._frames else pl.DataFrame(), self._next)

    def commit(self) -> None:
        with self._held, os_errors(f"write {self._path}"):
            if self._next.exists():
                self._next.replace(self._path)
                sync_folder(str(self._path))

    def abort(self) -> Receipt:
        self._held.close()
        return Receipt()

    def _encode(self, batch: Batch) -> Columns:
        columns: Columns = {}
        for name, column in frames.columns_of(frames.of_batch(batch)).items():
            is_nested = column.dtype.is_nested() and column.dtype != frames.MOMENT
            columns |= (
                texts_of(frames.frame_of({name: column})) if is_nested else {name: frames.as_text(column)}
            )
        rows = pl.Series(batch.rows, dtype=pl.UInt32)
        columns = self.checked(batch, {name: each.replace("", None) for name, each in columns.items()})
        kept = rows.is_in(pl.Series(batch.rows, dtype=pl.UInt32).implode())
        return {name: each.filter(kept) for name, each in columns.items()}


def first_present(spellings: Sequence[str], names: Iterable[str]) -> str | None:
    return next(iter(match_names(spellings, names).values()), None)


def trimmed(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().replace("", None)


def spelt_as(known: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
    """`Net Worth` in today's file is yesterday's `net_worth`."""
    return frame.rename({spelling: name for name, spelling in match_names(known, frame.columns).items()})
