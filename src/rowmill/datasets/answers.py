"""A list matched against the population: its own columns, `contact_row`, and what the match adds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rowmill.core import frames
from rowmill.core.batch import Batch
from rowmill.core.protocols import Sink, Step
from rowmill.core.report import Report
from rowmill.database.datasets import DatasetFile
from rowmill.datasets.download import out_of_the_way
from rowmill.datasets.frame_file import FrameSource, read_frames
from rowmill.engine.pipeline import Pipeline
from rowmill.matching.index_file import StoredReference
from rowmill.matching.step import match_step

ROW, STATUS, PERSON = "contact_row", "match_status", "match_id"
ADDED = (ROW, STATUS, PERSON, "match_confidence", "match_reason")


def match(file: DatasetFile, contacts: Path, people: Path, sinks: Sequence[Sink[Any]]) -> Report:
    reference = StoredReference(str(people))
    attributes = [f"ref_{name}" for name in reference.fields if name != reference.id_column]
    renamed = out_of_the_way(next(read_frames(contacts)).columns, {*ADDED, *attributes})
    step = match_step(
        people,
        match_logic=file.match_logic,
        include_households=file.include_households,
        # An earlier match's answer is no evidence for this one.
        fields={"ignore": list(renamed.values())} if renamed else [],
    )
    source = FrameSource(frame.rename(renamed) for frame in read_frames(contacts))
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


class _Numbering(Step):
    """After the match, which would weigh the numbers. A household's rows have their contact's."""

    parallel = False
    _count = 0

    def process(self, batch: Batch) -> Batch:
        frame = frames.of_batch(batch).clone()
        is_contact = (frame[STATUS] != "household").cast(pl.Int64)
        frame.insert_column(frame.get_column_index(STATUS), (is_contact.cum_sum() + self._count).alias(ROW))
        self._count += int(is_contact.sum())
        batch.replace(frame)
        return batch
