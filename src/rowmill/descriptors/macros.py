r"""Expands `\name` and `\name{argument}`. A name has two or more characters, so `\d` and `\n` pass."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping

from msgspec import structs

from rowmill.descriptors.document import Node, Place
from rowmill.model.errors import suggestion

Macro = str | Callable[..., str]
MAX_LENGTH = 1 << 24
TOO_LONG = f"macros make a text of more than {MAX_LENGTH:,} characters"
MAX_ARGUMENT_LENGTH = 1 << 18
"""Each of hundreds of nested calls may go through the whole of it."""

_CALL = r"\\(?:([\\+\n])|([A-Za-z_][A-Za-z_0-9]+))"
_IN_TEXT = re.compile(_CALL)
_IN_ARGUMENT = re.compile(rf"{_CALL}|\\[{{}}]|}}")
_NEXT_ARGUMENT = re.compile(r"\s*\{")
_ESCAPES = {"\\": "\\", "+": "", "\n": " "}


class Macros:
    """`unknown` gives the text for a macro that no scope has. Without it, that is an error."""

    def __init__(
        self,
        own: Mapping[str, Macro],
        outer: Macros | None = None,
        unknown: Callable[[str], str] | None = None,
    ) -> None:
        self.own = dict(own)
        self._outer = outer
        self._unknown = unknown

    def expand(self, text: str, place: Place) -> str:
        return self.expanded(Node("", place, text=text)).text if "\\" in text else text

    def expanded(self, node: Node) -> Node:
        """With its text expanded, and each line still tied to the one that it was written on."""
        if "\\" not in node.text:
            return node
        pieces, lines, index, size = [], [node.line_of(0)], 0, 0
        for written, piece in self._pieces(node):
            count = piece.count("\n")
            lines += [node.line_of(index + (step + 1) * (piece is written)) for step in range(count)]
            index += written.count("\n")
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_LENGTH:
                raise node.error(TOO_LONG)
        return structs.replace(node, text="".join(pieces), text_lines=node.text_lines and lines)

    def _pieces(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each stretch as it is written, and as it is expanded."""
        text, position, index = node.text, 0, 0
        while call := _IN_TEXT.search(text, position):
            plain = text[position : call.start()]
            yield plain, plain
            index += plain.count("\n")
            place = Place(node.place.file, node.line_of(index))
            try:
                value, position = self._call(call, place)
            except RecursionError:
                raise place.error("macros are nested too deep, or one calls itself") from None
            index += text.count("\n", call.start(), position)
            yield text[call.start() : position], value
        rest = text[position:]
        yield rest, rest

    def _call(self, call: re.Match[str], place: Place) -> tuple[str, int]:
        """Return a macro call's value, and the offset at which the call ends."""
        escape, name = call.groups()
        if escape:
            return _ESCAPES[escape], call.end()
        macro, position = self._find(name), call.end()
        if macro is None:
            if self._unknown:
                value = self._unknown(name)
                if value == call[0] and call.string.startswith("\\", position):
                    value += "\\+"  # the value of what follows must not lengthen its name
                return value, position
            raise place.error(
                f"there is no macro \\{name} here (a backslash is written \\\\): "
                + suggestion(name, self._names())
            )
        if isinstance(macro, str):
            return macro, position
        signature, text = inspect.signature(macro), call.string
        arguments: list[str] = []
        while len(arguments) < len(signature.parameters) and (start := _NEXT_ARGUMENT.match(text, position)):
            argument, position = self._argument(text, start.end(), place)
            arguments.append(argument)
        try:
            return macro(*signature.bind(*arguments).args), position
        except (TypeError, ValueError, LookupError, OverflowError, re.error) as error:
            raise place.error(f"\\{name}: {error}") from None

    def _argument(self, text: str, position: int, place: Place) -> tuple[str, int]:
        value = ""
        while found := _IN_ARGUMENT.search(text, position):
            value += text[position : found.start()]
            if found[0] == "}":
                return value, found.end()
            piece, position = self._call(found, place) if found.lastindex else (found[0][1], found.end())
            if len(value := value + piece) > MAX_ARGUMENT_LENGTH:
                raise place.error(f"macros make an argument of more than {MAX_ARGUMENT_LENGTH:,} characters")
        raise place.error("a macro's argument has no closing brace")

    def _find(self, name: str) -> Macro | None:
        return self.own.get(name) if name in self.own or not self._outer else self._outer._find(name)

    def _names(self) -> list[str]:
        return [*self.own, *(self._outer._names() if self._outer else ())]
