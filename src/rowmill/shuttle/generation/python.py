"""The Python shuttle: one module that needs no library."""

import keyword
import re

from rowmill.shuttle import wire
from rowmill.shuttle.generation.naming import class_name, event_methods, field_names
from rowmill.shuttle.generation.templating import fill
from rowmill.shuttle.model import LogField, LogSchema

_API = (
    "bodyToString clearBody getBody getEscapedValue getNonFiniteFields getSentinelMeta headerToString "
    "setBodyByJSonString toHBString toJSONObject toJSONString toShuttleObject toString"
)
# A method would hide these from the annotations and decorators of the methods after it.
_USED_IN_THE_CLASS = "Any Mapping Self dict float int list object self staticmethod str"
_RESERVED = {*keyword.kwlist, *_API.split(), *_USED_IN_THE_CLASS.split()}
_SCALARS = {"string": "str", "long": "int", "double": "float"}


def setters(schema: LogSchema) -> dict[str, str]:
    return field_names(schema, _RESERVED, barred_starts=("_", class_name(schema)))


def files(schema: LogSchema) -> dict[str, str]:
    text = fill(
        "python.py.jinja",
        schema,
        {"literal": _literal, "member": _member, "docstring": _docstring, "hint": _hint},
        names=setters(schema),
        methods=event_methods(schema),
        scalars=_SCALARS,
    )
    stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name(schema).removesuffix("SentinelShuttle")).lower()
    return {f"{stem}_sentinel_shuttle.py": text}


def _hint(field: LogField) -> str:
    scalar = f"{_SCALARS[field.scalar]} | None"
    collections = {
        "list": f"_Items[{scalar}]",
        "map": f"Mapping[str, {scalar}]",
        "json": "Mapping[str, object]",
    }
    return scalar if field.shape == "scalar" else f"{collections[field.shape]} | None"


def _literal(value: object) -> str:
    return f'"{repr(value)[1:-1]}"' if isinstance(value, str) and '"' not in value else repr(value)


def _member(name: str, expression: str) -> str:
    """An f-string for one member of the body, after a comma."""
    key = wire.json_text(name).replace("{", "{{").replace("}", "}}")
    return "f" + repr(f",{key}:{{{expression}}}")


def _docstring(lines: list[str]) -> str:
    text = re.sub(r'\\|"(?="|\Z)', r"\\\g<0>", "\n".join(lines))
    return f'"""{text}\n"""' if len(lines) > 1 else f'"""{text}"""'
