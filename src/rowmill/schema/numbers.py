"""Numbers as people write them. Each function gives the plain spelling, or raises `Unreadable`."""

import re
from decimal import Context, Decimal
from math import isinf

from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.schema import Field, Unreadable
from rowmill.model.values import survives_a_float

GROUP_DIGITS = 3
FLOAT_DIGITS = 15
"""Any number of this many digits survives a float."""

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?0*[0-9]{1,6})?")
_PARTS = re.compile(r"([+-]?)([^eE]*[0-9][^eE]*)([eE][+-]?0*[0-9]{1,6})?")
_SPECIAL = {"nan": "NaN", "inf": "inf", "+inf": "inf", "-inf": "-inf", "infinity": "inf", "-infinity": "-inf"}
_GROUP_ONLY = " '"
_LOOK_ALIKES = str.maketrans({"\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u2212": "-"})
_LOOK_ALIKES |= {wide: chr(wide - 0xFEE0) for wide in range(0xFF0B, 0xFF1A)}  # full-width digits and marks
_LOOK_ALIKES[0x2013] = "-"
_ACCOUNTING = re.compile(r"\(([0-9][0-9.,' ]*)\)|([0-9][0-9.,' ]*)-")
_DASH_FOR_PLACES = re.compile(r"[0-9][.,]-+[^0-9]*$")
_AROUND = re.compile(r"([^0-9]*?)([.,]?[0-9](?:.*[0-9])?)([^0-9]*)", re.DOTALL)
_CHANGES_THE_NUMBER = re.compile(r"[<>~≤≥≈]|# ?(?:[kKMB]|bn|mn|CR|DR|[Mm]illions?|[Bb]illions?)\b")
_SIGNS = re.compile(r"[$€£¥₹%]|\b[A-Z]{3}\b")
_EXACT = Context(prec=DECIMAL_DIGITS + 2)


def integer(text: str, field: Field, native: bool) -> str:
    spelt = _spelling(text, field, native, "an integer")
    number = Decimal(spelt)
    if "e" in spelt.lower() and not (native and abs(number) < 2**53):
        raise Unreadable("has an exponent, so a spreadsheet may have rounded its digits")
    if number != number.to_integral_value():
        raise Unreadable("not an integer")
    if not -(2**63) <= number < 2**63:
        raise Unreadable("too large for an integer: make the field a string, or a number with scale 0")
    return str(int(number))


def year(text: str, field: Field, native: bool) -> str:
    if not re.fullmatch(r"[0-9]{4}(\.0+)?", text):
        raise Unreadable("not a year of four digits")
    return text[:4]


def number(text: str, field: Field, native: bool) -> str:
    if field.scale is not None:
        return _decimal(_spelling(text, field, native, "a number"), field.scale, native)
    if special := _SPECIAL.get(text.lower()):
        return special
    spelt = _spelling(text, field, native, "a number")
    value = float(spelt)
    if isinf(value) or (value == 0 and Decimal(spelt) != 0):
        raise Unreadable("out of the range of a number")
    if not field.float_number and not survives_a_float(spelt):
        raise Unreadable(
            "has more digits than a number holds: set scale to keep them, or floatNumber to round"
        )
    return repr(value)


def _decimal(spelt: str, scale: int, native: bool) -> str:
    value = Decimal(spelt)
    if value and value.adjusted() >= DECIMAL_DIGITS - scale:
        raise Unreadable(f"too large for a decimal of {DECIMAL_DIGITS} digits")
    fitted = value.quantize(Decimal(1).scaleb(-scale), context=_EXACT)
    # A spreadsheet stores 19.99 * 3 as 59.96999999999999, and shows 15 digits of it.
    noise = native and fitted == Context(prec=FLOAT_DIGITS).plus(value) and repr(float(spelt)) == spelt
    if fitted != value and not noise:
        raise Unreadable(f"has more than {scale} decimal places")
    return f"{fitted:f}"


def marks(field: Field) -> tuple[str | None, str | None]:
    """Return the decimal and group characters, as far as the schema settles them."""
    implied = "," if field.group_char == "." else "." if field.group_char == "," else None
    return field.decimal_char or implied, field.group_char or None


def _spelling(text: str, field: Field, native: bool, what: str) -> str:
    """Return a number's plain spelling.

    `native` says that the text is from a typed number, to which no setting about spelling applies.
    """
    if native:
        if not _PLAIN.fullmatch(text):
            raise Unreadable(f"not {what}")
        return text
    text = text.translate(_LOOK_ALIKES)
    if _DASH_FOR_PLACES.search(text):  # 12,- is a price of twelve, though 12- is minus twelve
        raise Unreadable("could be read in two ways, as its dash may stand for 00 or for a minus sign")
    if accounting := _ACCOUNTING.fullmatch(text):
        text = f"-{accounting[1] or accounting[2]}"
    if not field.bare_number and (around := _AROUND.fullmatch(text)):
        before, digits, after = around.groups()
        if before.lower().endswith("rs") and digits[0] == ".":
            digits = digits[1:]
        if _CHANGES_THE_NUMBER.search(f"{before}#{after}") or (digits[0] in ".," and before[-1:].isalpha()):
            raise Unreadable(f"not {what}")
        negative = (
            "-" in before
            or after.lstrip().startswith("-")
            or after.endswith("-")
            or ("(" in before and ")" in after)
        )
        text = "-" * negative + digits
    if (parts := _PARTS.fullmatch(text)) and (plain := _without_marks(parts[2], field, bool(parts[3]))):
        return f"{parts[1]}{plain}{parts[3] or ''}"
    if field.bare_number and _SIGNS.search(text) and any(map(str.isdigit, text)):
        raise Unreadable(f"not {what}: bareNumber: false would pass over the signs around it")
    raise Unreadable(f"not {what}")


def _without_marks(text: str, field: Field, has_exponent: bool) -> str | None:
    decimal, group = marks(field)
    groups = group.translate(_LOOK_ALIKES) if group else ".," + _GROUP_ONLY
    readings = {
        reading
        for point in (decimal or ".,")
        for gap in groups
        if gap != point and (reading := _reading(text, point, gap))
    }
    if len(readings) > 1:
        if has_exponent:  # nobody groups the digits before one
            return text.replace(",", ".")
        # Table Schema's own decimal character is the point, so 1.234 is what it says. But in a field of
        # integers or of money, 1.000 is as likely to be a thousand.
        if (
            "," not in text
            and field.type == "number"
            and (field.scale is None or field.scale >= GROUP_DIGITS)
        ):
            return text
        raise Unreadable("could be read in two ways: set decimalChar or groupChar")
    return readings.pop() if readings else None


def _reading(text: str, point: str, gap: str) -> str | None:
    whole, _, fraction = text.partition(point)
    first, *rest = whole.split(gap)
    if rest:  # in threes or, as in India, in twos before the last three
        lengths = set(map(len, rest[:-1]))
        if len(rest[-1]) != 3 or first[:1] in ("", "0") or len(first) > 3 or lengths not in (set(), {3}, {2}):
            return None
    digits = first + "".join(rest)
    plain = digits + (f".{fraction}" if point in text else "")
    return plain if "." not in digits and _PLAIN.fullmatch(plain) and plain[0] not in "+-" else None
