"""The table of SQL's functions and operators."""

import math
import operator
from collections.abc import Callable
from functools import partial

import polars as pl

from rowmill.steps.sql import casts, forms, nested, numbers, texts, time_formats, times
from rowmill.steps.sql.calls import Convert, Function, ScalarParameter
from rowmill.steps.sql.forms import Form

TEXT, COUNT, LIST, MOMENT = texts.text, numbers.count, nested.a_list, times.moment
CHARACTERS = ScalarParameter(TEXT, str)
PLACES = ScalarParameter(COUNT, numbers.decimal_places)
REGEX = ScalarParameter(TEXT, texts.read_regex)
FLAGS = ScalarParameter(TEXT, texts.read_flags)
GROUP = ScalarParameter(COUNT, texts.read_group)
UNIT = ScalarParameter(TEXT, times.read_unit)
READING_FORMAT = ScalarParameter(TEXT, time_formats.reading_format)
READING_TEMPLATE = ScalarParameter(
    TEXT, lambda text: time_formats.reading_format(time_formats.from_template(text))
)
WRITING_FORMAT = ScalarParameter(TEXT, time_formats.writing_format)
WRITING_TEMPLATE = ScalarParameter(
    TEXT, lambda text: time_formats.writing_format(time_formats.from_template(text))
)


def _entry(body: Callable[..., pl.Series], *parameters: Convert | ScalarParameter | None) -> Function:
    return Function(body, parameters)


def _math(function: Callable[..., pl.Series]) -> Function:
    return Function(numbers.on_doubles(function))


def _joined(left: pl.Series, right: pl.Series) -> pl.Series:
    """The operator `||`, which joins two lists, and anything else as text."""
    if left.dtype == pl.List and right.dtype == pl.List:
        return nested.concatenate(left, right)
    return casts.to_text(left) + casts.to_text(right)


def _bitwise(operation: Callable[..., pl.Series]) -> Function:
    return _entry(lambda left, right: operation(left, right), numbers.integer, numbers.integer)


_PART_NAMES = (
    "year quarter month week day hour minute second dayofweek dayofyear dayofmonth isodow isoyear epoch "
    "weekday weekofyear"
)

