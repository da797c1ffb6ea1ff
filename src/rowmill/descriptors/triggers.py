"""`ignoreOn` and the conditions inside it."""

from collections.abc import Callable, Mapping
from operator import contains
from typing import Any

from rowmill.descriptors import vocabulary
from rowmill.descriptors.column_types import ColumnType
from rowmill.descriptors.document import Node
from rowmill.descriptors.key_use import KeyUse
from rowmill.model.errors import RowmillError

Record = dict[str, Any]
Condition = Callable[[Record], bool]


class Bailed(RowmillError):
    pass


def trigger(
    node: Node,
    use: KeyUse,
    defaults: Mapping[str, Any] | None = None,
    has: Callable[[Record, str], bool] = contains,
) -> Condition:
    """Compile a trigger. It runs before `defaults` are added, so that keyMissing can hold for a column."""
    either = _condition(node, use, defaults or {}, has)

    def bail(record: Record) -> bool:
        if either(record):
            raise Bailed.public(f"the record meets an ignoreOn that says to bail ({node.place})")
        return False

    return bail if node.flag("bail") else either


def _condition(
    node: Node, use: KeyUse, defaults: Mapping[str, Any], has: Callable[[Record, str], bool]
) -> Condition:
    vocabulary.check(node)
    if node.tag in ("ignoreOn", "and", "not"):
        parts = [_condition(each, use, defaults, has) for each in node.all(*vocabulary.TRIGGERS)]
        test, negated = all if node.tag == "and" else any, node.tag == "not"
        return lambda record: test(part(record) for part in parts) != negated
    use.reads(key := node.need("key"))
    if node.tag in ("keyPresent", "keyMissing"):
        wanted = node.tag == "keyPresent"
        return lambda record: has(record, key) == wanted
    default = defaults.get(key)
    if node.tag == "keyNull":
        return lambda record: record.get(key, default) is None
    try:
        value = ColumnType.of(node.get("type", "text"), node).first()(node.get("value"))
    except (ValueError, TypeError) as error:
        raise node.error(f"value is {error}") from None
    return lambda record: (key in record or key in defaults) and bool(record.get(key, default) == value)
