"""Checking lines of JSON without building their values."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from operator import length_hint

import msgspec

from rowmill.model.reject import Fault

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_PARSER_MESSAGE = re.compile(r"(?:JSON is malformed: )?(.*?)(?: \((byte \d+)\))?")
_DOCUMENT_START = re.compile(rb"[\[{]\Z|\[\s*+\{")
_KINDS = {b"{": "an object", b"[": "an array", b'"': "a string", b"t": "true", b"f": "false", b"n": "null"}


class _AnyObject(msgspec.Struct, gc=False):
    pass


class JsonCheck:
    """Finds the lines that are not one JSON object each.

    `accept` is the fast path: whatever it takes without raising is good. The rest go to `fault`, which
    has the last word. A subclass makes both stricter, and so checks its own rule in the same parse.
    """

    def __init__(self) -> None:
        self.accept: Callable[[bytes], object] = msgspec.json.Decoder(_AnyObject).decode

    def faults(self, lines: Sequence[bytes]) -> dict[int, Fault]:
        """Return the fault of each bad line, by its index."""
        found = {}
        rest = iter(lines)
        while True:
            try:
                deque(map(self.accept, rest), maxlen=0)
            except (ValueError, RecursionError):
                index = len(lines) - length_hint(rest) - 1
                if fault := self.fault(lines[index]):
                    found[index] = fault
            else:
                return found

    def fault(self, line: bytes) -> Fault | None:
        """Return the fault of a line that `accept` has refused, or None if the line is good after all."""
        if fault := syntax_fault(line):
            return Fault(f"not valid JSON: {fault.reason}", detail=fault.detail)
        if not line.startswith(b"{"):
            return Fault(f"the line holds {kind_of(line)}, not a JSON object")
        return None


def syntax_fault(line: bytes) -> Fault | None:
    """Return the parser's reason why `line` is not one JSON value, or None if it is one."""
    try:
        # JSON's grammar allows half a surrogate pair; msgspec does not.
        msgspec.json.decode(_SURROGATE_ESCAPE.sub(rb"\\ufffd", line), type=msgspec.Raw)
    except RecursionError:
        return Fault("nested deeper than the parser can go")
    except msgspec.DecodeError as error:
        if line.startswith(b"\xef\xbb\xbf"):
            return Fault("a byte-order mark in the middle of the input")
        parts = _PARSER_MESSAGE.fullmatch(str(error))
        reason, position = parts.groups() if parts else (str(error), None)
        return Fault(reason.replace("Input data was truncated", "the line ends too early"), detail=position)
    return None


def begins_document(line: bytes) -> bool:
    """Whether a line looks like the start of an array of records, or of an indented object."""
    return _DOCUMENT_START.match(line) is not None


def kind_of(value: bytes) -> str:
    """Return the kind of a well-formed JSON value in words, such as "an array"."""
    return _KINDS.get(value[:1], "a number")
