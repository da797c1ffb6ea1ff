"""Senzing's rule for a record: one JSON object with DATA_SOURCE and RECORD_ID as non-empty strings.

Senzing's consumers discard what breaks it, and they decode with Go, so Go's ways are part of the rule:
keys match in any letter case, the last of a repeated key wins, a null changes nothing, and a key
called `json` must hold a string.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError
from rowmill.model.json_check import JsonCheck, begins_document, kind_of, syntax_fault
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.reject import Fault

if TYPE_CHECKING:
    from rowmill.config.document import Setting

MALFORMED = 3000
_REQUIRED = {"DATA_SOURCE": 3001, "RECORD_ID": 3002}
_MAX_KNOWN_KEYS = 300
_NOT_JSON_LINES = "it begins an array or indented JSON; rowmill load INPUT OUTPUT.jsonl makes lines of those"

_Filled = Annotated[str, msgspec.Meta(min_length=1)]
_KINDS = {tuple: "an object", list: "an array", bool: "true or false", float: "a number"}
_read_pairs = json.JSONDecoder(object_pairs_hook=tuple, parse_int=float).decode


class SenzingRule(Step):
    """Rejects records that lack DATA_SOURCE or RECORD_ID as non-empty strings."""

    Options = None
    label = "senzing"
    spec = StepSpec(by_row=True)

    @classmethod
    def from_file(cls, setting: "Setting") -> "SenzingRule":
        if setting.value:
            raise UsageError("senzing has no options")
        return cls()

    def definition(self) -> tuple[object, ...]:
        return ("senzing",)

    def prepare(self) -> None:
        self._check = _Check()

    def process(self, batch: Batch) -> Batch:
        batch.check_json(self._check)
        return batch


def senzing() -> Step:
    """Return the step that rejects what Senzing would discard."""
    return SenzingRule()


class _Check(JsonCheck):
    """The fast path takes only records made of keys that the exact check has already met.

    A decoder that skipped unknown keys would pass `"record_id": 7` beside a good RECORD_ID.
    """

    def __init__(self) -> None:
        self._spellings = {name: name for name in _REQUIRED}
        self._others: dict[str, Any] = {}
        self._changes_left = 2 * _MAX_KNOWN_KEYS
        self._build()

    def fault(self, line: bytes) -> Fault | None:
        if begins_document(line):
            return Fault(f"JSON-line not well formed: {_NOT_JSON_LINES}", code=MALFORMED)
        if fault := syntax_fault(line):
            return Fault(f"JSON-line not well formed: {fault.reason}", detail=fault.detail, code=MALFORMED)
        if not line.startswith((b"{", b"null")):
            return Fault(
                f"JSON-line not well formed: it holds {kind_of(line)}, not an object", code=MALFORMED
            )
        try:
            pairs = _read_pairs(line.decode()) or ()
        except RecursionError:
            return Fault("nested deeper than the parser can go", code=MALFORMED)
        values = {}
        for key, value in pairs:
            if value is not None and (name := _role(key)):
                if not isinstance(value, str):
                    return Fault(f"{name} must be a string, not {_KINDS[type(value)]}", name, code=MALFORMED)
                values[name] = value
        for name, code in _REQUIRED.items():
            if not values.get(name):
                return Fault(f"a {name} field is required", name, code=code)
        self._learn(pairs)
        return None

    def _learn(self, pairs: Sequence[tuple[str, object]]) -> None:
        """A key's value is read as short text, which costs least, until a record has something else there."""
        if not self._changes_left:
            return
        before = (dict(self._spellings), dict(self._others))
        for key, value in pairs[:_MAX_KNOWN_KEYS]:
            if (name := _role(key)) in _REQUIRED:
                self._spellings[name] = key
            elif key.isprintable() and '"' not in key and "\\" not in key:  # msgspec allows no other
                is_short = isinstance(value, str) and len(value) < 100 and value.isascii()
                is_text = name or (is_short and self._others.get(key, str) is str)
                if key in self._others or len(self._others) < _MAX_KNOWN_KEYS:
                    self._others[key] = str if is_text else msgspec.Raw
        if before != (self._spellings, self._others):
            self._changes_left -= 1
            self._build()

    def _build(self) -> None:
        fields: list[Any] = [(name, _Filled) for name in self._spellings]
        fields += [(f"f{number}", kind, None) for number, kind in enumerate(self._others.values())]
        names = self._spellings | {f"f{number}": key for number, key in enumerate(self._others)}
        record = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
        self.accept = msgspec.json.Decoder(record).decode


def _role(key: str) -> str | None:
    """Go folds the long s into S but, unlike upper(), not the dotless i into I."""
    if "\u0131" in key:
        return None
    name = key.upper()
    return name if name in _REQUIRED else "json" if name == "JSON" else None
