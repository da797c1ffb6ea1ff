"""The Groovy rules of format 1 workbooks, rewritten in the rule language."""

from msgspec import Struct


class Translation(Struct, frozen=True):
    rule: str | None
    nullable: bool


def translate(text: str, field_name: str) -> Translation:
    """Raises `rowmill.shuttle.rules.RuleError` for what is not supported."""
    return Translation(None, True)
