"""From the names in a source to the keys of its records: `mapKeys`, and spellings that differ."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rowmill.descriptors.document import Node
from rowmill.descriptors.grammars.base import Reading
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.names import folded


class KeyMap:
    def __init__(self, grammar: Node) -> None:
        self.maps: dict[str, str] = {}
        """From the source's name to the key."""
        if (node := grammar.one("mapKeys")) is None:
            return
        for child in node.children:
            if child.tag != "map":
                raise child.error(f"<mapKeys> has <map> elements, not <{child.tag}>")
            old = child.text.strip() or child.get("source") or child.get("src") or ""
            self._add(child, child.get("dest") or child.get("name") or child.need("key"), old)
        for pair in filter(str.strip, node.text.split(",")):
            new, _, old = pair.partition(":")
            self._add(node, new.strip(), old.strip())

    def _add(self, node: Node, new: str, old: str) -> None:
        if not new or not old:
            raise node.error(f"mapKeys needs pairs of new:old, and {new or old!r} is alone")
        if self.maps.setdefault(old, new) != new:
            raise node.error(f"mapKeys renames {old} twice: to {self.maps[old]} and to {new}")

    def renamed(self, record: dict[str, Any]) -> dict[str, Any]:
        return {self.maps.get(name, name): value for name, value in record.items()}

    def sought(self, reading: Reading) -> set[str]:
        """The names that a source is expected to have."""
        return set(reading.input_keys.wanted).difference(self.maps.values()).union(self.maps)

    def matched(self, record: dict[str, Any], reading: Reading, only_mapped: bool = False) -> dict[str, Any]:
        """Renamed, and with each wanted key that it spells in another way.

        The source's own spelling stays too, since code may compute a key.
        """
        result, keys = self.renamed(record), reading.input_keys
        unused: dict[str, list[str]] = {}
        for name in record:
            if name not in keys.mentioned and name not in keys.wanted and name not in self.maps:
                unused.setdefault(folded(name), []).append(name)
        for sought in sorted(self.maps if only_mapped else self.sought(reading)):
            if (key := self.maps.get(sought, sought)) in result:
                continue
            if sought.startswith("\ufeff") and sought[1:] in record:  # DaCHS leaves the byte-order mark in
                result[key] = record[sought[1:]]
            elif len(found := unused.get(folded(sought), [])) > 1:
                raise RowmillError(
                    Message(
                        "{}: {} could be {} or {}: spell it in the descriptor as the source does",
                        Public(reading.source_name),
                        Public(sought),
                        repr(found[0]),
                        repr(found[1]),
                    )
                )
            elif found:
                result[key] = record[found[0]]
                reading.warn("found under another spelling", [f"{sought} as {found[0]!r}"])
        return result

    def columns(self, names: Sequence[str], reading: Reading) -> dict[str, int]:
        """For each key, the index of its column."""
        repeated = [
            name
            for name, count in Counter(self.maps.get(each, each) for each in names).items()
            if count > 1 and name.strip()
        ]
        reading.warn("repeated names, of which the last column counts", _in_source(repeated, reading))
        found: dict[str, int] = self.matched({name: index for index, name in enumerate(names)}, reading)
        return dict(sorted(found.items(), key=lambda pair: pair[1]))


def _in_source(names: Iterable[str], reading: Reading) -> list[str]:
    return [f"{name} in {reading.source_name}" for name in names]
