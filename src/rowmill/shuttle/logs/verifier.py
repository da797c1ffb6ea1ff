"""The verdict on one log. This is the definition; `quick.py` only proves the usual logs good sooner."""

from functools import partial
from typing import Any

from rowmill.model.message import Public
from rowmill.model.values import Record, quoted
from rowmill.shuttle import wire
from rowmill.shuttle.logs import forms
from rowmill.shuttle.logs.demands import Demand, Demands
from rowmill.shuttle.logs.forms import BadLog, Log
from rowmill.shuttle.logs.marks import marked_names
from rowmill.shuttle.logs.types import finite, typed, with_numbers
from rowmill.shuttle.model import BODY, LogField, LogSchema
from rowmill.shuttle.versions import is_older
from rowmill.steps import paths
from rowmill.support.keys import TOKEN_MARK, KeyRing, Undecryptable, looks_encrypted
from rowmill.support.patterns import MatchTimeout

NOT_FINITE = Public("NaN or infinity, counted as null")
UNKNOWN_KEYS = Public("body keys outside the schema, kept unchecked")
OTHER_EVENTS = Public("body fields outside their event, kept unchecked")
STILL_ENCRYPTED = Public("encrypted, so not checked without --key-file")


class Verifier:
    def __init__(
        self, schema: LogSchema, demands: Demands, keys: KeyRing | None, marked_by: LogSchema
    ) -> None:
        """The verifier decrypts only the tokens that `marked_by` has encrypted again."""
        self._schema, self._demands, self._keys = schema, demands, keys
        self._header = {field.name: field for field in schema.header}
        self._body = {field.name: field for field in schema.body}
        self._marked = paths.of_marks([name] for name in marked_names(marked_by))
        self._version_field = schema.version_field
        self._version = schema.log_version

    def verify(self, text: bytes) -> tuple[Record, list[tuple[str, str]]]:
        """The record, and each topic and field for the summary. Raises BadLog for the first fault."""
        self._notes: list[tuple[str, str]] = []
        self._encrypted: set[str] = set()
        log = forms.parse(text, self._schema)
        for name, value in log.header.items():
            if name not in self._header and value not in (None, ""):
                raise BadLog("has a key that is not a header of the schema", detail=quoted(name))
        record = {name: self._read(field, log.header.get(name), True) for name, field in self._header.items()}
        record = {name: None if value == "" else value for name, value in record.items()}
        key = tuple(wire.cell_text(record[name]) for name in self._schema.log_key)
        if (demands := self._demands.of(key)) is None:
            names = ", ".join(self._schema.log_key)
            raise BadLog(f"no event has this log key ({names})", detail=quoted(":".join(key)))
        version = (record[self._version_field] or "")[:200]
        body = self._read_body(log, {each.field.name for each in demands if each.in_body})
        if is_older(self._version, version):
            self._refuse_new_marks(log)
        known, older = body | record, is_older(version, self._version)
        for demand in demands:
            if demand.field.name not in self._encrypted:
                _meet(demand, known, older)
        record[BODY] = body
        return record, self._notes

    def _note(self, topic: str, name: str) -> None:
        self._notes.append((topic, name))

    def _read_body(self, log: Log, expected: set[str]) -> Record:
        body = {}
        for name in [
            *filter(log.body.__contains__, self._body),
            *sorted(log.body.keys() - self._body.keys()),
        ]:
            value, field = log.body[name], self._body.get(name)
            if field is None:
                value = self._opened(name, value)
            else:
                try:
                    value = self._read(field, value, False)
                except BadLog:
                    if name in expected:
                        raise
                    value = self._opened(name, value)
            if (value := finite(value, partial(self._note, NOT_FINITE, name))) is not None:
                body[name] = value
                if name not in expected:
                    self._note(OTHER_EVENTS if field else UNKNOWN_KEYS, name)
        return body

    def _read(self, field: LogField, value: Any, in_header: bool) -> Any:
        was_encrypted = self._is_encrypted(field.name, value)
        opened = self._opened(field.name, value)
        if field.name in self._encrypted:
            return value
        if was_encrypted and field.children:
            opened = with_numbers(field, opened, value)
        report = partial(self._note, NOT_FINITE, field.name)
        return typed(field, opened, numbers_as_text=in_header or was_encrypted, not_finite=report)

    def _is_marked(self, name: str) -> bool:
        return "" in paths.below(self._marked, name)

    def _is_encrypted(self, name: str, value: Any) -> bool:
        """Whether the field has a token under a marked name: its own, or one at any depth in it."""
        if not self._marked or not _mentions_token(value):
            return False
        return holds_token(paths.found_in(value, paths.below(self._marked, name)))

    def _opened(self, name: str, value: Any) -> Any:
        """A log that rowmill has written before is checked in clear, and never encrypted twice."""
        if not self._is_encrypted(name, value):
            return value
        if self._keys is None:
            self._encrypted.add(name)
            self._note(STILL_ENCRYPTED, name)
            return value
        try:
            return paths.changed(value, paths.below(self._marked, name), partial(_decrypted, self._keys))
        except (Undecryptable, paths.Unchangeable) as error:
            raise BadLog(str(error), name) from None

    def _refuse_new_marks(self, log: Log) -> None:
        """The log cannot choose what is encrypted, but it can show that this schema is too old to know."""
        marks: Any = log.meta.get("_$encryptionFields")
        for name, value in [*log.header.items(), *log.body.items()] if isinstance(marks, list) else ():
            if name in marks and value not in (None, "") and not self._is_marked(name):
                raise BadLog("is encrypted in the log's revision, which is newer than the schema", name)


def holds_token(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(holds_token, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and looks_encrypted(value)


def _mentions_token(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_mentions_token, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and TOKEN_MARK in value


def _decrypted(keys: KeyRing, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decrypted(keys, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_decrypted(keys, each) for each in value]
    return keys.decrypt(value) if holds_token(value) else value


def _meet(demand: Demand, known: Record, older: bool) -> None:
    """An older revision's shuttle cannot have sent the body fields that were added since."""
    name = demand.field.name
    if (value := known.get(name)) is None or value == "":
        absent = demand.in_body and value is None
        if demand.may_be_empty or (absent and (older or demand.may_be_absent)):
            return
        if not demand.judges_empty:
            raise BadLog("missing from the body" if absent else "empty, and not nullable", name)
        value = None
    for check in demand.checks:
        try:
            passes = check.test(value, *map(known.get, check.reads))
        except MatchTimeout:
            raise BadLog("takes too long to match the rule's regex", check.field) from None
        if not passes:
            raise BadLog(check.reason, check.field)
