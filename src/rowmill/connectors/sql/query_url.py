"""The `query` of a database's URL, which users type as SQL at least as often as they encode it."""

import re
from urllib.parse import unquote

from rowmill.model.errors import UsageError
from rowmill.support.location import Location

_ENCODE = "write all of it with escapes, such as %20 for a space and %25 for %, or give it in a pipeline file"


def query_in(location: Location) -> str:
    """Return a URL's `query`. One that has a space is SQL as it was typed, with its `+`, `%` and `#`.

    Decoded as a form is, `SELECT price+tax` would be valid SQL for the wrong column.
    """
    found = re.search(r"[?&]query=([^&]*)", location.text)
    given = found[1] if found else ""
    is_typed = any(map(str.isspace, given))
    if "&" in location.url.fragment:
        raise UsageError(f"the # in the URL of {location} hides the parameters after it: write it as %23")
    if is_typed and (escape := re.search("%[0-9A-Fa-f]{2}", given)):
        raise UsageError(f"the query has spaces and {escape[0]}, which may be SQL or an escape: {_ENCODE}")
    if is_typed:
        return given
    return unquote(given if "%20" in given else given.replace("+", " "))
