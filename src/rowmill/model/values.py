"""JSON as Python values, and back, with no digit lost on the way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from math import isfinite
from typing import Any

import msgspec

from rowmill.model.json_check import JsonCheck
from rowmill.model.reject import Fault

Record = dict[str, Any]

MAX_QUOTED_LENGTH = 200
TEXT_MEMBER = "#text"
"""The member that holds the text of an XML element that is an object."""


class RawNumber(float):
    """A JSON number that a float would write differently, such as 1.10. It is written as it was read."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> "RawNumber":
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return RawNumber, (self.text,)


def read_float(text: str) -> float:
    """Return a JSON number as a float, or as a `RawNumber` if a float would be written differently."""
    number = float(text)
    # Any plain number of up to 15 digits survives a float; that spares most numbers the slow repr.
    if len(text) < 16 and text[-1] != "0" and number > 1e-4 and "e" not in text and "E" not in text:
        return number
    return number if repr(number) == text and "e" not in text else RawNumber(text)


def survives_a_float(text: str) -> bool:
    """Whether the nearest float, printed with as many digits, is the same number."""
    try:
        exact, value = Decimal(text), float(text)
    except ArithmeticError:  # an exponent past Decimal's range
        return False
    digits = len("".join(map(str, exact.as_tuple().digits)).rstrip("0")) or 1
    return Decimal(repr(value)) == exact or (digits < 800 and Decimal(f"{value:.{digits - 1}e}") == exact)


