"""A log schema as YAML to go on editing: a line for each field and each event."""

from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import structs

from rowmill.shuttle.model import Event, LogField, LogSchema


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Only double quotes keep every kind of line end as it is.
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_log_schema(schema: LogSchema) -> str:
    head = ("id", "version", "revision", "description", "escaping", "log_key", "time_field", "partition")
    settings = {name: getattr(schema, name) for name in head}
    sections = [[f"{name}: {_inline(value)}" for name, value in settings.items() if value or value == 0]]
    lists = {
        "header": [line for field in schema.header for line in _field_lines(field)],
        "body": [line for field in schema.body for line in _field_lines(field)],
        "events": [f"- {_inline(_given(event))}" for event in schema.events],
        "codes": list(_code_lines(schema.codes)),
    }
    sections += [[f"{name}:", *(f"  {line}" for line in lines)] for name, lines in lists.items() if lines]
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _field_lines(field: LogField) -> Iterator[str]:
    settings = _given(field) | {"type": field.spelt_type}
    settings.pop("size", None)
    if not settings.pop("children", None):
        yield f"- {_inline(settings)}"
        return
    for index, (name, value) in enumerate(settings.items()):
        yield f"{' ' if index else '-'} {name}: {_inline(value)}"
    yield "  children:"
    yield from (f"    {line}" for child in field.children for line in _field_lines(child))


def _code_lines(codes: dict[str, dict[str, str]]) -> Iterator[str]:
    for name, values in codes.items():
        if any(values.values()):
            yield f"{_inline(name)}:"
            yield from (f"  {_inline(value)}: {_inline(text)}" for value, text in values.items())
        else:
            yield f"{_inline(name)}: {_inline(list(values))}"


def _given(part: LogField | Event) -> dict[str, Any]:
    """Without what is at its default, and with the description last."""
    settings = sorted(structs.asdict(part).items(), key=lambda setting: setting[0] == "description")
    return {name: value for name, value in settings if value}


def _inline(value: Any) -> str:
    """As an item of a list, since a text on its own would be ended as a document."""
    options: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False}
    return str(yaml.dump([value], Dumper=_Dumper, width=1 << 30, **options))[1:-2]
