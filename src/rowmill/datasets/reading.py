"""The reading options that an upload may carry."""

from collections.abc import Mapping
from typing import Any

from rowmill.config.options import parse_options
from rowmill.database.refusals import Refusal
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import UsageError

READING_OPTIONS = (
    "sheet",
    "header_row",
    "skip_footer",
    "encoding",
    "separator",
    "quote",
    "escape",
    "records_key",
    "multiline",
)
"""The limits on a record's size are not among them, since those protect the server."""


def checked_reading(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with their proper types. Raises `Refusal` for an unknown name or a bad value."""
    if not given.keys() <= set(READING_OPTIONS):
        raise Refusal(f"the reading options of an upload are {', '.join(READING_OPTIONS)}")
    try:
        options = parse_options(ReadOptions, given, "the upload")
    except UsageError as error:
        raise Refusal(str(error)) from None
    return {name: getattr(options, name) for name in given}
