"""The Swift shuttle."""

from rowmill.shuttle.generation.naming import class_name, event_methods, field_names
from rowmill.shuttle.generation.templating import fill
from rowmill.shuttle.model import LogField, LogSchema

_RESERVED = """
    as associatedtype async await borrowing break case catch class consuming continue default defer deinit
    do else enum extension fallthrough false fileprivate for func guard if import in init inout internal is
    let nil operator precedencegroup private protocol public repeat rethrows return self static struct
    subscript super switch throw throws true try typealias var where while Any Double Error Failure Int
    Protocol Self String Type _log logVersion bodyToString clearBody getBody getEscapedValue
    getNonFiniteFields getSentinelMeta headerToString setBodyByJSonString toDictionary toHBString
    toJSONString toString
"""
_SCALARS = {"string": "String", "long": "Int", "double": "Double"}
# With optional items a collection can hold nulls, and Swift still takes a plain [Int] for it.
_SHAPES = {"scalar": "{}?", "list": "[{}?]?", "map": "[String: {}?]?", "json": "[String: Any?]?"}


def files(schema: LogSchema) -> dict[str, str]:
    text = fill(
        "swift.swift.jinja",
        schema,
        {"literal": _literal, "type": _type},
        names=setters(schema),
        methods=event_methods(schema),
    )
    return {f"{class_name(schema)}.swift": text}


def setters(schema: LogSchema) -> dict[str, str]:
    return field_names(schema, set(_RESERVED.split()), barred_starts=(class_name(schema),))


def _type(field: LogField) -> str:
    return _SHAPES[field.shape].format(_SCALARS[field.scalar])


def _literal(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "nil" if value is None else repr(value)
    text = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in text) + '"'
