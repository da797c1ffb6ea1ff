"""What peek has found. `rowmill peek --json` prints this."""

from typing import Any, Literal

from msgspec import Struct


class Column(Struct):
    """What one column holds, in the records that were read and would be delivered."""

    name: str
    type: str
    nulls: int
    distinct: int
    is_distinct_exact: bool
    min: str | None
    max: str | None


class Problem(Struct):
    """Something that a load would meet.

    A `question` would stop it, and peek has gone on with `guess`. An `error` has stopped peek too. A `reject`
    stands for `count` records, and a `note` is a line of the load's summary.
    """

    kind: Literal["question", "error", "reject", "note"]
    message: str
    guess: dict[str, Any] | None = None
    count: int | None = None
    line: int | None = None
    byte: int | None = None
    """Where the first such record begins, if it is past the head of a sample, where lines are not counted."""


class Peek(Struct, kw_only=True):
    """An input's format, first records, columns and problems, and the command that loads it."""

    version: int = 1
    source: str
    bytes: int | None
    format: str | None
    dialect: dict[str, Any]
    """What was found out about the layout, such as `separator`, `header` and `sheet`."""
    sample: Literal["beginning", "throughout"] | None
    """Where the records were taken from. None if all were read."""
    read: int
    rejected: int
    profiled: int
    """How many records the columns' figures are of."""
    total: int | None
    is_total_exact: bool
    first_lines: list[str]
    """The top of a text input as it is, if there is a question or an error."""
    first_records: list[dict[str, str | None]]
    columns: list[Column]
    problems: list[Problem]
    options: dict[str, Any]
    """The settings with which `rowmill.load` reads the input in the same way."""
    command: list[str] | None
    """The parts of a shell command, which are quoted, and joined by spaces. None for Python's objects."""
