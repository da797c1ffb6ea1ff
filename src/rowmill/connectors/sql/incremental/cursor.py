"""A cursor as it is stored: which rows of one table a destination has."""

import json

import msgspec
from msgspec import Struct

from rowmill.connectors.sql.key_values import Spelt, Value, value_of
from rowmill.support.versioned import decode_versioned

VERSION = 1


class Held(Struct, frozen=True):
    """A value that rows below may still be committed under, until some transactions have ended."""

    value: Spelt
    transactions: list[str]


class Cursor(Struct, frozen=True, kw_only=True):
    """The destination has every row up to `after`. Of the others, it has those that are in `window`."""

    version: int = VERSION
    source: str
    """The table's name in messages, with its database."""
    id: str
    """What `cursor-id` would have to be for another URL to have this cursor."""
    column: str
    saved_at: str = ""
    after: Spelt | None = None
    highest: Spelt | None = None
    """No row in `window` has a higher value."""
    lag: str = ""
    held: Held | None = None
    columns: list[str] = []
    """The columns that the fingerprints are of."""
    window: bytes = b""
    """The sorted fingerprints of the rows beyond `after`, and of those without a value."""

    def encode(self) -> str:
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))


def decode(text: str, destination: str) -> Cursor:
    """Read a stored cursor. Raises if it is damaged, or of a later version."""
    advice = "after rowmill state reset, a run reads every row again"
    return decode_versioned(text, Cursor, VERSION, f"a cursor of {destination}", advice)


def optional_value(stored: Spelt | None) -> Value | None:
    return None if stored is None else value_of(stored)
