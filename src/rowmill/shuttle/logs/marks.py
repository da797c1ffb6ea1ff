"""Which keys of a log its schema's encryption marks take."""

from rowmill.core.protocols import FieldPath
from rowmill.shuttle.model import BODY, LogSchema
from rowmill.steps.paths import Exact, path_of


def marked_names(schema: LogSchema) -> list[str]:
    """A name takes its other spellings too, unless that could reach a field which the schema leaves clear."""
    clear = [BODY, *(name for name, field in schema.fields.items() if not field.encrypt)]
    taken = {path_of([name]) for name in clear}
    return [Exact(name) if "." in name or path_of([name]) in taken else name for name in schema.encrypted]


def marked_paths(schema: LogSchema) -> list[FieldPath]:
    """A marked header is as secret where a client has put it in the body."""
    names, header = marked_names(schema), {field.name for field in schema.header}
    return [*((name,) for name in names if name in header), *((Exact(BODY), name) for name in names)]
