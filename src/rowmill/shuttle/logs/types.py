"""Whether a value of a log has its field's type."""

import re
from collections.abc import Callable
from decimal import Decimal
from math import inf, isfinite
from typing import Any

from rowmill.model.values import RawNumber, read_float
from rowmill.shuttle.logs.forms import BadLog
from rowmill.shuttle.model import LogField
from rowmill.shuttle.rules.children import Step, steps_of

MIN_LONG, MAX_LONG = -(2**63), 2**63 - 1

_INTEGER = re.compile(r"[-+]?[0-9]{1,400}")
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?|Infinity)|NaN")


def typed(field: LogField, value: Any, *, numbers_as_text: bool, not_finite: Callable[[], None]) -> Any:
    """None for what counts as absent. A body's "" stays, where its field is a string."""
    shape, scalar = field.shape, field.scalar

    def item(value: Any) -> Any:
        if scalar != "string" and isinstance(value, str) and _NUMBER.fullmatch(value):
            spelt = int(value) if _INTEGER.fullmatch(value) else read_float(value)
            # JSON.stringify cannot write a BigInt, so the JavaScript shuttle gives its digits as text.
            is_big = scalar == "long" and isinstance(spelt, int) and abs(spelt) >= 2**53
            value = spelt if numbers_as_text or is_big else value
        if value is None or (scalar == "string" and isinstance(value, str)):
            return value
        if scalar == "string" or isinstance(value, bool) or not isinstance(value, int | float):
            raise wrong_type
        if scalar == "long" and isinstance(value, int):
            exact: Decimal | int = value
        elif not isfinite(number := _as_float(value)):
            return not_finite()
        elif scalar == "double":
            return number
        else:
            exact = Decimal(value.text if isinstance(value, RawNumber) else value)
        if not MIN_LONG <= exact <= MAX_LONG:
            raise BadLog("does not fit in 64 bits", field.name)
        if exact != int(exact):
            raise wrong_type
        return int(exact)

    wrong_type = BadLog(f"not of type {field.spelt_type}", field.name)
    if value is None or (value == "" and (shape, scalar) != ("scalar", "string")):
        return None
    if shape == "scalar":
        return item(value)
    if not isinstance(value, list if shape == "list" else dict):
        raise wrong_type
    if isinstance(value, list):
        return list(map(item, value)) or None
    return value if shape == "json" else {key: item(each) for key, each in value.items()} or None


def with_numbers(field: LogField, decrypted: Any, encrypted: Any) -> Any:
    """A json field's decrypted value, with numbers again in the children that are declared as numbers.

    `encrypted` is the value as it was before decryption, which shows where the tokens were.
    """
    for child in field.children:
        if child.scalar != "string":
            decrypted = _numbers_at(steps_of(field.name, child.name), decrypted, encrypted)
    return decrypted


def _numbers_at(steps: list[Step], decrypted: Any, encrypted: Any) -> Any:
    if isinstance(decrypted, dict | list):
        keys = list(decrypted) if isinstance(decrypted, dict) else range(len(decrypted))
        copy: Any = decrypted.copy()
        for key in keys:
            if not steps or steps[0] in (key, None):
                copy[key] = _numbers_at(steps[1:], decrypted[key], encrypted[key])
        return copy
    if not steps and isinstance(decrypted, str) and decrypted != encrypted and _NUMBER.fullmatch(decrypted):
        return int(decrypted) if _INTEGER.fullmatch(decrypted) else float(decrypted)
    return decrypted


def finite(value: Any, not_finite: Callable[[], None]) -> Any:
    """Any JSON value, with null for NaN and the infinities."""
    if isinstance(value, dict):
        return {key: finite(each, not_finite) for key, each in value.items()}
    if isinstance(value, list):
        return [finite(each, not_finite) for each in value]
    return not_finite() if type(value) is float and not isfinite(value) else value


def _as_float(number: int | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return inf
