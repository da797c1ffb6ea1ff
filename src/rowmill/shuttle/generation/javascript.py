"""The JavaScript shuttle: a script that `require` can load too, an ES module, and declarations for each."""

import json
import re
from collections.abc import Callable

from rowmill.shuttle.generation.naming import capitalised, class_name, event_methods, field_names
from rowmill.shuttle.generation.templating import fill
from rowmill.shuttle.model import LogField, LogSchema

_KEYWORDS = (
    "arguments await break case catch class const continue debugger default delete do else enum eval export "
    "extends false finally for function if implements import in instanceof interface let new null package "
    "private protected public return static super switch this throw true try typeof var void while with yield"
)
# What follows `get` or `set` in the methods that every shuttle has.
_API = (
    "ActionKeyFields BodyByJSonString BodyFields BodyLayout HeaderFields ImmutableJSONObject NonFiniteFields "
    "SentinelMeta"
)
_SCALARS = {"string": "string", "long": "number | bigint", "double": "number"}


def accessors(schema: LogSchema) -> dict[str, str]:
    """What follows `get` and `set` for each field."""
    return field_names(schema, _API.split(), barred_starts=("BodyOf",), spell=capitalised)


def files(schema: LogSchema) -> dict[str, str]:
    filters: dict[str, Callable[..., str]] = {"literal": _literal, "jsdoc": _jsdoc, "hint": _hint}
    context = {
        "names": accessors(schema),
        "parameters": field_names(schema, _KEYWORDS.split()),
        "methods": event_methods(schema),
    }
    return {
        f"{class_name(schema)}.{ending}": fill(template, schema, filters, es_module=es_module, **context)
        for ending, template, es_module in (
            ("js", "javascript.js.jinja", False),
            ("d.ts", "javascript.d.ts.jinja", False),
            ("mjs", "javascript.js.jinja", True),
            ("d.mts", "javascript.d.ts.jinja", True),
        )
    }


def _hint(field: LogField) -> str:
    scalar = _SCALARS[field.scalar]
    collections = {"list": f"Items<{scalar}>", "map": f"Entries<{scalar}>", "json": "JsonObject"}
    return collections.get(field.shape, scalar)


def _literal(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 2**53:
        return f'BigInt("{value}")'
    # Inside a page's script element, `</script` and `<!--` are markup even in a string.
    text = json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def _jsdoc(lines: list[str]) -> str:
    """A backslash breaks up what would end the comment or a script element, or begin a tag."""
    lines = [re.sub(r"(?<=[*<])(?=/)|(?<=<)(?=!--)|(?<![\w(])(?=@)", r"\\", line) for line in lines]
    if len(lines) == 1:
        return f"/** {lines[0]} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])
