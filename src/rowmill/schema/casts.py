"""A column of cells, read as its field's type.

What a cell means is defined one cell at a time, in Python (`read_cell`). Polars first reads the cells that
are spelt in the usual way, and then those of other spellings that it knows. Python reads each distinct text
that is left. A test holds the two to the same answers.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import msgspec
import polars as pl
from msgspec import structs

from rowmill.model import frames, json_patterns, values
from rowmill.model.reject import Fault
from rowmill.model.schema import Constraints, Field, Unreadable
from rowmill.schema import notations, numbers, quick_numbers, quick_times, times
from rowmill.schema.cells import Cells as Cells
from rowmill.schema.cells import Native, Reader, distinct, only
from rowmill.schema.cells import dtype_of as dtype_of
from rowmill.schema.typed_cells import passed_through

TRUE_VALUES = ("true", "True", "TRUE", "1")
FALSE_VALUES = ("false", "False", "FALSE", "0")
OTHER_TRUE, OTHER_FALSE = ("yes", "y", "t"), ("no", "n", "f")
MISSING_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "\\N", "#N/A", "-")
MIN_VECTORISED = 50
"""Python reads fewer unusual cells than this sooner than Polars can start on them."""
MAX_STACKED_ROWS = 10_000
MIN_STACKED_COLUMNS = 3

_BRACKETS = {"array": "[", "object": "{"}
_STACKED = ("integer", "number", "boolean", "date", "time", "datetime")
_MAX_SCALAR_LENGTH = 1000
_SAMPLE = 32
_NO_INDEXES = pl.Series(dtype=pl.UInt32)


def cast(field: Field, cells: Cells) -> tuple[pl.Series, dict[int, Fault]]:
    """The values, null where a cell is missing or unreadable; and the faults, by index.

    Each cell is read alone. For the columns of an input, use `caster.Caster`.
    """
    column, faults, _ = cast_telling_unusual(field, cells)
    return column, faults


def cast_telling_unusual(field: Field, cells: Cells) -> tuple[pl.Series, dict[int, Fault], pl.Series]:
    """What `cast` gives, and the indexes of the cells that were not spelt in the usual way."""
    if cells.native is True and (column := passed_through(field, cells.given)) is not None:
        return column, {}, _NO_INDEXES
    texts = _without_missing(field, cells.texts) if cells.usual is None else cells.texts
    if field.type in ("string", "any"):
        return texts, {}, _NO_INDEXES
    if cells.usual is not None:
        column = cells.usual
    elif field.type in _BRACKETS and cells.given.dtype.is_nested():
        column = _usual_containers(field, texts, cells.native)
    else:
        column = read_usual(field, texts, cells.native)
    unusual = _NO_INDEXES
    faults: dict[int, Fault] = {}
    if column.null_count() > texts.null_count():
        unusual = (column.is_null() & texts.is_not_null()).arg_true()
        rest, faults = _read_unusual(field, texts.gather(unusual), _some(cells.native, unusual))
        column, faults = _merged(column, unusual, rest), _placed(faults, unusual)
    return column if field.type in _STACKED else _finished(field, column), faults, unusual


def read_together(columns: Iterable[tuple[Field, Cells]]) -> None:
    """Read the usual cells of short text columns of one kind at once, as each call to Polars has a cost.

    Casting such `Cells` as their field then only has to finish the work.
    """
    kinds: dict[Field, list[Cells]] = {}
    for field, cells in columns:
        if field.type in _STACKED and cells.native is False and len(cells.given) < MAX_STACKED_ROWS:
            kinds.setdefault(_kind_of(field), []).append(cells)
    for kind, group in kinds.items():
        if len(group) < MIN_STACKED_COLUMNS:
            continue
        texts = _without_missing(kind, pl.concat([cells.texts for cells in group], rechunk=True))
        usual, start = read_usual(kind, texts), 0
        if usual.dtype == frames.MOMENT:  # each column has that type only if it has a zone itself
            continue
        for cells in group:
            size = len(cells.texts)
            cells.texts, cells.usual = texts.slice(start, size), usual.slice(start, size)
            start += size


@lru_cache(maxsize=1 << 14)
def _kind_of(field: Field) -> Field:
    return structs.replace(field, name="", description=None, unit=None, constraints=Constraints())


def read_cell(field: Field, text: str, native: bool) -> str | Fault | None:
    """The cell's plain spelling; None if it holds nothing."""
    trimmed = text.strip()
    if not trimmed or trimmed in field.missing_values:
        return None
    try:
        if len(trimmed) > _MAX_SCALAR_LENGTH and dtype_of(field) != frames.JSON:
            raise Unreadable(f"too long for the type {field.type}")
        return _READERS[field.type](trimmed, field, native)
    except Unreadable as error:
        hint = ": missingValues can make it empty" if trimmed in MISSING_WORDS else ""
        return Fault(
            str(error).partition(":")[0] + hint if hint else str(error), field.name, values.quoted(text)
        )


