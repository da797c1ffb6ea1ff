"""A list matched against the population: its own columns, `contact_row`, and what the match adds."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.database.datasets import DatasetFile
from rowmill.datasets.download import out_of_the_way
from rowmill.datasets.frame_file import FrameSource, read_frames
from rowmill.engine.pipeline import Pipeline
from rowmill.matching.index_file import StoredReference
from rowmill.matching.options import MatchOptions
from rowmill.matching.step import SAMPLE_SIZE, Match
from rowmill.matching.texts import texts_of
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.protocols import Sink, Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.report import Report

ROW, STATUS, PERSON = "contact_row", "match_status", "match_id"
ADDED = (ROW, STATUS, PERSON, "match_confidence", "match_reason")


def match(file: DatasetFile, contacts: Path, people: Path, sinks: Sequence[Sink[Any]]) -> Report:
    reference = StoredReference(str(people))
    attributes = [f"ref_{name}" for name in reference.fields if name != reference.id_column]
    renamed = out_of_the_way(next(read_frames(contacts)).columns, {*ADDED, *attributes})
    options = MatchOptions(
        reference=people,
        match_logic=file.match_logic,
        include_households=file.include_households,
        # An earlier match's answer is no evidence for this one.
        fields={"ignore": list(renamed.values())} if renamed else [],
    )
    own, ahead = ((frame.rename(renamed) for frame in read_frames(contacts)) for _ in range(2))
    source, step = FrameSource(own), _StudiedMatch(options, ahead)
    report = Pipeline(
        source, list(sinks), steps=[step, _Numbering()], rejects=os.devnull, max_rejects=0
    ).run()
    report.findings += [
        f"renamed, as the download adds its own: {old} to {new}" for old, new in renamed.items()
    ]
    return report


def halves(answers: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The contacts' own columns, and the added ones."""
    first = answers.get_column_index(ROW)
    return answers[:, :first], answers[:, first:]


class _StudiedMatch(Match):
    """It reads its sample ahead, since the engine would hold those rows whole, however wide."""

    def __init__(self, options: MatchOptions, ahead: Iterable[pl.DataFrame]) -> None:
        super().__init__(options)
        self._ahead, self.spec = ahead, structs.replace(self.spec, sample_size=0)

    def prepare(self) -> None:
        super().prepare()
        sample, left = [], SAMPLE_SIZE
        for frame in self._ahead:
            # A slice of a string would keep the whole of it.
            texts = {
                name: pl.Series(each.to_list(), dtype=pl.String)
                for name, each in texts_of(frame.head(left)).items()
            }
            sample.append(frames.frame_of(texts))
            if not (left := left - sample[-1].height):
                break
        self.fit([split.decode() for split in FrameSource(sample).splits()])


class _Numbering(Step):
    """After the match, which would weigh the numbers. A household's rows have their contact's."""

    spec = KEEPS_STATE
    _count = 0

    def process(self, batch: Batch) -> Batch:
        frame = batch.frame.clone()
        is_contact = (frame[STATUS] != "household").cast(pl.Int64)
        frame.insert_column(frame.get_column_index(STATUS), (is_contact.cum_sum() + self._count).alias(ROW))
        self._count += int(is_contact.sum())
        batch.replace(frame)
        return batch
