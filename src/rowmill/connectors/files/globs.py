"""Matching a glob against the names in a listing: a remote store's, or an archive's."""

import re
from fnmatch import fnmatchcase

# As Hive and Spark have it: _SUCCESS and _temporary/ hold no records, but the partition _id=1/ does.
_BOOKKEEPING = re.compile(r"\.|_[^=]*$")


def matches_glob(parts: list[str], names: list[str], *, hidden: bool) -> bool:
    """Whether a path's names match a glob's parts, of which `**` stands for any number of folders.

    Unless `hidden`, a bookkeeping name is matched only by a part that begins as it does.
    """
    reached = {0}
    for name in names:
        for index, part in enumerate(parts):
            if part == "**" and index in reached:
                reached.add(index + 1)
        shown = hidden or not _BOOKKEEPING.match(name)
        fitting = [
            index
            for index, part in enumerate(parts)
            if index in reached and (shown or part[:1] == name[:1]) and fnmatchcase(name, part)
        ]
        reached = {index + 1 for index in fitting} | {index for index in fitting if parts[index] == "**"}
    return len(parts) in reached