def plain(value: Any) -> Any:
    """Return a NumPy or pandas scalar, or an instance of a basic type's subclass, as the basic type."""
    if type(value) is RawNumber:
        return value
    if getattr(value, "nanosecond", 0):  # finer than a datetime
        return value.isoformat()
    for method in ("to_pydatetime", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    for basic in (float, int, str):
        if isinstance(value, basic) and type(value) is not bool:
            return str.__str__(value) if basic is str else basic(value)
    return value


def _encode_other(value: Any) -> Any:
    if type(value) is RawNumber:
        return msgspec.Raw(value.text)
    if (basic := plain(value)) is value:
        raise TypeError(f"a {type(value).__name__} has no JSON form")
    return basic


_decoder = msgspec.json.Decoder(float_hook=read_float)
decode = _decoder.decode
decode_lines = _decoder.decode_lines
"""Decodes what `encode_lines` has written. It would take two values on a line, so it is not for input."""
_decode_record = msgspec.json.Decoder(dict[str, Any], float_hook=read_float).decode
_encoder = msgspec.json.Encoder(enc_hook=_encode_other, decimal_format="number")
_encode = _encoder.encode
encode_lines = _encoder.encode_lines
"""Encodes each value as a line. Unlike `encode`, it does not look for NaN."""
_pack = msgspec.msgpack.Encoder(
    enc_hook=lambda value: 0 if type(value) is RawNumber else _encode_other(value), decimal_format="number"
).encode
_NAN_BITS = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
UNWRITABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
NOT_FINITE = "JSON has no NaN or infinity"


def encode(value: Any) -> bytes:
    """Return a value as JSON. Raises one of `UNWRITABLE` for what JSON cannot hold."""
    text = _encode(value)
    if (b"null" in text or b"NaN" in text or b"Infinity" in text) and not _all_finite([value]):
        raise ValueError(NOT_FINITE)
    return text


def decode_records(lines: Sequence[bytes]) -> tuple[list[Record], dict[int, Fault]]:
    """Return a record for each line of JSON, and the faults by index. A bad line gives an empty record."""
    records: list[Record] = []
    faults = {}
    rest = iter(lines)
    while True:
        try:
            records.extend(map(_decode_record, rest))
        except (ValueError, RecursionError) as error:
            fault = JsonCheck().fault(lines[len(records)])
            surrogate = Fault(
                "holds half a surrogate pair, or an integer too long to read", detail=str(error)
            )
            faults[len(records)] = fault or surrogate
            records.append({})
        else:
            return records, faults


def with_repeated_keys(lines: Sequence[bytes], records: list[Any]) -> list[int]:
    """Return the indexes of the lines in which a key has two values, of which `records` has only the last."""
    if _has_every_key(b"".join(lines), records):
        return []
    suspects = (index for index, line in enumerate(lines) if not _has_every_key(line, [records[index]]))
    return [index for index in suspects if _has_two_values(lines[index])]


def _has_every_key(text: bytes, records: list[Any]) -> bool:
    """Whether no key can have been lost: each has a colon, and only an escape could add one."""
    try:
        return not _ESCAPED_COLON.search(text) and text.count(b":") == encode_lines(records).count(b":")
    except UNWRITABLE:
        return False


def _has_two_values(line: bytes) -> bool:
    import json

    clashes: list[str] = []

    def as_object(pairs: list[tuple[str, Any]]) -> Record:
        last = dict(pairs)
        clashes.extend(
            key for key, value in pairs if value is not last[key] and repr(value) != repr(last[key])
        )
        return last

    with suppress(ValueError, RecursionError):  # such a line has another fault
        json.loads(line, object_pairs_hook=as_object, parse_float=str.encode, parse_int=str.encode)
    return bool(clashes)


def encode_all(records: Sequence[Any]) -> bytes | None:
    """Return records as JSON Lines, quickly, or None if any record needs `encode_records` to look at it."""
    try:
        return None if _may_hold_nan(records) else encode_lines(records)
    except UNWRITABLE:
        return None


def encode_records(records: Sequence[Record]) -> tuple[list[bytes], dict[int, Fault]]:
    """Return a line of JSON for each record, and the faults by index, whose lines are not to be used."""
    lines: list[bytes] = []
    faults = {}
    rest = iter(records)
    while len(lines) < len(records):
        try:
            lines.extend(map(_encode, rest))
        except UNWRITABLE:
            faults[len(lines)] = unwritable(records[len(lines)])
            lines.append(b"")
    if _may_hold_nan(records):
        for index, record in enumerate(records):
            if index not in faults and not _all_finite(record.values()):
                faults[index] = unwritable(record)
    return lines, faults


def unwritable(record: Record) -> Fault:
    """Return the fault of a record that JSON cannot hold, naming the first field that is to blame."""
    for name, value in record.items():
        try:
            encode({name: value})
        except UNWRITABLE as error:
            return Fault(
                f"cannot be written: {error}", str(name), has_secret_reason=isinstance(error, UnicodeError)
            )
    return Fault("cannot be written as JSON")


def _may_hold_nan(records: Sequence[Record]) -> bool:
    """Whether the records may hold NaN. msgspec writes a float NaN as null, and a Decimal one as a word that
    is not JSON.

    MessagePack keeps a float's bits, so one search of it spares a walk through every value in Python.
    """
    try:
        return _NAN_BITS.search(_pack(records)) is not None
    except UNWRITABLE:
        return True


def _all_finite(values: Any) -> bool:
    for value in values:
        if (kind := type(value)) is str or kind is int or value is None or kind is bool or kind is RawNumber:
            continue
        if isinstance(value, float | Decimal):
            finite = value.is_finite() if isinstance(value, Decimal) else isfinite(value)
        elif isinstance(value, dict | list | tuple | set | frozenset):
            finite = _all_finite(value.values() if isinstance(value, dict) else value)
        else:
            finite = (basic := plain(value)) is value or _all_finite([basic])
        if not finite:
            return False
    return True


def text_of(value: Any) -> str | None:
    """Return a value as a cell would show it: text as it is, a date as ISO 8601, anything else as JSON."""
    if value is None or type(value) is str:
        return value
    if type(value) is float and not isfinite(value):
        return str(value)
    text = encode(value)
    return str(decode(text)) if text.startswith(b'"') else text.decode()


def quoted(text: str) -> str:
    """Return text in quotes, and cut short if it is long, for a reject's detail."""
    text = text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "..."
    return _encode(text.encode(errors="replace").decode()).decode()  # it may stand for bytes that are no text


def lenient_line(record: Any) -> bytes:
    """Return JSON to stand as the raw text of a record that never was text. This never fails."""
    try:
        return encode(record)
    except UNWRITABLE:
        import json

        if isinstance(record, dict):
            record = {str(name): _or_repr(value) for name, value in record.items()}
        return json.dumps(record if isinstance(record, dict) else _or_repr(record)).encode()


def lenient_lines(records: Sequence[Any]) -> Sequence[bytes]:
    """Return the `lenient_line` of each record."""
    text = encode_all(records)
    return _Lines(text) if text and text.count(b"\n") == len(records) else list(map(lenient_line, records))


class _Lines(Sequence[bytes]):
    """The lines of a text, which is split only if one of them is needed."""

    def __init__(self, text: bytes) -> None:
        self._text = text

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._text.split(b"\n")[:-1]

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        return self._lines[index]


def _or_repr(value: Any) -> Any:
    try:
        return decode(encode(value))
    except UNWRITABLE:
        return repr(value)


def double_text(number: float) -> str:
    """Return a finite number as ECMAScript's Number::toString writes it."""
    text = repr(number)
    if "e" not in text:
        return text.removesuffix(".0") if number else "0"
    mantissa, _, power = text.partition("e")
    exponent = int(power)
    digits = mantissa.lstrip("-").replace(".", "")
    sign = "-" if number < 0 else ""
    if 0 < exponent < 21:
        return sign + digits.ljust(exponent + 1, "0")
    if -7 < exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{mantissa}e{exponent:+}"
