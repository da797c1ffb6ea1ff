"""One mapping of a log schema, read a setting at a time. A bad setting is noted, and counts as absent."""

from collections.abc import Collection, Mapping
from typing import Any

from rowmill.config.document import Path
from rowmill.model.errors import suggestion
from rowmill.model.values import text_of
from rowmill.shuttle.schemas.mistakes import Mistakes

_FLAGS = dict.fromkeys(["true", "yes", "y"], True) | dict.fromkeys(["false", "no", "n", ""], False)


class Settings:
    def __init__(self, data: Any, path: Path, mistakes: Mistakes) -> None:
        self.path = path
        self.mistakes = mistakes
        self.is_mapping = isinstance(data, Mapping)
        self.given = {plain(name): value for name, value in data.items()} if self.is_mapping else {}

    def refuse(self, name: str, text: str) -> None:
        self.mistakes.add((*self.path, name), text)

    def allow(self, known: Collection[str], owner: str) -> None:
        for name, value in self.given.items():
            if name not in known:
                # Between YAML's braces, a comma ends a bare value, and what follows becomes a name.
                cut = "; a value that holds a comma needs quotes" if value is None else ""
                self.refuse(name, f"{owner} has no setting {name}: {suggestion(name, known)}{cut}")

    def text(self, name: str) -> str:
        return self.as_text(self.given.get(name), (*self.path, name))

    def flag(self, name: str) -> bool:
        text = self.text(name).strip()
        if text.lower() not in _FLAGS:
            self.refuse(name, f"{name} is true or false (Y or N), not {text}")
        return _FLAGS.get(text.lower(), False)

    def items(self, name: str) -> list[tuple[Path, Any]]:
        """A single value counts as a list of one."""
        value = self.given.get(name)
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [((*self.path, name, index), item) for index, item in enumerate(values)]

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(self.as_text(item, path) for path, item in self.items(name))

    def inner(self, name: str) -> "Settings":
        inner = Settings(self.given.get(name) or {}, (*self.path, name), self.mistakes)
        if not inner.is_mapping:
            self.refuse(name, f"{name} takes a mapping, as name: value")
        return inner

    def as_text(self, value: Any, path: Path) -> str:
        if isinstance(value, Mapping | list | tuple):
            name = next(part for part in reversed(path) if isinstance(part, str))
            self.mistakes.add(path, f"{name} takes text here: put it in quotes")
            return ""
        return plain(value)


def plain(value: Any) -> str:
    return str(value) if isinstance(value, str) else text_of(value) or ""
