"""Keeps times with a zone and local times apart in a table's timestamp columns."""

import polars as pl

from rowmill.connectors.sql.target import ZONE_ADVICE, Target, TimeKind
from rowmill.model import frames, zones


class TimeColumns:
    """A column takes the kind of time that it has. If it has none yet, its first value decides."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._kinds: dict[str, TimeKind] = {}

    def fit(self, name: str, column: pl.Series, timezone: str | None, *, is_key: bool) -> zones.Fitted:
        """Fit times to their column, which may query the database.

        `timezone` converts a time of the other kind, which is otherwise a fault.
        """
        if (first_has_zone := zones.first_has_zone(column)) is None:
            return frames.comparable(column), {}
        if name not in self._kinds:
            self._target.wait()
            self._kinds[name] = self._target.time_kind(name, "zoned" if first_has_zone else "local")
        zoned = self._kinds[name] == "zoned"
        fitted, faults = zones.of_one_kind(
            column, zoned=zoned, timezone=timezone, field=name, advice=ZONE_ADVICE
        )
        if is_key and timezone and not zoned:
            # Two instants have one local time when the clocks go back, and one would overwrite the other.
            _, twice = zones.with_zone(fitted, timezone, name)
            reason = f"comes twice in {timezone}, so it cannot be a key in a column without a zone"
            doubtful = pl.repeat(False, len(column), eager=True).scatter(list(twice), True)
            faults |= zones.faults_at(doubtful & zones.has_zone(column), column, reason, name)
        return fitted, faults
