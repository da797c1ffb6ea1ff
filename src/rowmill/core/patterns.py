"""Users' regular expressions, matched under a limit of CPU time, since one may backtrack for years."""

import re
import time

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

    Raises `re.error` if `pattern` is not a regular expression. `ascii_only` is `re.ASCII`.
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
        """Whether the whole of `text` matches. Raises `MatchTimeout` if that takes too long to tell."""
        limit = SHORT_LIMIT + LIMIT_PER_CHARACTER * len(text)
        try:
            return self._compiled.fullmatch(text, concurrent=False, timeout=limit) is not None
        except TimeoutError:
            return self._match_slowly(text, limit + min(LONG_LIMIT, max(self._reserve, 0)))

    def _match_slowly(self, text: str, limit: float) -> bool:
        # The timeout of `regex` also runs while a busy machine keeps this thread waiting. So an attempt
        # counts only if the thread had the CPU for at least half of it.
        timeout = limit
        while True:
            started = time.thread_time()
            try:
                return self._compiled.fullmatch(text, concurrent=False, timeout=timeout) is not None
            except TimeoutError:
                if time.thread_time() - started >= limit / 2:
                    raise MatchTimeout from None
                timeout *= 2
            finally:
                self._reserve -= time.thread_time() - started
