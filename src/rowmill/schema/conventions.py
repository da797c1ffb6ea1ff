"""The conventions of which a column may follow only one: its decimal mark, and its order of day and month.

Whatever casts a column notes the conventions that it met, under the topics below. Notes reach the main
process from workers and clusters, and are kept in checkpoints, so one `Conventions` sees the whole run.
"""

from collections.abc import Iterable

from rowmill.model.errors import RowmillError
from rowmill.model.message import Public

ASSUMED_POINT = Public("read with a decimal point where it could group thousands")
DECIMAL_COMMA = Public("written with a decimal comma")
DATE_SEPARATORS = "/.- "
DAY_FIRST = {gap: Public(f"dated day{gap}month{gap}year") for gap in DATE_SEPARATORS}
MONTH_FIRST = {gap: Public(f"dated month{gap}day{gap}year") for gap in DATE_SEPARATORS}


def order_advice(gap: str) -> str:
    """Return the setting that settles the order of dates whose parts are separated by `gap`."""
    return f"set format, such as %d{gap}%m{gap}%Y or %m{gap}%d{gap}%Y"


_CONFLICTS: dict[tuple[str, str], str] = {
    (ASSUMED_POINT, DECIMAL_COMMA): (
        "has numbers with a decimal comma, and others such as 2.500 that were read with a decimal point. "
        "In a schema, set decimalChar to the mark that is meant"
    ),
    **{
        (DAY_FIRST[gap], MONTH_FIRST[gap]): (
            f"has dates with the day first, and others with the month first. In a schema, {order_advice(gap)}"
        )
        for gap in DATE_SEPARATORS
    },
}
TOPICS = frozenset(topic for pair in _CONFLICTS for topic in pair)


class Conventions:
    """Tracks which columns of a run have followed each convention."""

    def __init__(self) -> None:
        self._columns: dict[str, set[str]] = {topic: set() for topic in TOPICS}

    def add(self, topic: str, columns: Iterable[str]) -> None:
        """Note the columns that follow a convention. Raises if one has also followed the opposite one."""
        self._columns[topic].update(columns)
        for (first, second), problem in _CONFLICTS.items():
            if topic in (first, second) and (both := self._columns[first] & self._columns[second]):
                raise RowmillError.public(f"the column {min(both)} {problem}")

    def as_notes(self) -> dict[str, list[str]]:
        """Return the topics and columns from which `add` rebuilds this, for a checkpoint."""
        return {topic: sorted(columns) for topic, columns in self._columns.items() if columns}
