"""Reads, checks and translates a user's list in one pass, before the server is asked anything."""

import os
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, get_args

from rowmill.client.progress import Progress
from rowmill.client.translation import LineForLine, Translation
from rowmill.config.options import parse_options
from rowmill.engine.pipeline import Pipeline
from rowmill.engine.watcher import Watcher
from rowmill.formats.base import ReadOptions, format_of
from rowmill.matching.contact_rules import ContactRules, Faults, UnusableList, cells_of, missing_values
from rowmill.matching.options import Logic
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Reject
from rowmill.model.report import Report

LOGICS: tuple[Logic, ...] = get_args(Logic)


class FaultyList(RowmillError):
    """Its text has a line for each fault."""


class Verdicts(Step):
    """Only the server knows a dataset-file's match logic, so a list is judged by each of them."""

    label = "contact rules"
    spec = KEEPS_STATE

    def __init__(self, source: str) -> None:
        self._source = source
        self._faults = {logic: Faults() for logic in LOGICS}
        self._unusable: dict[str, str] = {}

    def process(self, batch: Batch) -> Batch:
        cells = cells_of(batch)
        for logic in [each for each in LOGICS if each not in self._unusable]:
            try:
                found = missing_values(batch, cells, logic).items()
            except UnusableList as error:
                self._unusable[logic] = str(error)
            else:
                self._faults[logic].add(
                    (batch.origin.line(batch.rows[index]), fault) for index, fault in found
                )
        if len(self._unusable) == len(LOGICS):
            raise FaultyList("\n".join([f"{self._source} suits no match logic:", *self._unusable.values()]))
        return batch

    def rejected(self, rejects: list[Reject]) -> None:
        for faults in self._faults.values():
            faults.rejected(rejects)

    def require(self, logic: object) -> None:
        """Raises unless the list suits this match logic. One that is not known here is left to the server."""
        for each in LOGICS:
            if each == logic and (message := self._unusable.get(each) or self._faults[each].message()):
                raise FaultyList(f"{self._source} was not uploaded. {message}")

    def require_any(self) -> None:
        """Raises, by the first logic that the header suits, if the list is faulty under all."""
        usable = [logic for logic in LOGICS if logic not in self._unusable]
        if all(self._faults[logic].message() for logic in usable):
            self.require(usable[0])


class _Reading(Watcher):
    def __init__(self, progress: Progress, take_rejects: Callable[[list[Reject]], None]) -> None:
        self._progress, self._take_rejects = progress, take_rejects

    def notice(self, text: str) -> None:
        self._progress.notice(text)

    def rejected(self, rejects: list[Reject]) -> None:
        self._take_rejects(rejects)

    def progress(self, report: Report, fraction: Callable[[], float | None]) -> None:
        self._progress.advance(f"{report.read:,} rows read", fraction())


def translate(
    path: str, out: BinaryIO, validate: bool, reading: Mapping[str, Any], progress: Progress
) -> tuple[Verdicts, list[str]]:
    """Returns the list's verdicts and the reader's notes. Raises if it is faulty under every match logic."""
    reading = {"format": format_of(path) or "csv", **reading}
    verdicts = Verdicts("stdin" if path == "-" else path)
    if validate:
        sink, steps, take_rejects = Translation(out), [ContactRules(None), verdicts], verdicts.rejected
    else:
        unchecked = LineForLine(out, parse_options(ReadOptions, reading, "the input"), verdicts.rejected)
        sink, steps, take_rejects = unchecked, [], unchecked.carry
    pipeline = Pipeline(path, sink, steps=steps, rejects=os.devnull, max_rejects="100%", **reading)
    try:
        report = pipeline.run(_Reading(progress, take_rejects))
    except RowmillError as error:
        for note in error.report.notes if error.report else ():  # the wrong sheet may be the cause
            progress.notice(note)
        raise
    for note in report.notes:
        progress.notice(note)
    verdicts.require_any()
    return verdicts, report.notes
