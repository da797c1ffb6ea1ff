"""One dataset-file's delta and trigger file for one night."""

import os
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import repeat
from pathlib import Path
from uuid import UUID

import polars as pl

from rowmill.database.datasets import DatasetFile, NightlyFile
from rowmill.database.population import Chain
from rowmill.database.store import Store
from rowmill.datasets import answers, events, locations
from rowmill.datasets.answers import ADDED, PERSON, ROW, STATUS, halves
from rowmill.datasets.download import DownloadSink, out_of_the_way
from rowmill.datasets.frame_file import FrameSink, FrameSource, packed, read_frames
from rowmill.datasets.scratch_dir import publish, scratch_dir, snapshot
from rowmill.engine.pipeline import load
from rowmill.formats.formula_guard import GUARD_VERSION, guarded_only_by_version_1
from rowmill.model.errors import RowmillError
from rowmill.support.files import AtomicFile

_NOTHING_SENT = pl.DataFrame(schema={ROW: pl.Int64, PERSON: pl.String, "sent": pl.Int64})
"""For a contact and a person, how many events there were in all when the two were last a match."""
_TRIGGERS_A_BATCH = 10_000


def make_night(store: Store, file_id: UUID, day: date) -> dict[str, int]:
    """Gives each kind's number of rows."""
    with scratch_dir(store, file_id) as room:
        with store.reading() as session:
            file, chain = session.get_one(DatasetFile, file_id), session.get_one(Chain, file_id)
        if chain.day and chain.day >= day:
            raise RowmillError(f"it has had the night of {chain.day}")
        people = snapshot(locations.people_path(store), room / "population")
        edition = snapshot(locations.events_path(store), room / "events")
        if people is None:
            raise RowmillError("the population is gone: load it again")

        before = latest = room.with_name(chain.answers)
        made: list[Path] = []
        if people != chain.people:
            made.append(latest := room / f"answers-{day}.frames")
            answers.match(
                file, locations.contacts_path(store, file_id), room / "population", [FrameSink(latest)]
            )
        if people == chain.people and chain.guard_version == GUARD_VERSION:
            delta: Iterable[pl.DataFrame] = [next(read_frames(before)).clear()]
        else:
            pairs = zip(read_frames(before), read_frames(latest), strict=True)
            delta = (_changed(old, new, chain.guard_version) for old, new in pairs)

        if (people, edition) == (chain.people, chain.events) or edition is None:
            no_answers, no_events = next(read_frames(latest)).clear(), events.read(room / "events", 0)
            triggers: Iterable[pl.DataFrame] = _unsent(no_answers, _NOTHING_SENT, no_events)
        else:
            sent = read_frames(room.with_name(chain.sent)) if chain.sent else repeat(_NOTHING_SENT)
            made.append(now_sent := room / f"sent-{day}.frames")
            triggers = _triggers(read_frames(latest), sent, events.read(room / "events"), now_sent)
            chain.sent = now_sent.name

        listed = []
        for kind, rows in (("delta", delta), ("trigger", triggers)):
            listed.append(nightly := NightlyFile(file_id=file_id, kind=kind, day=day))
            made.append(path := room / locations.nightly_path(store, nightly).name)
            nightly.rows = load(FrameSource(rows), DownloadSink(path), rejects=os.devnull, max_rejects=0).read
        publish(*made)
        chain.day, chain.people, chain.events, chain.answers = day, people, edition, latest.name
        chain.guard_version = GUARD_VERSION
        with store.writing() as session:
            session.add_all([chain, *listed])
    return {each.kind: each.rows for each in listed}


def _changed(before: pl.DataFrame, after: pl.DataFrame, guard_version: int) -> pl.DataFrame:
    """All the rows of each contact that has one more, one fewer, or a different one.

    `before` was downloaded under `guard_version`. A value that lost its apostrophe since then has changed.
    """
    old, new = halves(before)[1], halves(after)[1]
    attributes = [name for name in dict.fromkeys(new.columns + old.columns) if name not in ADDED]

    def compared(side: pl.DataFrame) -> pl.DataFrame:
        cells = (pl.col(name) if name in side else pl.lit("") for name in (STATUS, PERSON, *attributes))
        return side.select(ROW, *(cell.fill_null("").alias(str(n)) for n, cell in enumerate(cells)))

    both = pl.concat([compared(old), compared(new)])
    changed = both[ROW].filter(both.is_unique())
    if guard_version == 1:
        for name in {PERSON, *attributes}.intersection(old.columns):
            changed.append(old[ROW].filter(guarded_only_by_version_1(old[name].cast(pl.String))))
    # An attribute that has gone is there once more, empty, for those who update column by column.
    gone = [pl.lit(None, pl.String).alias(name) for name in attributes if name not in after]
    return after.filter(after[ROW].is_in(changed.implode())).with_columns(gone)


def _triggers(
    latest: Iterable[pl.DataFrame], sent: Iterable[pl.DataFrame], known: pl.DataFrame, now_sent: Path
) -> Iterator[pl.DataFrame]:
    with AtomicFile(str(now_sent), overwrite=True) as atomic:
        for frame, earlier in zip(latest, sent, strict=False):
            matched = frame.filter(frame[STATUS] == "matched")
            yield from _unsent(matched, earlier, known)
            pairs = matched.select(ROW, PERSON, sent=pl.lit(known.height, pl.Int64))
            atomic.file.write(packed(pl.concat([pairs, earlier.join(pairs, [ROW, PERSON], "anti")])))
        atomic.commit()


def _unsent(matched: pl.DataFrame, sent: pl.DataFrame, known: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """At least one frame. Events are only ever added at the end, so a count says which have been sent."""
    theirs = known[events.PERSON].is_in(matched[PERSON].implode()).arg_true()
    candidates = pl.DataFrame({PERSON: known[events.PERSON][theirs], "event": theirs})
    found = (
        matched.select(ROW, PERSON)
        .with_row_index("contact")
        .join(sent, [ROW, PERSON], "left")
        .join(candidates, PERSON)
        .filter(pl.col("event") >= pl.col("sent").fill_null(0))
    )
    found = found.with_columns(day=known[events.DATE][found["event"]]).sort(ROW, "day", "event")
    own, told = halves(matched)[0], known.drop(events.PERSON)
    contacts = own.rename(out_of_the_way(own.columns, told.columns)).hstack(matched.select(ROW, PERSON))
    for start in range(0, found.height or 1, _TRIGGERS_A_BATCH):
        some = found.slice(start, _TRIGGERS_A_BATCH)
        yield contacts[some["contact"]].hstack(told[some["event"]])
