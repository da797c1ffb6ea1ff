"""Which keys of a log its schema's encryption marks take."""

from rowmill.model.protocols import FieldPath
from rowmill.shuttle.model import BODY, LogSchema
from rowmill.steps.paths import Deep, Exact, path_of


def marked_names(schema: LogSchema) -> list[Deep]:
    """A marked name is taken at any depth, and in any spelling but that of a field which is not marked."""
    clear = [BODY, *(name for name, field in schema.fields.items() if not field.encrypt)]
    return [
        Deep.of(Exact(name) if "." in name else name, [other for other in clear if _ends_in(other, name)])
        for name in schema.encrypted
    ]


def marked_paths(schema: LogSchema) -> list[FieldPath]:
    """A marked header is as secret where a client has put it in the body."""
    marks, header = marked_names(schema), {field.name for field in schema.header}
    return [*((mark,) for mark in marks if mark in header), *((Exact(BODY), mark) for mark in marks)]


def _ends_in(key: str, name: str) -> bool:
    return path_of([key]).rpartition(".")[2] == path_of([name])
