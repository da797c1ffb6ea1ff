"""The vectorised casts give what `read_cell` gives, and leave it no ordinary column."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.model import frames
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema import casts
from rowmill.schema.casts import Cells, cast, read_cell

PARSERS = {"integer": int, "year": int, "date": date.fromisoformat, "time": time.fromisoformat}
PARSERS |= {"datetime": datetime.fromisoformat, "boolean": "true".__eq__}


def assert_as_defined(field, texts, native=False):
    natives = native if isinstance(native, list) else [native] * len(texts)
    given = pl.Series(native) if isinstance(native, list) else native
    column, faults = cast(field, Cells(pl.Series(texts, dtype=pl.String), given))
    parse = PARSERS.get(field.type, float if field.scale is None else Decimal)
    for index, value in enumerate(frames.to_values(column)):
        plain = texts[index] and read_cell(field, texts[index], natives[index])
        fault = plain if isinstance(plain, Fault) else None
        expected = parse(plain) if plain and not fault else None
        if isinstance(expected, Decimal):
            expected, value = expected.as_integer_ratio(), value is not None and value.as_integer_ratio()
        assert (texts[index], repr(value), faults.get(index)) == (texts[index], repr(expected), fault)
    assert column.dtype != frames.MOMENT or frames.zoned_count(column)


def pieces(*parts):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=6).map("".join)


NUMBERS = pieces("0", "1", "23", "456", "999999999", "-", "+", ".", ",", " ", "e", "E-", "inf")
DAYS = st.builds(
    "{}-{}-{}".format,
    *map(st.sampled_from, (["2024", "0000", "1900", "23"], ["02", "13", "1"], ["29", "00", "31", "3"])),
)
CLOCKS = st.builds(
    "{}{}".format,
    st.sampled_from(["10:00:00", "24:00:00", "23:59:60", "1:2:3"]),
    pieces("", "", ".5", "Z", "+02:00", "-25:00"),
)
MOMENTS = st.builds("{}{}{}".format, DAYS, st.sampled_from("T "), CLOCKS)
COUNTS = st.from_regex(r"-?[0-9]{1,16}(\.[0-9]{1,7})?", fullmatch=True)
KINDS = [
    *(
        (Field("a", kind, **more), NUMBERS)
        for kind in ("integer", "number")
        for more in ({}, {"decimal_char": ","}, {"group_char": "."})
    ),
    (Field("a", "number", scale=2), NUMBERS),
    (Field("a", "year"), NUMBERS),
    (Field("a", "date"), DAYS),
    (Field("a", "date", "%Y-%d-%m"), DAYS),
    (Field("a", "time"), CLOCKS),
    (Field("a", "datetime"), MOMENTS),
    (Field("a", "datetime", "%s"), COUNTS | NUMBERS | MOMENTS),
    (Field("a", "datetime", "%Q"), COUNTS | NUMBERS),
    (Field("a", "date", "%s"), COUNTS | DAYS | st.integers(-9, 9).map(lambda days: str(days * 86400))),
]


@pytest.mark.parametrize(("field", "cells"), KINDS)
@settings(max_examples=20)
@given(data=st.data())
def test_polars_and_python_agree_whatever_the_neighbours(field, cells, data):
    texts = data.draw(st.lists(cells, min_size=1, max_size=40))
    assert_as_defined(field, texts * data.draw(st.sampled_from([1, casts.MIN_VECTORISED])))


def moment(chance):
    offset = timezone(timedelta(minutes=chance.choice([0, 120, -330])))
    seconds = timedelta(seconds=chance.randrange(2**31), microseconds=chance.randrange(10**6))
    return datetime(1960, 1, 1, tzinfo=offset) + seconds


def spelt(pattern):
    return lambda chance: moment(chance).strftime(pattern)


def amount(template, marks=",."):
    def spell(chance):
        number = chance.randrange(10 ** chance.randrange(3, 10)) / 100
        return template.format(number).translate(str.maketrans(",.", marks))

    return spell


def double(template):
    return lambda chance: template.format(chance.uniform(-1, 1) * 10 ** chance.randrange(-8, 20))


PATTERNS = [
    *("%m/%d/%Y %I:%M:%S %p", "%-m/%-d/%Y %-I:%M%p", "%d-%b-%y %H:%M", "%d %B %Y %H.%M.%S", "%Y-%j %H:%M:%S"),
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%dT%H:%M:%S.%f%z", "%d/%b/%Y:%H:%M:%S %z"),
    *(
        "%a, %d %b %Y %H:%M:%S %z",
        "%a %b %d %H:%M:%S %z %Y",
        "%A %-d %B %Y, %-I %p",
        "%a %b %d %H:%M:%S %Y",
        "%I:%M %p %d/%m/%Y",
    ),
    *("%Y%m%d%H%M%S", "%Y%m%dT%H%M%S.%f%z", "%Y年%m月%d日 %H時%M分", "%b %d %H:%M:%S", "%d.%m.%y", "%Y-%m"),
]
ACCEPTED = [
    *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M:%S UTC", "%Y/%-m/%-d %-H:%M:%S,%f"),
    *("%Y-%m-%dT%H:%M:%S.%f0Z", "%Y-%m-%d %H:%M:%S.%f000"),
    *("%b %-d, %Y, %-I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%d-%^b-%Y %I:%M:%S%P", "%Y%m%d %H:%M:%S"),
    *("%-m/28/%Y %-I:%M:%S %p", "13.%m.%Y %H:%M", " %Y-%m-%d %H:%M:%S ", "%A, %B %d, %Y", "%Y-%m-%d"),
]
ORDINARY = [
    *((Field("a", "datetime", each.replace("%-", "%")), spelt(each)) for each in PATTERNS),
    *((Field("a", "datetime"), spelt(each)) for each in ACCEPTED),
    (Field("a", "datetime", "%d/%m/%Y %H:%M"), spelt("%Y-%m-%dT%H:%M:%S%z")),
    (Field("a", "date", "%d.%m.%Y"), spelt("%Y-%m-%d")),
    *((Field("a", "date", each), spelt(each)) for each in ("%d %b %Y", "%Y%j", "%m/%d/%Y %I:%M %p")),
    *((Field("a", "date"), spelt(each)) for each in ("%-d %B %Y", "%Y%m%d", "%Y-%m-%d 00:00:00")),
    *((Field("a", "time", each), spelt(each)) for each in ("%I:%M:%S %p", "%H%M%S", "%M:%S.%f")),
    *((Field("a", "time"), spelt(each)) for each in ("%H:%M:%S.%f", "%-I:%M %p", "%-H:%M")),
    *((Field("a", "integer"), amount(each)) for each in ("{:12.0f}", "{:.0f}.0", "{:.0f}-", "{:,.0f}.0")),
    *((Field("a", "number"), amount(each)) for each in ("{:12.2f}", "{:,.2f}", "({:,.2f})", "{:.12f}")),
    *((Field("a", "number"), amount("{:,.2f}", marks)) for marks in (".,", " ,", "'.", "\xa0,")),
    *((Field("a", "number"), double(each)) for each in ("{!r}", "{:.17g}", "{:.18e}", "{:.16G}")),
    (Field("a", "number", float_number=True), double("{:.30f}")),
    *(
        (Field("a", "number", bare_number=False, scale=scale), amount(each))
        for each in ("${:,.2f}", "-£{:.2f}", "USD {:.1f}", "{:.1f}%", "(R$ {:,.2f})")
        for scale in (None, 2)
    ),
    (Field("a", "number", bare_number=False, decimal_char=","), amount("{:,.2f} €", ".,")),
    (Field("a", "number", group_char=",", missing_values=("0.5",)), amount(" {:,.2f}")),
    (Field("a", "number", scale=2), amount("{:.4f}")),
    (Field("a", "boolean"), lambda chance: chance.choice(["Yes", "No", "Y", "n", " TRUE"])),
    (Field("a", "boolean", true_values=("ja",)), lambda chance: chance.choice(["JA", "ja", "false"])),
]


def mistyped(text, chance):
    at = chance.randrange(len(text) + 1)
    typed = chance.choice([*"00112369 -+.,:/eEZTP(", "", "", "\x1c", "\u0663", "\u017f", "60", "24"])
    return text[:at] + typed + text[at + chance.choice([0, 1, 1, 2]) :]


@pytest.mark.parametrize(("field", "spell"), ORDINARY)
def test_an_ordinary_spelling_is_not_left_to_python(field, spell, monkeypatch):
    chance, left = random.Random(1), set()
    texts = [spell(chance) for _ in range(300)]
    remembered = casts._read_remembered
    monkeypatch.setattr(casts, "_read_remembered", lambda *cell: left.add(cell[1]) or remembered(*cell))
    column, _ = cast(field, Cells(pl.Series(texts)))
    assert column.null_count() < 5
    assert len(left) < casts.MIN_VECTORISED
    assert_as_defined(field, texts)


@pytest.mark.parametrize(("field", "spell"), ORDINARY)
def test_polars_and_python_agree_on_cells_that_are_nearly_ordinary(field, spell):
    chance = random.Random(2)
    texts = [spell(chance) for _ in range(300)]
    texts = [mistyped(text, chance) if chance.random() < 0.7 else text for text in texts]
    texts += [None, "", " 0.5", "1,234", "1.000", "true", "03/04/2024 10:00", "2024-03-04"]
    assert_as_defined(field, texts)
    assert_as_defined(field, [spell(chance) for _ in range(60)] + texts[:8])
    assert_as_defined(field, texts, [chance.random() < 0.3 for _ in texts])


def test_a_float_half_way_between_two_spellings_is_rounded_to_the_even_one():
    ties = [Decimal(2**50 + step / 4).scaleb(0) for step in range(1, 200, 2)]
    texts = [str(tie + side) for tie in ties for side in (Decimal("0.05"), Decimal("-0.05"))]
    assert_as_defined(Field("a", "number"), [text.rstrip("0") for text in texts])


def test_polars_and_python_agree_on_any_pattern():
    chance, directives = random.Random(4), "YymdbBjaAHIMSfpzZ"
    for _ in range(150):
        chosen = sorted(chance.sample(directives, chance.randrange(1, 7)), key=directives.index)
        pattern = "".join(f"{chance.choice(['', *'- :./T'])}%{each}" for each in chosen).strip()
        texts = [moment(chance).strftime(pattern) for _ in range(10)]
        field = Field("a", chance.choice(["date", "time", "datetime"]), pattern)
        assert_as_defined(field, texts + [mistyped(text, chance) for text in texts])


NOON = datetime(2024, 3, 4, 12, 0, 0, 1000)
TYPED = [
    pl.Series([1, None, -1, 2**53 + 1]),
    pl.Series([1, -1], dtype=pl.Int8),
    pl.Series([1, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([1.0, -0.0, 0.1 + 0.2, 5e-324, float("nan"), float("-inf"), None]),
    pl.Series([0.1], dtype=pl.Float32),
    pl.Series([True, None, False]),
    pl.Series([Decimal("1.50"), None]),
    pl.Series([Decimal("1.505")]),
    pl.Series([date.min, date.max, None]),
    pl.Series([0, 4_000_000]).cast(pl.Date),
    pl.Series([NOON.time()]),
    pl.Series([1]).cast(pl.Time),
    *(pl.Series([NOON, None]).cast(pl.Datetime(unit)) for unit in ("ms", "us", "ns")),
    pl.Series([1]).cast(pl.Datetime("ns")),
    pl.Series([NOON.replace(tzinfo=UTC), None]),
    pl.Series([None], dtype=frames.IN_UTC),
    pl.Series([NOON]).dt.replace_time_zone("Asia/Tokyo"),
    frames.as_moments(pl.Series([NOON, NOON, None]), pl.Series([3600, None, None])),
    frames.to_moments(pl.Series([NOON])),
    pl.Series([timedelta(1)]),
]


@pytest.mark.parametrize("column", TYPED, ids=lambda column: str(column.dtype))
def test_a_typed_column_is_cast_as_its_text_would_be(column):
    kinds = ("integer", "number", "boolean", "date", "time", "datetime", "year", "string")
    fields = [Field("a", kind, missing_values=missing) for kind in kinds for missing in (("NA",), ("-1",))]
    for field in [*fields, Field("a", "number", scale=2)]:
        quick, faults = cast(field, Cells.of_column(column))
        slow, slow_faults = cast(field, Cells(frames.as_text(column), native=True))
        assert (quick.dtype, repr(quick.to_list()), faults) == (slow.dtype, repr(slow.to_list()), slow_faults)


@pytest.mark.parametrize(("field", "spell"), ORDINARY[::4])
def test_columns_that_are_read_together_are_cast_as_each_is_alone(field, spell):
    chance = random.Random(3)
    plain = ["12", "1.5", "true", "2024-01-31", "2024-01-31 10:00:00", "", None]
    columns = [pl.Series([spell(chance), *chance.choices(plain, k=size)]) for size in (0, 5, 9)]
    together = list(map(Cells, columns))
    casts.read_together((field, cells) for cells in together)
    for cells, column in zip(together, columns, strict=True):
        (quick, faults), (slow, slow_faults) = cast(field, cells), cast(field, Cells(column))
        assert (quick.dtype, quick.to_list(), faults) == (slow.dtype, slow.to_list(), slow_faults)
