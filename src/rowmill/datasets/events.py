"""The population's money-in-motion events. A load adds those that are new at the end, and moves none."""

import io
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs

from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.datasets.loading import Columns, LoadSink, first_present, spelt_as, trimmed, without_empties
from rowmill.matching.index_file import StoredReference
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema.caster import Caster, Note
from rowmill.schema.casts import Cells
from rowmill.support.files import AtomicFile

PERSON, TYPE, DATE = "person_id", "event_type", "event_date"
_SPELLINGS = {PERSON: ("person_id", "match_id"), TYPE: ("type", TYPE, "event"), DATE: ("date", DATE)}


def read(path: Path, most: int | None = None) -> pl.DataFrame:
    if not path.exists():
        return pl.DataFrame(schema=dict.fromkeys(_SPELLINGS, pl.String))
    return pl.scan_parquet(path, glob=False).slice(0, most).collect()


class EventSink(LoadSink):
    name = "the events"
    spec = structs.replace(LoadSink.spec, expected_names=("person_id", "type", "date"))

    def __init__(self, store: Store, date_format: str | None = None) -> None:
        super().__init__(store, locations.events_path(store))
        if date_format and "%" not in date_format:
            raise UsageError(f"--date-format takes a pattern such as %d/%m/%Y; not {date_format}")
        self._format = date_format or "default"
        self._caster = Caster()

    def checked(self, batch: Batch, columns: Columns) -> Columns:
        if not columns:
            return columns
        names, event = list(columns), {}
        faults: dict[int, Fault] = {}
        for name, spellings in _SPELLINGS.items():
            if not (found := first_present(spellings, columns)):
                raise RowmillError(
                    f"{batch.origin.source} has no column {spellings[0]}. It has {', '.join(names[:20])}"
                )
            event[name] = trimmed(columns.pop(found))
            faults |= dict.fromkeys(event[name].is_null().arg_true(), Fault("is empty", found))
        event[DATE], unread = self._dates(event[DATE], batch.warn)
        batch.reject(unread | faults)
        for name, column in columns.items():
            name = name if name.startswith("event_") else f"event_{name}"
            while name in event:
                name += "_"
            event[name] = column
        return event

    def _dates(self, texts: pl.Series, note: Note) -> tuple[pl.Series, dict[int, Fault]]:
        """In ISO 8601, so that another spelling is the same event. A time of day is kept."""
        moments, faults = self._caster.cast(Field("date", "datetime", self._format), Cells(texts), note)
        for row, fault in faults.items():
            reason = fault.reason.replace("set format", "pass --date-format").replace(" and time", "")
            faults[row] = Fault(reason, fault.field, fault.detail)
        return frames.as_text(moments).str.strip_suffix("T00:00:00"), faults

    def apply(self, given: pl.DataFrame, path: Path) -> None:
        before = read(self._path)
        every = pl.concat([before, spelt_as(before.columns, without_empties(given))], how="diagonal")
        after = every.unique(keep="first", maintain_order=True)
        added = after.height - before.height
        self.outcome = f"{after.height:,} events: {added:,} added, {given.height - added:,} known already"
        if added:
            self._note_strangers(after[PERSON].tail(added))
            after.write_parquet(content := io.BytesIO())
            whole = AtomicFile(str(path), overwrite=True, private=True)
            with os_errors("write the events"):
                whole.file.write(content.getbuffer())
            whole.commit()

    def _note_strangers(self, ids: pl.Series) -> None:
        if (people := locations.people_path(self._store)).exists():
            stored = StoredReference(str(people))
            ids = ids.filter(~ids.is_in(stored.ids(np.arange(stored.size)).implode()))
        self._context.warn(
            "kept until the person is in the population", ids.unique(maintain_order=True).head(100)
        )
