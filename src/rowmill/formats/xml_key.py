"""Which elements of an XML document are its records: those that `--records-key` names, or the only choice."""

import re
from collections import Counter

from rowmill.formats.xml_scan import tags
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public

Path = tuple[str, ...]
"""The names of an element's ancestors from the root, and then its own."""

SAMPLE_BYTES = 256 << 10
"""How much of a document is looked at to find its records."""
MAX_CANDIDATES = 6

_EXPORTED = re.compile(rb"\s*<\?rowmill records-key (\S+)\?>")


class RecordsKey:
    """A name, or the end of a path with `/` or `.` between its names. With a leading `/`, a whole path."""

    def __init__(self, key: str) -> None:
        self.text = key
        key = key.strip().strip("<>").rstrip("/")
        start = "^" if re.match("/[^/]", key) else ""
        steps = [
            re.escape(step).replace(r"\.", "(?:[.]|/(?:[^/:]+:)?)") for step in key.lstrip("/").split("/")
        ]
        self._path = re.compile(start + "".join(f"/(?:[^/:]+:)?{step}" for step in steps) + "$")
        last_word = re.escape(re.split("[/.]", key)[-1].encode(errors="replace"))
        self.name_pattern = rb"(?:[^\s<>/!?]*[:.])?%s(?=[\s/>])" % last_word
        """Matches every name that a record may have, and some others."""

    def matches(self, path: Path) -> bool:
        return self._path.search(whole(path)) is not None


def whole(path: Path) -> str:
    return "/" + "/".join(path)


def instruction(path: Path) -> str:
    """Return the line by which exported rejects say where their records are, even if there is only one."""
    return f"<?rowmill records-key {whole(path)}?>"


def settled_key(name: str, head: bytes, max_depth: int) -> RecordsKey:
    """Return the key of a document that has one repeated element and nothing beside it, or else raise."""
    if exported := _EXPORTED.match(head):
        return RecordsKey(exported[1].decode(errors="replace"))
    counts = _counts(head[:SAMPLE_BYTES], max_depth)
    path: Path = ()
    while len(children := [each for each in counts if each[:-1] == path]) == 1:
        path = children[0]
        is_singular = len(path) == 2 and path[0] != path[1] and path[0].startswith(path[1])
        if (counts[path] > 1 and len(path) > 1) or is_singular:
            return RecordsKey(whole(path))
    if len(counts) <= 1:  # it is empty or is not XML, and reading it will tell which
        return RecordsKey(whole((*path, "*")))
    raise unsettled(
        name, counts, f" in its first {SAMPLE_BYTES >> 10} KiB" if len(head) > SAMPLE_BYTES else ""
    )


def unsettled(name: str, counts: Counter[Path], extent: str) -> RowmillError:
    """Return the error for a document that does not settle which of its elements are the records."""
    template = "{} does not tell which element is a record: {}"
    return RowmillError(Message(template, Public(name), candidates(counts, "pass --records-key", extent)))


def candidates(counts: Counter[Path], advice: str, extent: str = "") -> Public:
    """Advise the element that is most likely to be a record, and list the likeliest with their counts."""
    parents = {path[:-1] for path in counts}

    def rank(path: Path) -> tuple[bool, bool, int, int]:
        repeats = counts[path] > counts.get(path[:-1], 1)
        return not repeats, path not in parents, len(path) if repeats else -len(path), -counts[path]

    chosen = sorted(counts, key=rank)[:MAX_CANDIDATES]
    is_unique = sum(path[-1] == chosen[0][-1] for path in counts) == 1
    likeliest = chosen[0][-1] if is_unique else whole(chosen[0])
    listed = ", ".join(f"{'/'.join(path)} ({counts[path]:,})" for path in chosen)
    return Public(f"{advice} {likeliest}, or name another. It has{extent}: {listed}")


def _counts(sample: bytes, max_depth: int) -> Counter[Path]:
    """Count the elements at each path. An end tag closes all that were left open inside its element."""
    counts: Counter[Path] = Counter()
    path: Path = ()
    for tag, change in tags(sample):
        name = tag.decode(errors="replace")
        if change >= 0 and len(path) <= max_depth:
            counts[(*path, name)] += 1
            path += (name,) * change
        elif change < 0 and name in path:
            path = path[: len(path) - 1 - path[::-1].index(name)]
    return counts
