"""Which keys of a log its schema's encryption marks take."""

import re

from rowmill.core.protocols import FieldPath
from rowmill.shuttle.model import BODY, LogField, LogSchema
from rowmill.steps.paths import Deep, Exact, path_of


def marked_names(schema: LogSchema) -> list[Deep]:
    """A name takes its other spellings too, unless that could reach a field which the schema leaves clear.

    It is also taken at any depth of what the schema does not describe: an unknown key, or a json field.
    """
    clear = [BODY, *(name for name, field in schema.fields.items() if not field.encrypt)]
    taken = {path_of([name]) for name in clear}
    return [
        Deep.of(
            Exact(name) if "." in name or path_of([name]) in taken else name,
            [field.name for field in schema.body if field.shape != "json" or _has_child(field, name)],
        )
        for name in schema.encrypted
    ]


def marked_paths(schema: LogSchema) -> list[FieldPath]:
    """A marked header is as secret where a client has put it in the body."""
    marks, header = marked_names(schema), {field.name for field in schema.header}
    return [*((mark.name,) for mark in marks if mark in header), *((Exact(BODY), mark) for mark in marks)]


def _has_child(field: LogField, name: str) -> bool:
    keys = (key for child in field.children for key in re.split(r"[.\[]", child.name[len(field.name) :]))
    return path_of([name]) in (path_of([key]) for key in keys)