_remembered = lru_cache(maxsize=1 << 14)(read_cell)


def _boolean(text: str, field: Field, native: bool) -> str:
    if native and text in ("true", "false"):
        return text
    true = field.true_values or TRUE_VALUES + OTHER_TRUE
    false = field.false_values or FALSE_VALUES + OTHER_FALSE
    for fold in (str, str.casefold):
        is_true, is_false = fold(text) in map(fold, true), fold(text) in map(fold, false)
        if is_true != is_false:
            return "true" if is_true else "false"
    raise Unreadable("not true or false: trueValues and falseValues can name other words")


def _json(text: str, field: Field, native: bool) -> str:
    try:
        value = values.decode(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list if field.type == "array" else dict):
        raise Unreadable(f"not a JSON {field.type}")
    if not native and values.with_repeated_keys([text.encode()], [value]):
        raise Unreadable("has a key twice, with different values")
    return msgspec.json.format(text, indent=-1)


def _list(text: str, field: Field, native: bool) -> str:
    """A list's items as a JSON array. A list that is already typed arrives as one."""
    if native and text.startswith(("[", "{")):
        items = values.decode(_json(text, Field(field.name, "array"), native))
    else:
        items = text.split(field.delimiter)
    return f"[{','.join(_list_item(item, Field(field.name, field.item_type)) for item in items)}]"


def _list_item(item: Any, field: Field) -> str:
    if isinstance(item, list | dict):
        raise Unreadable("has an item that is not a plain value")
    text = values.text_of(item)
    if text is not None and field.type != "string":
        # Table Schema allows items only their default spelling, so a point is a decimal point.
        plain = read_cell(field, text, field.type in ("integer", "number") or type(item) is not str)
        if isinstance(plain, Fault):
            raise Unreadable(f"has an item that is {plain.reason.partition(':')[0]}")
        if plain in ("NaN", "inf", "-inf"):
            raise Unreadable("has an item that is not a finite number")
        if plain is not None and field.type in ("integer", "number", "boolean"):
            return plain
        text = plain
    return values.encode(text).decode()


_READERS: dict[str, Callable[[str, Field, bool], str]] = {
    "integer": numbers.integer,
    "number": numbers.number,
    "year": numbers.year,
    "boolean": _boolean,
    "date": times.date,
    "time": times.time,
    "datetime": times.datetime,
    "array": _json,
    "object": _json,
    "list": _list,
    "yearmonth": notations.yearmonth,
    "duration": notations.duration,
    "geopoint": notations.geopoint,
    "geojson": notations.geojson,
}


def _without_missing(field: Field, texts: pl.Series) -> pl.Series:
    if field.keeps_empty or field.missing_values:
        missing = field.missing_values if field.keeps_empty else ("", *field.missing_values)
        return only(~texts.is_in(missing), texts)
    return only(texts != "", texts)


def read_usual(field: Field, texts: pl.Series, native: Native = False) -> pl.Series:
    """Read the usual spelling. The result is null wherever Polars might not agree with `read_cell`."""
    if field.type in ("integer", "number"):
        return quick_numbers.usual(field, texts, native)
    if field.type in ("date", "time", "datetime"):
        return quick_times.usual(field, texts, native)
    if field.type == "year":
        return only(texts.str.contains("^[0-9]{4}$"), texts).cast(pl.Int64)
    if field.type == "boolean":
        return _usual_booleans(field, texts)
    return texts.clear(len(texts))


def _usual_booleans(field: Field, texts: pl.Series) -> pl.Series:
    """Read the words that the first cells have, since comparing is quicker than looking up."""
    is_true = is_false = texts != texts
    for word in set(texts.head(_SAMPLE).drop_nulls()):
        meanings = {_read_remembered(field, word, native) for native in (True, False)}
        if meanings == {"true"}:
            is_true |= texts == word
        elif meanings == {"false"}:
            is_false |= texts == word
    return only(is_true | is_false, is_true)


def _usual_containers(field: Field, texts: pl.Series, native: Native) -> pl.Series:
    """Keep the compact arrays or objects of a typed column, whose texts are known to be valid JSON."""
    is_usual = texts.str.starts_with(_BRACKETS[field.type]) & texts.str.contains(json_patterns.COMPACT)
    return only(is_usual & native, texts)


def _other_readers(field: Field, sample: pl.Series) -> Iterable[Reader]:
    if field.type in ("integer", "number"):
        return quick_numbers.others(field, sample)
    if field.type in ("date", "time", "datetime"):
        return quick_times.others(field, sample)
    return [partial(read_usual, field)]


