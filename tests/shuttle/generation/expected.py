"""What a shuttle must give for a case, by the definitions in `rowmill.shuttle.wire`."""

import math

from rowmill.shuttle import wire
from rowmill.shuttle.model import WIRE_BODY
from tests.shuttle.generation.edges import Set, SetBodyOf


def line(schema, case):
    header, body = _log(schema, case)
    escape = wire.escape_as_sentinel if schema.escaping == "sentinel" else wire.escape
    cells = [escape(value) if isinstance(value, str) else wire.json_text(value) for value in header.values()]
    members = [f"{wire.json_text(name)}:{wire.json_text(value)}" for name, value in body.items()]
    return "\t".join([*cells, "{" + ",".join(members) + "}"])


def client_json(schema, case):
    header, body = _log(schema, case)
    if schema.escaping == "sentinel":
        for name, value in header.items():
            if isinstance(value, str) and name not in schema.encrypted:
                header[name] = wire.escape_as_sentinel(value)
    return wire.json_text({**header, WIRE_BODY: body, "sentinel_meta": schema.meta})


def non_finite(schema, case):
    values = _values(schema, case)
    return [name for name in schema.fields if _holds_non_finite(values.get(name))]


def _values(schema, case):
    values = {schema.version_field: schema.log_version}
    for step in case:
        if isinstance(step, Set):
            values[step.field.name] = step.value
            continue
        values = {field.name: values.get(field.name) for field in schema.header}
        if isinstance(step, SetBodyOf):
            for name, part in zip(schema.log_key, step.event.key, strict=True):
                values[name] = int(part) if part and schema.fields[name].type == "long" else part
            values.update(zip(step.event.body, step.values, strict=True))
    return values


def _log(schema, case):
    values = {name: _clean(value) for name, value in _values(schema, case).items()}
    header = {f.name: "" if values.get(f.name) is None else values[f.name] for f in schema.header}
    body = {}
    for field in schema.body:
        value = values.get(field.name)
        if value is not None and (value or field.shape in ("scalar", "json")):
            escaped = schema.escaping == "sentinel" and isinstance(value, str)
            body[field.name] = wire.escape_as_sentinel(value) if escaped else value
    return header, body


def _clean(value):
    if isinstance(value, str):
        return "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in value)
    if isinstance(value, dict):
        return {_clean(key): _clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_clean, value))
    return None if _holds_non_finite(value) else value


def _holds_non_finite(value):
    if isinstance(value, dict | list):
        return any(map(_holds_non_finite, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and not math.isfinite(value)
