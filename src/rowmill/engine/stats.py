"""The sum of what each step has counted: one mechanism for workers, clusters and checkpoints."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

StepStats = dict[int, Any]
"""Each step's stats, by the step's number in the plan. Stats are a Counter, or have `update` as it does."""


def add_stats(totals: StepStats, more: Mapping[int, Any]) -> None:
    """Add each step's stats in `more` to `totals`."""
    for number, stats in more.items():
        if number in totals:
            totals[number].update(stats)
        else:
            totals[number] = stats


def for_checkpoint(totals: StepStats) -> dict[int, dict[str, int]]:
    """Return the stats that are counts. A step with other stats has them rebuilt, by `StepSpec.replays`."""
    return {number: dict(stats) for number, stats in totals.items() if isinstance(stats, Counter)}
