"""A YAML or JSON file that a person wrote, with the line of everything in it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import msgspec

from rowmill.model.errors import UsageError, cannot
from rowmill.model.values import read_float, text_of
from rowmill.support.location import readable

if TYPE_CHECKING:
    import yaml

Path = tuple[str | int, ...]

MAX_VALUES = 1_000_000
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_VARIABLE = re.compile(r"(\$)?\$\{(\w+)\}")
_SURROGATE = re.compile(r"\\u[dD]")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class Document:
    """Bare words are typed as in JSON. YAML's own rules would make `NO` false, and `00123` the number 83."""

    def __init__(self, name: str, data: Any = None) -> None:
        self.name = name
        self.data = data
        self._lines: dict[Path, int] = {}
        self._text_lines: dict[Path, int] = {}

    @classmethod
    def read(cls, path: str) -> Self:
        document = cls(readable(path))
        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read()
        except OSError as error:
            raise UsageError(cannot(f"read {document.name}", error)) from error
        except UnicodeDecodeError:
            raise UsageError(f"{document.name} is not UTF-8: save it as that") from None
        document.data = document._parse(text)
        return document

    def place(self, *path: str | int) -> str:
        while path and path not in self._lines:
            path = path[:-1]
        return f"{self.name}, line {self._lines[path]}" if path else self.name

    def text_line(self, *path: str | int) -> int:
        """Return the line on which the text of the string at `path` begins."""
        return self._text_lines.get(path, 1)

    def error(self, path: Path, text: str) -> UsageError:
        return UsageError(f"{self.place(*path)}: {text}", placed=True)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Give a usage error the line of `path`, or of the option in it that the error names."""
        try:
            yield
        except UsageError as error:
            if error.placed:
                raise
            placed = self.error((*path, *filter(None, [error.option])), str(error))
            placed.traceback = error.traceback
            raise placed from error

    def _parse(self, text: str) -> Any:
        """Return the data of a file's text, and note the line of each value."""
        import yaml

        if text.lstrip()[:1] in "{[":
            # JSON may be indented with tabs, and has none in its strings; YAML allows neither.
            text = text.replace("\t", " ")
        try:
            root = yaml.compose(text, yaml.SafeLoader)
            return root and self._build(root, ())
        except RecursionError:
            raise UsageError(f"{self.name} is nested too deeply") from None
        except yaml.YAMLError as error:
            # PyYAML's own message quotes the line, which may hold a password.
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            line = f", line {mark.line + 1}" if mark else ""
            raise UsageError(
                f"{self.name}{line}: not valid YAML or JSON: {problem or 'a bad character'}. "
                "Check that this is the right file; indent with spaces, and quote a value that has a : or #"
            ) from None

    def _build(self, node: yaml.Node, path: Path) -> Any:
        import yaml

        if len(self._text_lines) > MAX_VALUES:
            raise UsageError(f"{self.name} has more than {MAX_VALUES:,} values")
        self._lines.setdefault(path, node.start_mark.line + 1)
        self._text_lines[path] = node.start_mark.line + 1 + (getattr(node, "style", None) in ("|", ">"))
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            # JSON spells a character beyond U+FFFF as two escapes, which PyYAML leaves apart.
            text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return text if node.style else _bare(text)
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else ""
            self._lines[(*path, name)] = key.start_mark.line + 1
            if name in mapping:
                raise self.error((*path, name), f"{name} is given twice: keep one")
            if name == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._build(value, path)
            else:
                mapping[name] = self._build(value, (*path, name))
        return merged | mapping


class LazyDocument(Document):
    """A document whose lines only errors need. If it is JSON, PyYAML, which is slow, reads it only then."""

    _unparsed: str | None = None

    def place(self, *path: str | int) -> str:
        if self._unparsed is not None:
            text, self._unparsed = self._unparsed, None
            super()._parse(text)
        return super().place(*path)

    def _parse(self, text: str) -> Any:
        try:
            data = json.loads(
                text,
                object_pairs_hook=_plain_object,
                parse_int=_bare,
                parse_float=_bare,
                parse_constant=_bare,
            )
        except (ValueError, RecursionError):
            return super()._parse(text)
        if _SURROGATE.search(text):
            return super()._parse(text)
        self._unparsed = text
        return data


class Setting(msgspec.Struct, frozen=True):
    """One value in a document, with its place."""

    document: Document
    path: Path
    value: Any
    folder: str
    """Where its relative paths start."""

    def inner(self, key: str | int) -> Setting:
        value = self.value.get(key) if isinstance(self.value, dict) else self.value[key]
        return Setting(self.document, (*self.path, key), value, self.folder)

    def items(self) -> list[Setting]:
        """Return a list's items; a single value counts as a list of one."""
        if isinstance(self.value, list):
            return [self.inner(index) for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def mapping(self) -> dict[str, Any]:
        if not isinstance(self.value, dict):
            name = self.path[-1] if self.path and isinstance(self.path[-1], str) else "the step"
            raise UsageError(f"{name} takes settings: indent them under it, each as name: value")
        return self.value

    def texts(self, kind: Any) -> Any:
        """Return the value as `kind`, which is made of strings: a bare 2024 is the text 2024."""

        def as_text(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: as_text(item) for key, item in value.items()}
            return list(map(as_text, value)) if isinstance(value, list) else text_of(value)

        try:
            return msgspec.convert(as_text(self.value), kind)
        except msgspec.ValidationError:
            shapes = {str: "text", list[str]: "a list of names", dict[str, str]: "a mapping, as name: value"}
            raise UsageError(
                f"{self.path[-1] if isinstance(self.path[-1], str) else 'the step'} takes {shapes[kind]}"
            ) from None

    def file(self) -> str:
        return os.path.join(self.folder, self.with_environment())

    def with_environment(self) -> Any:
        """Return the value, with each ${NAME} replaced by that variable. $${NAME} stays as ${NAME}."""
        if isinstance(self.value, dict):
            return {key: self.inner(key).with_environment() for key in self.value}
        if isinstance(self.value, list):
            return [item.with_environment() for item in self.items()]
        return _VARIABLE.sub(self._variable, self.value) if isinstance(self.value, str) else self.value

    def _variable(self, found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if found[2] not in os.environ:
            raise self.document.error(self.path, f"the environment variable {found[2]} is not set: export it")
        before, after = found.string[: found.start()], found.string[found.end() :]
        # As a URL's user, password or parameter, it must not be able to end that part of the URL.
        in_login = re.fullmatch(r"[^/]*://[^/@]*", before) and re.match(r"[^/]*@", after)
        in_query = re.fullmatch(r"[^/]*://.*[?&][^=&]+=", before)
        return quote(os.environ[found[2]], safe="") if in_login or in_query else os.environ[found[2]]


def _plain_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object, unless it has a key twice or YAML's merge key."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs) or "<<" in mapping:
        raise ValueError
    return mapping


def _bare(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return read_float(text) if number[1] or number[2] else int(text)
    return text
