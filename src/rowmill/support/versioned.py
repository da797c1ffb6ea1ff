"""Reads stored JSON whose `version` says which release can understand it."""

from typing import TypeVar

import msgspec

from rowmill.model.errors import RowmillError

Stored = TypeVar("Stored")


class Unreadable(RowmillError):
    """Stored state is damaged, or was written by a newer release."""


class _Versioned(msgspec.Struct):
    version: int


def decode_versioned(text: str | bytes, kind: type[Stored], latest: int, name: str, advice: str) -> Stored:
    """Decode state of a version up to `latest`, or raise `Unreadable` with its `name` and the `advice`."""
    try:
        if msgspec.json.decode(text, type=_Versioned).version <= latest:
            return msgspec.json.decode(text, type=kind)
        problem = "was written by a newer rowmill"
    except ValueError:
        problem = "is damaged"
    raise Unreadable.public(f"{name} {problem}: {advice}")
