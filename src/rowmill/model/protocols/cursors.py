"""What the source and the sinks of an incremental run can do, so that the engine can move cursors.

A cursor is ASCII text that only its source understands. Each of the source's tables has one for each sink.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct


class Destination(Struct, frozen=True):
    """What an incremental source is told of one sink."""

    name: str
    cursors: Mapping[str | None, Mapping[str, str]]
    """For each of the source's tables, the sink's cursors by key. Other sources' may be among them."""
    upserts: bool
    keeps_repeats: bool
    """A row that is delivered again would be stored twice, as in an appended table or a folder."""


class Cipher(Protocol):
    """The keys of a run that encrypts."""

    def encrypt(self, text: str) -> str: ...

    def decrypt(self, token: str) -> str: ...


@runtime_checkable
class Incremental(Protocol):
    """A source that reads only what its destinations lack."""

    def cursor_keys(self) -> Mapping[str | None, str]:
        """Return the key of each table's cursor. Valid after `open`."""

    def start_from(self, destinations: Sequence[Destination], cipher: Cipher | None) -> None:
        """Take the cursors of each sink, before `splits`. Without this call, the source reads everything.

        With a `cipher`, a cursor must show nothing of any row.
        """

    def cursor_for(self, sink: int, table: str | None) -> str | None:
        """Return the cursor that is right once the sink has every split so far, or None if there is none.

        The engine asks only when it has taken the last split, or `splits` has just given None.
        """


@runtime_checkable
class KeepsCursors(Protocol):
    """A sink that commits cursors together with its records. `table` is the source's name for a table."""

    def stored_cursors(self, table: str | None) -> dict[str, str]:
        """Return the table's cursors by key, with those just stored. Valid after `open`.

        A table that was dropped or emptied has none. No other run may change them before this one commits.
        """

    def store_cursor(self, table: str | None, key: str, cursor: str | None) -> None:
        """Keep a cursor from the commit on, or with None forget it. It may take megabytes.

        The engine calls this after the last `flush` and before `prepare_commit`, even if no record came.
        """


@runtime_checkable
class Accumulating(Protocol):
    """A sink of files, which can tell whether the files of earlier runs are gone."""

    def has_earlier_records(self) -> bool:
        """Whether the file, its series or the folder has any record. Valid after `open`."""


@runtime_checkable
class ResumesByKey(Protocol):
    """A source that can carry on after a given row, even if its data has changed meanwhile.

    A checkpoint may follow only a split that has a `position`, which is a little JSON for `carry_on`.
    """

    def read_in_pages(self, rows: int | None) -> str | None:
        """Give a position at least every so many rows, or return why that cannot be. Call `open` first."""

    def carry_on(self, position: Any) -> None:
        """Before `splits`: leave out the rows up to a position of an earlier run."""
