"""The `match` step: adds to each record who it is in the reference, and what the reference knows."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.matching import match_stats
from rowmill.matching.explanation import explanation
from rowmill.matching.headings import heading
from rowmill.matching.index_file import StoredReference, is_index
from rowmill.matching.mapping import ADDRESS_PARTS, NAME_PARTS, corrections_of, recognised
from rowmill.matching.matcher import AMBIGUOUS, HOUSEHOLD, MATCHED, NONE, STATUSES, Matcher, Scored
from rowmill.matching.options import MatchOptions
from rowmill.matching.reasons import reasons
from rowmill.matching.reference import Reference, read_reference
from rowmill.matching.texts import texts_of
from rowmill.matching.values import Array, nulls
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.lineage import Copy, Lineage
from rowmill.model.message import Message, Public
from rowmill.model.names import folded
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.report import Report
from rowmill.support.location import Location, absolute

if TYPE_CHECKING:
    from rowmill.config.document import Setting

SAMPLE_SIZE = 5_000
"""The contacts to which the weights are fitted."""

_ADDED = ("match_status", "match_id", "match_confidence", "match_reason")


class Match(Step):
    """Says who each record is in a reference population, how sure that is and why."""

    Options = MatchOptions
    label = "match"
    among_secrets = False

    def __init__(self, options: MatchOptions, explain: str | None = None) -> None:
        self._options, self._explain = options, explain
        self._corrections = corrections_of(options.fields)
        paths = [os.fspath(options.reference)] if isinstance(options.reference, str | os.PathLike) else []
        ordered = None
        if explain is not None:
            ordered = "cannot bring --explain back from the workers: ask for that in a run of its own"
        self.spec = StepSpec(
            ordered=ordered, sample_size=SAMPLE_SIZE, holds_table=True, small_batches=True, paths=paths
        )
        self.explained: list[str] = []
        self.id_column: str | None = None
        """The contacts' column in which `explain` was looked for; None for their lines."""

    @classmethod
    def from_file(cls, setting: Setting) -> Match:
        setting.mapping()
        given = setting.with_environment()
        if isinstance(given.get("reference"), str):
            given["reference"] = setting.inner("reference").file()
        return match_step(**{name.replace("-", "_"): value for name, value in given.items()})

    def definition(self) -> tuple[object, ...]:
        reference = absolute(self.spec.paths[0]) if self.spec.paths else self._options.reference
        return "match", structs.replace(self._options, reference=reference)

    def prepare(self) -> None:
        options = self._options
        reference = reference_of(options)
        self._matcher = Matcher(reference, self._corrections, options.match_logic, options.threshold)
        self._attributes = [name for name in reference.fields if name != reference.id_column]
        self._has_learnt = False

    def portable(self) -> Self:
        twin = copy(self)
        for location in map(Location, self.spec.paths):
            if location.scheme in ("stdio", "lookup"):
                raise UsageError(
                    f"the step {self.label} has a reference that only this machine can read: "
                    "give it a file that workers share, or leave out --cluster"
                )
            paths = [os.path.realpath(location.path)] if location.scheme == "file" else []
            twin.spec = structs.replace(self.spec, paths=paths)
            twin._options = structs.replace(self._options, reference=[*paths, location.text][0])
        return twin

    def ends_sample(self, batch: Batch) -> bool:
        return False

    def use_params(self, params: Any) -> None:
        self.fit([])
        self._matcher.weights, self._matcher.used, self._matcher.unused = params

    def fit(self, sample: Sequence[Batch]) -> Any:
        parts = [(texts_of(batch.frame), len(batch)) for batch in sample if len(batch)]
        names = dict.fromkeys(name for part, _ in parts for name in part)
        texts = {name: pl.concat([part.get(name, nulls(size)) for part, size in parts]) for name in names}
        known = [*texts, *self._matcher.reference.people.columns.headings]
        for column in self._corrections.keys() - set(map(folded, known)) if texts else ():
            template = "--field: neither file has a column {}: {}"
            raise UsageError(Message(template, Public(column), suggestion(column, known)), "fields")
        self._matcher.learn(texts, sum(map(len, sample)))
        self._has_learnt = True
        return self._matcher.weights, self._matcher.used, self._matcher.unused

    def process(self, batch: Batch) -> Batch:
        batch.validate_json()
        if not self._has_learnt:
            self.fit([batch.part()])
        texts, added = texts_of(batch.frame), [*_ADDED, *(f"ref_{name}" for name in self._attributes)]
        present = batch.names()
        if taken := [name for name in added if name in present]:
            raise RowmillError(
                Public(
                    f"the contacts already have a column {taken[0]}, which a match adds: rename or remove it"
                )
            )
        parts, start = [self._rows(None, 0)], 0
        for scored in self._matcher.scores(texts, len(batch)):
            self._note(scored, batch, texts, start)
            parts.append(self._rows(scored, start))
            start += scored.contacts.size
        rows = pl.concat(parts)
        match_stats.count_columns(batch.stats, self._matcher.used, self._matcher.unused)
        match_stats.count_statuses(batch.stats, rows["status"])
        self._add(batch, rows["row"].to_numpy(), dict(zip(added, self._columns(rows), strict=True)))
        if self.among_secrets:
            batch.lineage += self._lineage(present)
        return batch

    def _lineage(self, present: Sequence[str]) -> Lineage:
        """A reference's column stands for its own name, and for the contact's columns of its kind.

        The reason may quote first names, and the id of a person.
        """
        reference, ours = self._matcher.reference, recognised(present, self._corrections)
        theirs = reference.people.columns.headings

        def alike(name: str) -> list[str]:
            kind = theirs[name].kind if name in theirs else "other"
            return [] if kind in ("other", "row_id", "ignore") else ours.of(*_kinds_like(kind))

        sources = {f"ref_{name}": [name, *alike(name)] for name in self._attributes}
        sources["match_id"] = alike(reference.id_column) if reference.id_column else []
        sources["match_reason"] = [*sources["match_id"], *ours.of("first_name", "full_name")]
        return tuple(Copy((new,), tuple((name,) for name in names)) for new, names in sources.items())

    def _rows(self, scored: Scored | None, start: int) -> pl.DataFrame:
        """One for each contact and, after it, for each of its household."""
        types = {
            "row": pl.Int64,
            "status": pl.Int64,
            "person": pl.Int64,
            "confidence": pl.Float64,
            "reason": pl.String,
        }
        if scored is None:
            return pl.DataFrame(schema=types)
        reference, person = self._matcher.reference, np.append(scored.evidence.person, 0)[scored.best]
        parts = [
            np.arange(len(person)) + start,
            scored.status,
            person,
            scored.confidence,
            reasons(scored, reference),
        ]
        rows = pl.DataFrame(dict(zip(types, parts, strict=True)), schema=types)
        if not self._options.include_households:
            return rows
        # An address alone cannot say which of those who live there is meant.
        is_shared = (scored.status == AMBIGUOUS) & (self._matcher.logic == "ADDRESS")
        chosen = np.flatnonzero((scored.status == MATCHED) | is_shared)
        index, others = reference.housemates(person[chosen])
        own = np.flatnonzero(is_shared)
        whose, others = np.concatenate([own, chosen[index]]), np.concatenate([person[own], others])
        beside = ("lives at the same address as " + reference.ids(person[whose])).set(
            pl.Series(is_shared[whose]), "lives at this address"
        )
        parts = [whose + start, np.full(len(whose), HOUSEHOLD), others, scored.confidence[whose], beside]
        return pl.concat([rows, pl.DataFrame(dict(zip(types, parts, strict=True)), schema=types)]).sort(
            "row", maintain_order=True
        )

    def _columns(self, rows: pl.DataFrame) -> list[pl.Series]:
        reference, status, person = (
            self._matcher.reference,
            rows["status"].to_numpy(),
            rows["person"].to_numpy(),
        )
        named, told = status != NONE, np.isin(status, (MATCHED, HOUSEHOLD))
        records = reference.records(person[told])
        return [
            pl.Series(STATUSES).gather(status),
            reference.ids(person[named]).gather(_indexes(named)),
            rows["confidence"].set(pl.Series(~named), None),
            rows["reason"],
            *(records[name].gather(indexes) for indexes in [_indexes(told)] for name in self._attributes),
        ]

    def _add(self, batch: Batch, sources: Array, added: dict[str, pl.Series]) -> None:
        if len(sources) > len(batch):
            batch.expand(sources.tolist(), {})
        batch.put(added, exact=True)

    def _note(self, scored: Scored, batch: Batch, texts: dict[str, pl.Series], start: int) -> None:
        match_stats.count_confidences(batch.stats, scored.confidence[scored.status != NONE])
        if self._explain is None:
            return
        ids = sorted(
            (name for name in texts if heading(name).kind == "row_id"), key=lambda name: folded(name) != "id"
        )
        lines = [batch.origin.line(row) for row in batch.rows[start : start + scored.contacts.size]]
        keys = texts[ids[0]].slice(start, len(lines)) if ids else pl.Series(lines).cast(pl.String)
        self.id_column = ids[0] if ids else None
        for row in (keys == self._explain).arg_true().head(3):
            title = f"contact {self._explain}, line {lines[row]:,}" if ids else f"line {lines[row]:,}"
            self.explained += explanation(title, scored, row, self._matcher.reference)

    def summarise(self, stats: Counter[str], report: Report) -> None:
        match_stats.summarise(stats, report)


def _kinds_like(kind: str) -> Sequence[str]:
    """The kinds of column that may hold the same value: a whole name or address holds each of its parts."""
    for whole, parts in (("full_name", NAME_PARTS), ("address", ADDRESS_PARTS)):
        if kind in parts:
            return list(parts) if kind == whole else [kind, whole]
    return [kind]


def _indexes(chosen: Array) -> pl.Series:
    """For each row, its index among those chosen; null for the others."""
    return pl.Series(np.cumsum(chosen) - 1).set(pl.Series(~chosen), None)


def reference_of(options: MatchOptions) -> Reference:
    corrections = corrections_of(options.fields)
    if is_index(options.reference):
        return StoredReference(os.fspath(options.reference)).under(options.reference_id, corrections)
    return read_reference(options.reference, options.reference_id, corrections, options.reference_options)


def match_step(reference: Any = None, explain: str | None = None, **settings: Any) -> Match:
    """The `match` step. The settings are the flags of `rowmill match`, with `fields` as a dict."""
    if reference is None:
        raise UsageError("match needs a reference")
    if isinstance(settings.get("match_logic"), str):
        settings["match_logic"] = settings["match_logic"].upper()
    return Match(parse_options(MatchOptions, {"reference": reference, **settings}, "match"), explain)
