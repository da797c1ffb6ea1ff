"""What a field's values must pass, beyond having the right type."""

from collections.abc import Callable

from msgspec import Struct

from rowmill.shuttle.model import LogField, LogSchema


class Check(Struct, frozen=True):
    field: str
    reason: str
    test: Callable[..., object]
    reads: tuple[str, ...] = ()


class FieldChecks(Struct, frozen=True):
    judges_empty: bool
    checks: list[Check]


def checks_for(field: LogField, rule: str | None, schema: LogSchema) -> FieldChecks:
    return FieldChecks(False, [])


def mistakes_in(field: LogField, rule: str | None, schema: LogSchema) -> list[str]:
    return []
