"""Which of two values of `log_version` is the older."""

import re
from functools import lru_cache


@lru_cache(maxsize=1024)
def is_older(one: str, other: str) -> bool:
    """By version; and by revision, where that does not tell."""
    (version, revision), (other_version, other_revision) = _numbers(one), _numbers(other)
    if version and other_version and version != other_version:
        return version < other_version
    return bool(revision and other_revision) and revision < other_revision


def _numbers(log_version: str) -> list[list[int]]:
    """The numbers in a log's version and in its revision. The earliest shuttles have no revision."""
    version, _, revision, *_ = [*log_version.split(":"), "", ""]
    return [[int(each) for each in re.findall(r"[0-9]{1,18}", part)] for part in (version, revision)]
