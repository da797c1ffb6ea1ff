"""What a schema asks of the fields of each event."""

from msgspec import Struct

from rowmill.shuttle.model import Event, LogField, LogSchema
from rowmill.shuttle.rules.checks import Check, checks_for

Key = tuple[str, ...]


class Demand(Struct, frozen=True):
    field: LogField
    in_body: bool
    checks: list[Check]
    may_be_empty: bool
    """Then an empty value skips the checks."""
    judges_empty: bool
    """Otherwise the checks decide about one, if this is set."""
    may_be_absent: bool


class Demands:
    """An event's are worked out when it is first met, since a schema may have hundreds."""

    def __init__(self, schema: LogSchema) -> None:
        self._schema = schema
        self._events = {event.key: event for event in schema.events}
        self._fields = schema.fields
        self._known: dict[Key | None, list[Demand]] = {}

    def of(self, key: Key) -> list[Demand] | None:
        """None for a key that no event has. A schema without events takes any, and any of its body fields."""
        event = self._events.get(key)
        if event is None and self._events:
            return None
        if (known := key if event else None) not in self._known:
            body = [self._fields[name] for name in event.body] if event else self._schema.body
            self._known[known] = [
                *(self._demand(field, event, in_body=False) for field in self._schema.header),
                *(self._demand(field, event, in_body=True) for field in body),
            ]
        return self._known[known]

    def _demand(self, field: LogField, event: Event | None, in_body: bool) -> Demand:
        schema = self._schema
        found = checks_for(field, event.rules.get(field.name, field.rule) if event else field.rule, schema)
        names_event = event is not None and field.name in schema.log_key
        if field.name == schema.partition:
            return Demand(field, in_body, found.checks, False, False, False)
        may_be_empty = field.nullable or names_event
        return Demand(field, in_body, found.checks, may_be_empty, found.judges_empty, in_body and not event)
