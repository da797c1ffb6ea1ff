"""What a match counts in each batch, and the findings and charts that the sum gives."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from rowmill.matching.matcher import STATUSES, shown
from rowmill.model.message import Public
from rowmill.model.report import Report

_BOUNDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1)
_BANDS = [f"{low:g} to {high:g}" for low, high in pairwise(_BOUNDS)]
_SIDES = ("contacts", "reference")


def count_statuses(stats: Counter[str], statuses: pl.Series) -> None:
    stats.update({STATUSES[status]: count for status, count in statuses.value_counts().iter_rows()})


def count_confidences(stats: Counter[str], confidences: Any) -> None:
    stats.update(dict(zip(_BANDS, np.histogram(confidences, _BOUNDS)[0].tolist(), strict=True)))


def count_columns(stats: Counter[str], used: Sequence[Mapping[str, str]], unused: Iterable[str]) -> None:
    """`used` gives the kind of each column, for the contacts and then for the reference."""
    for side, kinds in zip(_SIDES, used, strict=True):
        stats.update(f"{side}\t{kind}\t{name}" for name, kind in kinds.items())
    stats.update(f"unused\t\t{name}" for name in unused)


def summarise(stats: Counter[str], report: Report) -> None:
    ours, theirs, unused = (_columns(stats, side) for side in (*_SIDES, "unused"))
    statuses = [name for name in STATUSES if stats[name] or name == "matched"]
    report.findings.append(Public(", ".join(f"{stats[name]:,} {name}" for name in statuses)))
    if ours:
        report.findings += [Public(f"contacts: {shown(ours)}"), Public(f"reference: {shown(theirs)}")]
    if names := [name for name in unused if name not in ours]:
        report.findings.append(Public(f"not used: {', '.join(names)}"))
    report.charts["Match status"] = {
        name: stats[name] for name in STATUSES if stats[name] or name != "household"
    }
    report.charts["Confidence of the best candidate"] = {band: stats[band] for band in reversed(_BANDS)}


def _columns(stats: Counter[str], side: str) -> dict[str, str]:
    keys = (key.split("\t", 2) for key in stats if key.startswith(f"{side}\t"))
    return {name: kind for _, kind, name in keys}
