"""A field's length: the characters of a text, or the digits of a number."""

import re
import sys
from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import Struct

from rowmill.shuttle.model import Scalar
from rowmill.shuttle.rules import RuleError

_TILDE = re.compile(r"[~\uff5e\u223c]")  # Korean and Japanese keyboards give the last two.
_FORM = re.compile(r"([0-9]{1,10})?(?:(~)([0-9]{1,10})?)?(?:\.([0-9]{1,3}))?")


class Length(Struct, frozen=True):
    least: int
    most: int
    decimals: int | None = None

    def test(self, scalar: Scalar) -> Callable[[Any], bool]:
        least, most, decimals = self.least, self.most, self.decimals
        if scalar == "string":
            if decimals:
                raise RuleError("only a number has digits after the point")
            return lambda text: least <= len(text) <= most
        low, high = _power(least - 1) if least > 1 else 0, _power(most) if most else 0
        if decimals is None or scalar == "long":
            return lambda number: low <= abs(number) < high
        return lambda number: low <= abs(number) < high and round(number, decimals) == number


def parse_length(text: str, at: int | None = None) -> Length:
    found = _FORM.fullmatch("~".join(part.strip() for part in _TILDE.split(text)))
    if not found or not (found[1] or found[3]):
        raise RuleError("expected a length such as 2, ~2, 2~, 1~2 or 1~3.2", at)
    least = int(found[1] or 0)
    most = int(found[3] or sys.maxsize) if found[2] else least
    if most < least:
        raise RuleError("the length runs backwards", at)
    return Length(least, most, int(found[4]) if found[4] else None)


def _power(digits: int) -> float:
    return inf if digits > sys.float_info.max_10_exp else 10**digits
