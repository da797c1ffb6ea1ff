"""What a schema's `fieldsMatch` demands of an input's columns."""

from collections.abc import Mapping, Sequence

from rowmill.model.batch import Origin
from rowmill.model.errors import RowmillError
from rowmill.model.message import ColumnNames, Message, Public
from rowmill.model.reject import Layout
from rowmill.model.schema import Schema

MAX_NAMES_SHOWN = 10


def allows_missing(schema: Schema) -> bool:
    """Whether a header may lack some of the schema's fields."""
    return schema.fields_match in ("superset", "partial")


def check_extras(schema: Schema, source: str, extras: Sequence[str]) -> None:
    """Raise if there are `extras`, columns outside the schema, and the schema allows none."""
    if extras and schema.fields_match in ("exact", "equal", "superset"):
        raise outside_the_schema(source, extras, f"take out its fieldsMatch: {schema.fields_match}")


def outside_the_schema(source: str, extras: Sequence[str], remedy: str) -> RowmillError:
    template = "{} has columns outside the schema: {}. Add them to it, or {}"
    return RowmillError(Message(template, Public(source), _listed(extras), Public(remedy)))


def header_as_read(header: Sequence[str], layout: Layout) -> Message:
    was_found = layout.header is not None and "--header-row" not in (layout.spent_flags or "")
    advice = "; --header-row can name another" if was_found else ""
    return Message("The header was read as {}{}", _listed(header), Public(advice))


def _listed(columns: Sequence[str]) -> ColumnNames:
    return ColumnNames(", ".join(columns[:MAX_NAMES_SHOWN]))


def check_header(schema: Schema, origin: Origin, header: Sequence[str], found: Mapping[str, str]) -> None:
    """Raise for a header whose order or overlap is wrong. `found` has the column of each matched field."""
    source = origin.source
    if schema.fields_match == "partial" and not found:
        template = "{} has none of the schema's fields, and fieldsMatch: partial needs one. {}"
        raise RowmillError(Message(template, Public(source), header_as_read(header, origin.layout)))
    if schema.fields_match == "exact":
        matched = set(found.values())
        in_header = [column for column in header if column in matched]
        for (name, wanted), column in zip(found.items(), in_header, strict=True):
            if column != wanted:
                template = (
                    "{} has the column {} where the schema has {}, and fieldsMatch: exact "
                    "needs the same order. Reorder them, or set fieldsMatch: equal"
                )
                raise RowmillError(Message(template, Public(source), ColumnNames(column), Public(name)))
