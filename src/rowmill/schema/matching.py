"""What a schema's `fieldsMatch` demands of an input's columns."""

from collections.abc import Mapping, Sequence

from rowmill.model.errors import RowmillError
from rowmill.model.schema import Schema

MAX_NAMES_SHOWN = 10


def allows_missing(schema: Schema) -> bool:
    """Whether a header may lack some of the schema's fields."""
    return schema.fields_match in ("superset", "partial")


def check_extras(schema: Schema, source: str, extras: Sequence[str]) -> None:
    """Raises if there are `extras`, columns outside the schema, and it allows none."""
    if extras and schema.fields_match in ("exact", "equal", "superset"):
        raise RowmillError(
            f"{source} has columns outside the schema: {', '.join(extras[:MAX_NAMES_SHOWN])}. "
            f"Add them to it, or take out its fieldsMatch: {schema.fields_match}"
        )


def check_header(schema: Schema, source: str, header: Sequence[str], found: Mapping[str, str]) -> None:
    """Raises for a header whose order or overlap is wrong. `found` has the column of each matched field."""
    if schema.fields_match == "partial" and not found:
        raise RowmillError(
            f"{source} has none of the schema's fields, and fieldsMatch: partial needs one. "
            f"The header was read as {', '.join(header[:MAX_NAMES_SHOWN])}; --header-row can name another"
        )
    if schema.fields_match == "exact":
        matched = set(found.values())
        in_header = [column for column in header if column in matched]
        for (name, wanted), column in zip(found.items(), in_header, strict=True):
            if column != wanted:
                raise RowmillError(
                    f"{source} has the column {column} where the schema has {name}, and fieldsMatch: exact "
                    "needs the same order. Reorder them, or set fieldsMatch: equal"
                )
