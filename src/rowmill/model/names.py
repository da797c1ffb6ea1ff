"""Field names as people type them, and any text as the name of a file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import quote

MAX_NAME_LENGTH = 100
_SPACING = re.compile(r"[\s_\-\u200b\ufeff]+")


class OnlyNames(tuple[str, ...]):
    """The `expected_names` of a step that leaves out every other column, whatever its cells hold."""


class AliasedNames(tuple[str, ...]):
    """The `expected_names` of a schema with aliases. `match_names` finds each under its other names too."""

    aliases: dict[str, str]
    """Each other name, with the one that it stands for."""


@lru_cache(maxsize=1 << 15)
def folded(name: str) -> str:
    """Return a name without case and spacing, so that `Order ID`, `order_id` and `OrderId` are equal."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold() or name


def match_names(wanted: Sequence[str], present: Iterable[str]) -> dict[str, str]:
    """Return the spelling of each wanted name that is present. Exact spellings are paired first."""
    left = dict.fromkeys(present)
    found = {name: name for name in wanted if name in left}
    if len(found) < len(wanted):
        by_fold: dict[str, list[str]] = {}
        for name in left:
            if name not in found:
                by_fold.setdefault(folded(name), []).append(name)
        for name in wanted:
            if name not in found and (spellings := by_fold.get(folded(name))):
                found[name] = spellings.pop(0)
    if isinstance(wanted, AliasedNames):
        for alias, spelling in match_names(list(wanted.aliases), left).items():
            found.setdefault(wanted.aliases[alias], spelling)
    return {name: found[name] for name in wanted if name in found}


def safe_name(text: str) -> str:
    """Return text as a file name: percent-encoded, and cut short with a digest if it is too long."""
    escaped = re.sub(r"^\.|\.$|^_(?=_HIVE)", lambda mark: f"%{ord(mark[0]):02X}", quote(text, safe=""))
    if len(escaped) <= MAX_NAME_LENGTH:
        return escaped
    import hashlib

    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return f"{re.sub('%.?$', '', escaped[: MAX_NAME_LENGTH - 17])}~{digest}"
