"""Users' regular expressions, matched under a limit of CPU time, since one may backtrack for years."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

Result = TypeVar("Result")

SHORT_LIMIT = 0.001
"""Seconds of CPU time that every match gets. An ordinary match takes a thousandth of that."""
LIMIT_PER_CHARACTER = 0.000_005
"""Further seconds that every match gets for each character of its text."""
LONG_LIMIT = 0.25
"""Further seconds that one match may take out of its pattern's reserve."""
RESERVE = 2.0
"""Seconds that a pattern's slow matches share, so that a file of slow cells costs little for each."""


class MatchTimeout(Exception):
    """A match was given up, so it is not known whether the text matches."""


class TimedPattern:
    """A regular expression in the syntax of `re`. It can be pickled, and works on any thread.

    Raises `re.error` if `pattern` is not a regular expression. `ascii_only` is `re.ASCII`. The methods are
    those of `re.Pattern`, and raise `MatchTimeout` if they take too long.
    """

    def __init__(self, pattern: str, *, ascii_only: bool = False) -> None:
        import regex  # here, so that a run without a pattern does not wait for it

        self.pattern = pattern
        self._reserve = RESERVE
        try:
            self._compiled = regex.compile(pattern, regex.VERSION0 | (regex.ASCII if ascii_only else 0))
        except regex.error as error:
            raise re.error(error.msg, pattern, error.pos) from None

    def fullmatch(self, text: str) -> bool:
        """Whether the whole of `text` matches."""
        return self._limited(self._compiled.fullmatch, text) is not None

    @property
    def group_names(self) -> list[str]:
        return list(self._compiled.groupindex)

    def named_groups(self, text: str) -> dict[str, str | None] | None:
        """Return what each named group has matched, if the whole of `text` matches."""
        found = self._limited(self._compiled.fullmatch, text)
        return None if found is None else found.groupdict()

    def match(self, text: str) -> re.Match[str] | None:
        return cast("re.Match[str] | None", self._limited(self._compiled.match, text))

    def search(self, text: str) -> re.Match[str] | None:
        return cast("re.Match[str] | None", self._limited(self._compiled.search, text))

    def split(self, text: str) -> list[str]:
        return cast("list[str]", self._limited(self._compiled.split, text))

    def finditer(self, text: str, start: int = 0) -> Iterator[re.Match[str]]:
        """Return the matches, all found at once so that the caller's work on them is not timed."""

        def find_all(text: str, **limits: Any) -> list[Any]:
            return list(self._compiled.finditer(text, start, **limits))

        return iter(self._limited(find_all, text))

    def _limited(self, method: Callable[..., Result], text: str) -> Result:
        limit = SHORT_LIMIT + LIMIT_PER_CHARACTER * len(text)
        try:
            return method(text, concurrent=False, timeout=limit)
        except TimeoutError:
            return self._run_slowly(method, text, limit + min(LONG_LIMIT, max(self._reserve, 0)))

    def _run_slowly(self, method: Callable[..., Result], text: str, limit: float) -> Result:
        # The timeout of `regex` also runs while a busy machine keeps this thread waiting. So an attempt
        # counts only if the thread had the CPU for at least half of it.
        timeout = limit
        while True:
            started = time.thread_time()
            try:
                return method(text, concurrent=False, timeout=timeout)
            except TimeoutError:
                if time.thread_time() - started >= limit / 2:
                    raise MatchTimeout from None
                timeout *= 2
            finally:
                self._reserve -= time.thread_time() - started