def _read_unusual(field: Field, texts: pl.Series, native: Native) -> tuple[pl.Series, dict[int, Fault]]:
    """Read cells that hold text, but not in the usual spelling."""
    if len(texts) < MIN_VECTORISED or _seem_faulty(field, texts, native):
        return _read_distinct(field, texts, native)
    trimmed = _without_missing(field, texts.str.strip_chars(" \t"))
    trimmed = only(trimmed.str.len_bytes() <= _MAX_SCALAR_LENGTH, trimmed)
    left = pl.int_range(len(texts), dtype=pl.UInt32, eager=True)
    column = pl.Series()
    for read in _other_readers(field, trimmed.gather(_sample(left)).drop_nulls()):
        if not read(trimmed.gather(_sample(left)), _some(native, _sample(left))).count():
            continue
        some = read(trimmed.gather(left), _some(native, left))
        column, left = _merged(column, left, some), left.filter(some.is_null())
        if len(left) < MIN_VECTORISED:
            break
    rest, faults = _read_distinct(field, texts.gather(left), _some(native, left))
    return _merged(column, left, rest), _placed(faults, left)


def _seem_faulty(field: Field, texts: pl.Series, native: Native) -> bool:
    """Whether a sample of the cells has only faults, so that no other spelling is worth a try."""
    if not isinstance(native, bool):
        return False
    sample = texts.gather_every(len(texts) // _SAMPLE).to_list()
    return all(isinstance(_read_remembered(field, text, native), Fault) for text in sample)


def _sample(indexes: pl.Series) -> pl.Series:
    return indexes.gather_every(len(indexes) // _SAMPLE)


def _read_distinct(field: Field, texts: pl.Series, native: Native) -> tuple[pl.Series, dict[int, Fault]]:
    """Read cells in Python, each distinct text once."""
    codes = None
    if isinstance(native, pl.Series) and native.n_unique() == 1:
        native = bool(native[0])
    if isinstance(native, bool) and len(texts) >= MIN_VECTORISED:
        texts, codes = distinct(texts)
    natives = [native] * len(texts) if isinstance(native, bool) else native.to_list()
    results = list(map(partial(_read_remembered, field), texts.to_list(), natives))
    faults = {index: each for index, each in enumerate(results) if isinstance(each, Fault)}
    plain = pl.Series([None if isinstance(each, Fault) else each for each in results], dtype=pl.String)
    column = _read_plain(field, plain)
    if codes is None:
        return column, faults
    faulty = codes.is_in(list(faults)).arg_true()
    found = map(faults.__getitem__, codes.gather(faulty).to_list())
    return column.gather(codes), dict(zip(faulty.to_list(), found, strict=True))


def _read_remembered(field: Field, text: str, native: bool) -> str | Fault | None:
    return (_remembered if len(text) < 50 else read_cell)(field, text, native)


def _read_plain(field: Field, texts: pl.Series) -> pl.Series:
    """Reads what `read_cell` gives."""
    if field.type == "boolean":
        return texts == "true"
    if field.type == "date":
        return texts.str.to_date("%Y-%m-%d")
    if field.type == "time":
        return texts.str.to_time(frames.ISO_TIME)
    if field.type == "datetime":
        return quick_times.plain_moments(texts)
    return texts if dtype_of(field) == frames.JSON else texts.cast(dtype_of(field))


def _finished(field: Field, column: pl.Series) -> pl.Series:
    return frames.as_json(column) if dtype_of(field) == frames.JSON else column


def _some(native: Native, indexes: pl.Series) -> Native:
    return native.gather(indexes) if isinstance(native, pl.Series) else native


def _placed(faults: dict[int, Fault], indexes: pl.Series) -> dict[int, Fault]:
    """Return the faults of some cells by their indexes among all."""
    if len(faults) < len(indexes):
        indexes = indexes.gather(pl.Series(list(faults), dtype=pl.UInt32))
    return dict(zip(indexes.to_list(), faults.values(), strict=True))


def _merged(column: pl.Series, indexes: pl.Series, some: pl.Series) -> pl.Series:
    """Return a column with other values at these indexes, where it has nulls."""
    if len(indexes) >= len(column):
        return some
    if some.null_count() == len(some):
        return column
    if frames.MOMENT not in (column.dtype, some.dtype):
        return column.scatter(indexes, some)
    both = [each if each.dtype == frames.MOMENT else frames.to_moments(each) for each in (column, some)]
    positions = pl.int_range(len(column) + len(some), dtype=pl.UInt32, eager=True)
    return pl.concat(both).gather(positions.head(len(column)).scatter(indexes, positions.tail(len(some))))
