"""The quick ways from frames to text give what the plain ways do."""

import json
from decimal import Decimal
from unittest.mock import patch

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.model import frames, time_texts, values

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)

DAY = 86_400
SIZE = 12
near = st.lists(st.none() | st.integers(-2 * DAY, 2 * DAY), min_size=SIZE, max_size=SIZE)


@quick
@given(
    near,
    st.sampled_from([0, 19_000, -719_162, -719_529, 2_932_896]),
    st.sampled_from([None, "UTC", "Asia/Kolkata"]),
    st.sampled_from([("ms", 10**3), ("us", 10**6)]),
    st.sampled_from([0, 0, 0, 1]),
)
def test_times_that_are_looked_up_have_the_text_that_polars_formats(seconds, day, zone, unit, fraction):
    ticks = (pl.Series(seconds, dtype=pl.Int64) + day * DAY) * unit[1] + fraction
    times = ticks.cast(pl.Datetime(unit[0], zone))
    form = frames.ISO_DATETIME + {None: "", "UTC": "Z"}.get(zone, "%:z")
    with patch.object(time_texts, "MIN_LOOKUPS", 1):
        assert frames.as_text(times).to_list() == times.dt.to_string(form).to_list()
    dates = times.dt.date()
    assert frames.as_text(dates).to_list() == dates.dt.to_string("%Y-%m-%d").to_list()


texts = st.text('a{}"\\\n\r\x00é😀,', max_size=3)
decimals = st.decimals(-(10**25), 10**25, places=8)
KINDS = [
    (pl.String, texts),
    (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
    (pl.Float64, st.floats(allow_nan=False, allow_infinity=False)),
    (pl.Boolean, st.booleans()),
    (pl.Null, st.none()),
    (pl.Date, st.dates()),
    (pl.Datetime("us"), st.datetimes().map(lambda each: each.replace(microsecond=0))),
    (pl.Decimal(38, 8), decimals),
    (pl.Decimal(38, 8), decimals),
    (pl.List(pl.Decimal(38, 8)), st.lists(decimals, max_size=2)),
    (pl.List(pl.Date), st.lists(st.none() | st.dates(), max_size=2)),
    (pl.Struct({"a": pl.String}), st.fixed_dictionaries({"a": st.none() | texts})),
]


@st.composite
def tables(draw):
    height = draw(st.integers(1, 3))
    kinds = draw(st.dictionaries(texts | st.just("*"), st.sampled_from(KINDS), min_size=1, max_size=4))
    return frames.frame_of(
        {
            name: pl.Series(draw(st.lists(st.none() | each, min_size=height, max_size=height)), dtype=dtype)
            for name, (dtype, each) in kinds.items()
        }
    )


def parsed(lines):
    return [json.loads(line, parse_float=Decimal, object_pairs_hook=list) for line in lines]


@quick
@given(tables())
def test_a_frame_is_written_as_the_json_of_its_records(frame):
    lines, faults = frames.to_json_lines(frame)
    assert not faults
    assert parsed(lines) == parsed(map(values.encode, frames.to_records(frame)))
    assert frames.to_json_text(frame) in (None, b"\n".join([*lines, b""]))


def test_decimals_keep_their_places_and_are_written_without_python():
    frame = pl.DataFrame({"a": ["x", None], "price": [Decimal("1.10"), None], "n": [1, 2]})
    assert frames.to_json_text(frame) == b'{"a":"x","price":1.10,"n":1}\n{"a":null,"price":null,"n":2}\n'
