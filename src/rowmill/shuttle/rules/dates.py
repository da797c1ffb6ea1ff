"""Java's date patterns, and the hour of a log."""

from collections.abc import Callable

from rowmill.shuttle.model import LogField


def hour_reader(field: LogField) -> Callable[[str], str | None]:
    return lambda cell: cell[:10] or None
