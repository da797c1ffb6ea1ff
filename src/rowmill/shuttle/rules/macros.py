"""The macros that stand for a regex."""

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}"
_GROUP = "[0-9a-fA-F]{1,4}"


def _last_groups(count: int) -> str:
    """The last two may be written as an IPv4 address."""
    return _GROUP * count if count < 2 else f"(?:{_GROUP}:){{{count - 2}}}(?:{_GROUP}:{_GROUP}|{_IPV4})"


def _first_groups(most: int) -> str:
    return f"(?:(?:{_GROUP}:){{0,{most - 1}}}{_GROUP})?" if most else ""


_IPV6 = "|".join([_last_groups(8), *(f"{_first_groups(7 - n)}::{_last_groups(n)}" for n in range(8))])
_RESOLUTION = r"[0-9]+\*[0-9]+"

MACROS = {
    "$word": r"\S+",
    "$ip": f"{_IPV4}|{_IPV6}",
    "$resolution": _RESOLUTION,
    "$resolusion": _RESOLUTION,  # Sentinel's own spelling.
    "$url": r"[A-Za-z][A-Za-z0-9+.-]*://[^\s/?#]\S*",
    "$mdn": "01[0-9]-[0-9]{3,4}-[0-9]{4}",
}
