"""The mistakes in a log schema, gathered so that they can be told together."""

import re
from collections.abc import Callable
from typing import Any

from rowmill.config.document import Path
from rowmill.model.errors import UsageError


class Mistakes:
    def __init__(self, name: str, location: Callable[..., str]) -> None:
        """`location(*path)` names the line or cell of a setting."""
        self._name = name
        self._location = location
        self._found: list[tuple[str, str]] = []

    def add(self, path: Path, text: str) -> None:
        self.add_at(self._location(*path), text)

    def add_at(self, location: str, text: str) -> None:
        self._found.append((location, " ".join(text.splitlines())))

    def raise_any(self) -> None:
        found = sorted(dict.fromkeys(self._found), key=lambda mistake: _reading_order(mistake[0]))
        lines = [f"{location}: {text}" for location, text in found]
        if len(lines) > 1:
            lines.insert(0, f"{self._name} has {len(lines)} mistakes:")
        if lines:
            raise UsageError("\n  ".join(lines), placed=True)


def _reading_order(location: str) -> Any:
    found = re.fullmatch(r"(.*?)([A-Z]*)([0-9]+)", location)
    return (found[1], int(found[3]), len(found[2]), found[2]) if found else (location, 0, 0, "")
