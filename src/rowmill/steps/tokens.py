"""Any value as tokens, and back. docs/encryption.md says what each kind of value becomes."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import isfinite, isnan
from typing import Any

import polars as pl

from rowmill.model import frames, nested, values
from rowmill.model.values import survives_a_float
from rowmill.steps import json_text, paths
from rowmill.steps.paths import Change, Unchangeable
from rowmill.support.keys import TOKEN_MARK, KeyRing, Undecryptable, looks_encrypted


def encrypted(keys: KeyRing, value: Any) -> Any:
    """Return a value's token; or a list or a map with a token for each of its values."""
    return _token(keys, value) if type(value) is str else _each_value(value, partial(_token, keys))


def encrypted_column(keys: KeyRing, column: pl.Series) -> pl.Series | None:
    """Return what `encrypted` gives for each value of a column. None if they need not be single values."""
    dtype = column.dtype
    if dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        texts = column.cast(pl.String)
    elif dtype.is_float():
        texts = pl.Series([_text_of(each) for each in frames.to_values(column.fill_null(0))], dtype=pl.String)
        texts = nested.only_where(column.is_not_null(), texts)
    elif dtype.is_temporal() or dtype.is_decimal() or dtype == frames.MOMENT:
        texts = frames.as_text(frames.json_of(frames.to_values(column)))
    else:
        return None
    distinct = texts.unique().drop_nulls()
    is_odd = (distinct == "") | distinct.str.starts_with(TOKEN_MARK)
    usual, odd = distinct.filter(~is_odd), distinct.filter(is_odd)
    made = frames.lines_of(keys.encrypt_all(usual.cast(pl.Binary).to_list()))
    made.append(pl.Series([_token(keys, text) for text in odd], dtype=pl.String))
    return texts.replace_strict(usual.append(odd), made, default=None, return_dtype=pl.String)


def decrypted(keys: KeyRing, is_required: bool, value: Any) -> Any:
    """Return the value with each of its tokens as text again, also in JSON that a text holds.

    Raises Unchangeable for a token that does not decrypt and, if `is_required`, for a value that is no token.
    """
    return _each_value(value, partial(_clear, keys, is_required))


def _token(keys: KeyRing, value: Any) -> str:
    text = value if type(value) is str else _text_of(value)
    if looks_encrypted(text):  # a token of a token would join with nothing
        with suppress(Undecryptable):
            text = keys.decrypt(text)
    return keys.encrypt(text)


def _clear(keys: KeyRing, is_required: bool, value: Any) -> Any:
    if type(value) is str and looks_encrypted(value):
        try:
            return keys.decrypt(value)
        except Undecryptable as error:
            raise Unchangeable(str(error)) from None
    # A table holds a list or a map as JSON text.
    if is_required and value != "" and not (type(value) is str and _is_list_or_map(value)):
        raise Unchangeable("is not encrypted")
    if type(value) is bytes and TOKEN_MARK.encode() in value:
        text = _clear(keys, is_required, value.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")
    if type(value) is str and (is_required or TOKEN_MARK in value):
        return paths.changed_text(value, paths.WHOLE, partial(decrypted, keys, is_required))
    return value


def _each_value(value: Any, change: Change) -> Any:
    """The value, with `change` made to each part of it that is not null, a list or a map."""
    if value is None:
        return None
    if isinstance(value := values.plain(value), Mapping):
        return {key: _each_value(item, change) for key, item in value.items()}
    return [_each_value(item, change) for item in value] if isinstance(value, paths.LISTS) else change(value)


def _is_list_or_map(text: str) -> bool:
    return text.lstrip().startswith(("[", "{")) and json_text.is_json(text)


def _text_of(value: Any) -> str:
    """Equal numbers have one text, however they were spelt."""
    if not isinstance(value, float):
        return str(values.text_of(value))
    if isinstance(value, values.RawNumber) and not _is_exact(value):
        return value.text
    if isfinite(value):
        return values.double_text(float(value))
    return "NaN" if isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _is_exact(number: values.RawNumber) -> bool:
    try:
        return isfinite(number) and survives_a_float(number.text)
    except ArithmeticError:  # an exponent beyond even Decimal
        return False