# A key has a function's names, with a space between them.
_TABLE: dict[str, Function | Form] = {
    # Nulls and choices
    "coalesce ifnull": forms.coalesce,
    "nullif": forms.null_if,
    "if": forms.choose,
    "greatest": forms.extreme("greatest", operator.gt),
    "least": forms.extreme("least", operator.lt),
    "try": forms.attempt,
    # Numbers
    "abs": _entry(numbers.absolute),
    "sign": _entry(numbers.sign),
    "round": _entry(numbers.rounded, None, PLACES),
    "trunc truncate": _entry(numbers.truncated, None, PLACES),
    "floor": _entry(numbers.floor),
    "ceil ceiling": _entry(numbers.ceiling),
    "div": _entry(numbers.whole_quotient),
    "mod": _entry(numbers.remainder),
    "power pow": _entry(numbers.power),
    "sqrt": _math(pl.Series.sqrt),
    "cbrt": _math(numbers.by_libm(math.cbrt)),
    "exp": _math(pl.Series.exp),
    "ln": _math(pl.Series.log),
    "log": _entry(numbers.logarithm),
    "log10": _math(numbers.by_libm(math.log10)),
    "log2": _math(numbers.by_libm(math.log2)),
    "log1p": _math(pl.Series.log1p),
    "pi": _entry(lambda: pl.Series([math.pi])),
    "degrees": _math(pl.Series.degrees),
    "radians": _math(pl.Series.radians),
    **{name: _math(getattr(pl.Series, name)) for name in ("sin", "cos", "tan", "cot")},
    **{f"a{name}": _math(getattr(pl.Series, f"arc{name}")) for name in ("sin", "cos", "tan")},
    "atan2": _entry(numbers.arctangent),
    "isnan": _entry(lambda value: value.is_nan(), numbers.double),
    "isinf": _entry(lambda value: value.is_infinite(), numbers.double),
    "isfinite": _entry(lambda value: value.is_finite(), numbers.double),
    "bit_and bitand": _bitwise(operator.and_),
    "bit_or bitor": _bitwise(operator.or_),
    "bit_xor bitxor xor": _bitwise(operator.xor),
    # Text
    "length len char_length character_length": _entry(texts.length),
    "octet_length": _entry(texts.byte_length),
    "bit_length": _entry(lambda value: texts.byte_length(value) * 8),
    "lower lcase": _entry(lambda value: value.str.to_lowercase(), TEXT),
    "upper ucase": _entry(lambda value: value.str.to_uppercase(), TEXT),
    "initcap": _entry(lambda value: value.str.to_titlecase(), TEXT),
    "normalize": _entry(texts.normalize, TEXT, ScalarParameter(TEXT, texts.normal_form)),
    "nfc_normalize": _entry(lambda value: texts.normalize(value), TEXT),
    "strip_accents": _entry(texts.strip_accents, TEXT),
    "trim btrim": _entry(texts.trim, TEXT, CHARACTERS),
    "ltrim": _entry(texts.trim_start, TEXT, CHARACTERS),
    "rtrim": _entry(texts.trim_end, TEXT, CHARACTERS),
    "lpad": _entry(texts.pad_start, TEXT, COUNT, CHARACTERS),
    "rpad": _entry(texts.pad_end, TEXT, COUNT, CHARACTERS),
    "left": _entry(lambda value, count: value.str.head(count), TEXT, COUNT),
    "right": _entry(lambda value, count: value.str.tail(count), TEXT, COUNT),
    "substring substr": _entry(texts.substring, TEXT, COUNT, COUNT),
    "strpos instr": _entry(texts.position, TEXT, TEXT),
    "starts_with": _entry(lambda value, piece: value.str.starts_with(piece), TEXT, TEXT),
    "ends_with": _entry(lambda value, piece: value.str.ends_with(piece), TEXT, TEXT),
    "contains": _entry(nested.contains),
    "replace": _entry(texts.replace, TEXT, CHARACTERS, TEXT),
    "translate": _entry(texts.translate, TEXT, CHARACTERS, CHARACTERS),
    "repeat": _entry(texts.repeat, TEXT, COUNT),
    "reverse": _entry(lambda value: value.str.reverse(), TEXT),
    "concat": forms.concat,
    "concat_ws": forms.concat_with,
    "split_part": _entry(texts.split_part, TEXT, TEXT, COUNT),
    "string_split string_to_array str_split split": _entry(texts.split, TEXT, TEXT),
    "chr": _entry(texts.character, COUNT),
    "ascii": _entry(texts.code_point, TEXT),
    "md5": _entry(texts.digest("md5")),
    "sha1": _entry(texts.digest("sha1")),
    "sha256": _entry(texts.digest("sha256")),
    # Regular expressions
    "regexp_matches regexp_like": _entry(texts.matches, TEXT, REGEX, FLAGS),
    "regexp_full_match": _entry(texts.matches_fully, TEXT, REGEX, FLAGS),
    "regexp_extract": _entry(texts.extract, TEXT, REGEX, GROUP, FLAGS),
    "regexp_substr": _entry(lambda value, pattern: value.str.extract(pattern, 0), TEXT, REGEX),
    "regexp_extract_all": _entry(lambda value, pattern: value.str.extract_all(pattern), TEXT, REGEX),
    "regexp_replace": _entry(texts.replace_matches, TEXT, REGEX, CHARACTERS, FLAGS),
    "regexp_split_to_array string_split_regex": _entry(texts.split_at_matches, TEXT, REGEX),
    # Dates and times
    "now": forms.now,
    "today": lambda scope: forms.now(scope).dt.date(),
    "date_part datepart": _entry(times.part, ScalarParameter(TEXT, times.read_part)),
    **{name: _entry(partial(times.part, times.read_part(name))) for name in _PART_NAMES.split()},
    "dayname": _entry(lambda value: time_formats.write(value, "%A"), MOMENT),
    "monthname": _entry(lambda value: time_formats.write(value, "%B"), MOMENT),
    "date_trunc datetrunc": _entry(times.truncate, UNIT, MOMENT),
    "date_diff datediff": _entry(times.difference, UNIT, MOMENT, MOMENT),
    "last_day": _entry(lambda value: times.as_date(value).dt.month_end(), MOMENT),
    "make_date": _entry(times.make_date, COUNT, COUNT, COUNT),
    "timezone": _entry(times.at_time_zone, ScalarParameter(TEXT, times.read_zone), MOMENT),
    "epoch_ms": _entry(times.epoch_ms),
    "strftime": _entry(time_formats.write, None, WRITING_FORMAT),
    "to_char": _entry(time_formats.write, None, WRITING_TEMPLATE),
    "strptime timestamp datetime": _entry(time_formats.parse, TEXT, READING_FORMAT),
    "to_timestamp": _entry(time_formats.to_timestamp, None, READING_TEMPLATE),
    "to_date": _entry(time_formats.parse_date, TEXT, READING_TEMPLATE),
    "date": _entry(time_formats.to_date, None, READING_TEMPLATE),
    "time": _entry(time_formats.parse_time, TEXT, READING_FORMAT),
    # Lists
    "list_value": forms.make_list,
    "array_length cardinality": _entry(
        nested.list_length, LIST, ScalarParameter(COUNT, nested.read_dimension)
    ),
    "list_extract array_get": _entry(nested.item, LIST, COUNT),
    "list_slice array_slice": _entry(nested.sliced, None, COUNT, COUNT),
    "list_contains array_contains list_has": _entry(nested.contains, LIST),
    "list_concat array_cat": _entry(nested.concatenate),
    "array_to_string": _entry(nested.join, LIST, TEXT, TEXT),
    "list_distinct array_distinct array_unique": _entry(nested.distinct, LIST),
    "list_sort array_sort": _entry(nested.sort, LIST),
    "list_reverse array_reverse": _entry(lambda lists: lists.list.reverse(), LIST),
    "list_first": _entry(lambda lists: lists.list.first(), LIST),
    "list_last": _entry(lambda lists: lists.list.last(), LIST),
    "list_min": _entry(nested.smallest, LIST),
    "list_max": _entry(nested.largest, LIST),
    "list_sum array_sum": _entry(nested.total, LIST),
    "list_avg array_mean": _entry(nested.mean, LIST),
}

FUNCTIONS = {name: entry for names, entry in _TABLE.items() for name in names.split()}
"""What an expression can call by name."""

OPERATORS: dict[str, Function | Form] = {
    "+": _entry(times.add, times.operand, times.operand),
    "-": _entry(times.subtract, times.operand, times.operand),
    "*": _entry(times.multiply),
    "/": _entry(numbers.divide),
    "a minus sign": _entry(times.negate),
    "||": _entry(_joined),
    "LIKE": _entry(texts.like, TEXT, CHARACTERS, CHARACTERS),
    "ILIKE": _entry(partial(texts.like, flags="i"), TEXT, CHARACTERS, CHARACTERS),
    "~*": _entry(partial(texts.matches, flags="i"), TEXT, REGEX),
    "NOT": forms.negation,
    "IS NOT DISTINCT FROM": forms.is_same,
    "IS DISTINCT FROM": lambda scope, left, right: ~forms.is_same(scope, left, right),
}
"""What an expression writes in another way, by the name that messages give it."""
