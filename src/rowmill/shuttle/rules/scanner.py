"""A position in the text of a rule, which the parsers move forward."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rowmill.shuttle.rules import RuleError

MAX_LENGTH = 50_000
MAX_DEPTH = 40


class Scanner:
    def __init__(self, text: str, at: int = 0) -> None:
        if len(text) > MAX_LENGTH:
            raise RuleError(f"a rule has at most {MAX_LENGTH:,} characters; put long lists in a code list")
        self.text = text
        self.at = at
        self._depth = 0

    def settle(self) -> bool:
        """Move past what means nothing. False if what follows is not to be read as syntax."""
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return True

    def sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern, re.DOTALL).match(self.text, self.at) if self.settle() else None

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := self.sees(pattern):
            self.at = found.end()
        return found

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        raise RuleError(f"expected {what}", self.at)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RuleError(f"nested more than {MAX_DEPTH} deep", self.at)
        yield
        self._depth -= 1
