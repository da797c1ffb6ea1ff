"""A cursor as it is stored: which rows of one table a destination has."""

import json
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from rowmill.connectors.sql.key_values import Spelt, Value, value_of
from rowmill.model.errors import RowmillError
from rowmill.model.protocols.cursors import Cipher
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
    types: dict[str, str] = {}
    """The declared type of each column. Another type may spell a value, and so its fingerprint, otherwise."""
    window: bytes = b""
    """The sorted fingerprints of the rows beyond `after`, and of those without a value."""
    encrypted: str | None = None
    """From a run that encrypts: a token of the whole cursor, of which this one then shows no value."""

    def encode(self, cipher: Cipher | None = None) -> str:
        text = json.dumps(msgspec.to_builtins(self), separators=(",", ":"))
        if cipher is None:
            return text
        token = cipher.encrypt(text)
        return structs.replace(
            self, after=None, highest=None, held=None, window=b"", encrypted=token
        ).encode()

    def decrypted(self, cipher: Cipher | None, destination: str) -> "Cursor":
        """Return the cursor with its values. Raises if they are encrypted, and `cipher` lacks their key."""
        if self.encrypted is None:
            return self
        from rowmill.support.keys import Undecryptable

        with suppress(Undecryptable):
            if cipher:
                return decode(cipher.decrypt(self.encrypted), destination)
        raise RowmillError.public(
            f"the cursor of {destination} is encrypted: give this run the key file of the one that saved it"
        )


def decode(text: str, destination: str) -> Cursor:
    """Read a stored cursor. Raises if it is damaged, or of a later version."""
    advice = "after rowmill state reset, a run reads every row again"
    return decode_versioned(text, Cursor, VERSION, f"a cursor of {destination}", advice)


def optional_value(stored: Spelt | None) -> Value | None:
    return None if stored is None else value_of(stored)
