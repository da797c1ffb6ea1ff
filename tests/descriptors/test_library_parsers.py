import contextlib
import math
from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.descriptors.library import angles, times
from rowmill.descriptors.library.casts import cast_for, parseBytes
from rowmill.descriptors.library.geometry import SCircle, SMoc, SPoint, SPoly, from_postgres, parseSimpleSTCS
from rowmill.descriptors.library.signals import BadUnit, IncompatibleUnits
from rowmill.descriptors.library.units import computeConversionFactor

TYPES = ["integer", "real", "boolean", "date", "time", "timestamp", "spoint", "spoly", "scircle"]

moments = st.datetimes(datetime(1600, 1, 1), datetime(2500, 1, 1))
longitudes, latitudes = st.floats(0, 359), st.floats(-89, 89)
shapes = st.one_of(
    st.builds(SPoint.fromDegrees, longitudes, latitudes),
    st.builds(SCircle.fromDALI, st.tuples(longitudes, latitudes, st.floats(0, 10))),
    st.builds(SPoly, st.lists(st.builds(SPoint.fromDegrees, longitudes, latitudes), min_size=3, max_size=6)),
)


def soup(*words):
    return st.lists(st.sampled_from(words), max_size=9).map("".join)


@pytest.mark.parametrize("sql_type", TYPES)
def test_blank_text_is_null_in_every_type_but_text(sql_type):
    assert [cast_for(sql_type)(value) for value in ("", " ", None)] == [None] * 3


@pytest.mark.parametrize("sql_type", ["boolean", "date", "time", "timestamp", "spoint"])
def test_unmended_cast_fails_on_empty_text_as_dachs_does(sql_type):
    with pytest.raises(ValueError, match="not"):
        cast_for(sql_type, mended=False)("")


@pytest.mark.parametrize(
    ("sql_type", "value", "expected"),
    [("varchar(2)", 1234, "1234"), ("char", " ", " "), ("real[]", "", ""), ("bytea", "a", b"a")],
)
def test_cast_leaves_lengths_and_arrays_to_the_destination(sql_type, value, expected):
    assert cast_for(sql_type)(value) == expected


@given(
    st.sampled_from(TYPES), soup("2024", "-", "01", ":", "T", " ", ".", "+", "e", ",", "Circle", "é", "99")
)
def test_cast_gives_a_value_of_the_type_or_an_error_that_shows_the_text(sql_type, text):
    try:
        value = cast_for(sql_type)(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert value is None or isinstance(value, int | float | date | time | SPoint | SCircle | SPoly)


@given(moments, st.sampled_from(["T", " "]), st.integers(-14 * 60, 14 * 60))
def test_timestamp_with_an_offset_becomes_utc(moment, separator, minutes):
    offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    text = moment.isoformat(separator, "seconds") + offset
    assert cast_for("timestamp")(text) == datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)


@given(moments)
def test_iso_text_comes_back_within_a_microsecond(moment):
    assert timedelta(0) <= moment - times.parseISODT(moment.isoformat()) <= timedelta(microseconds=1)
    assert cast_for("date")(moment.date().isoformat()) == moment.date()
    assert cast_for("time")(f"{moment:%H:%M:%S}") == moment.time().replace(microsecond=0)


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (times.dateTimeToJdn, times.jdnToDateTime),
        (times.dateTimeToMJD, times.mjdToDateTime),
        (times.dateTimeToJYear, times.jYearToDateTime),
        (times.dateTimeToBYear, times.bYearToDateTime),
        (times.TAItoTT, times.TTtoTAI),
    ],
)
@given(moment=moments)
def test_epoch_comes_back_within_a_millisecond(there, back, moment):
    assert abs(back(there(moment)) - moment) < timedelta(milliseconds=1)


@given(st.floats(-359, 359), st.sampled_from([" ", ":", ""]))
def test_sexagesimal_angle_comes_back(degrees, separator):
    hours = angles.degToHms(degrees, separator)
    assert angles.hmsToDeg(hours, separator) == pytest.approx(degrees, abs=15e-3 / 3600)
    arc = angles.degToDms(degrees / 4, separator, preserveLeading=True)
    assert angles.dmsToDeg(arc, separator) == pytest.approx(degrees / 4, abs=1e-2 / 3600)


@given(st.binary(max_size=20))
def test_escaped_bytes_come_back(data):
    assert parseBytes("".join(f"\\x{byte:02x}" for byte in data)) == data
    assert parseBytes("".join(f"\\{byte:03o}" for byte in data)) == data


@given(shapes)
def test_shape_comes_back_from_stcs_and_from_pgsphere(shape):
    for again in parseSimpleSTCS(shape.asSTCS("ICRS")), from_postgres(shape.asPgSphere().split("'")[1]):
        assert type(again) is type(shape)
        assert again.asDALI() == pytest.approx(shape.asDALI(), abs=1e-7)


@pytest.mark.parametrize(
    ("text", "degrees"),
    [
        ("(10d, -20.5d)", (10, -20.5)),
        ("(1h 30m, -10d 30m 36s)", (22.5, -10.51)),
        ("((0,0),(1d,2d))", (0, 0, 1, 2)),
    ],
)
def test_pgsphere_angles_may_be_degrees_or_hours(text, degrees):
    assert from_postgres(text).asDALI() == pytest.approx(degrees)


@pytest.mark.parametrize("text", ["", "P", "(1,2", "{(1,2),(3,4)}", "<(1,2),x>", "(1,2) junk"])
def test_broken_pgsphere_literal_is_refused(text):
    with pytest.raises(ValueError, match="not a geometry"):
        from_postgres(text)


@given(longitudes, latitudes, st.floats(0.01, 30))
def test_corners_of_a_circles_polygon_lie_on_the_circle(x, y, radius):
    circle = SCircle.fromDALI([x, y, radius])
    for corner in circle.asPoly(5).points:
        chord = math.dist(corner.asUnitSphereVec(), circle.center.asUnitSphereVec())
        assert 2 * math.asin(chord / 2) == pytest.approx(circle.radius)


@given(st.sets(st.integers(0, 80)))
def test_moc_covers_the_same_cells_after_merging_and_writing(cells):
    moc = SMoc.fromASCII(SMoc.fromCells(3, cells, 3).asASCII())
    covered = [
        cell
        for order, runs in moc.cells.items()
        for first, end in runs
        for cell in range(first * 4 ** (3 - order), end * 4 ** (3 - order))
    ]
    assert sorted(covered) == sorted(cells)


@pytest.mark.parametrize("text", ["", "1 2", "0/12", "30/1", "3/1 x"])
def test_broken_moc_is_refused(text):
    with pytest.raises(ValueError, match="MOC"):
        SMoc.fromASCII(text)


@given(soup("km", "m", "s", ".", "/", "(", ")", "**", "2", "-", "sqrt(", "10", " ", "0"))
def test_unit_is_refused_or_has_a_factor_that_inverts(unit):
    with contextlib.suppress(BadUnit, IncompatibleUnits):
        assert computeConversionFactor(unit, "m") * computeConversionFactor("m", unit) == pytest.approx(1)


@given(st.sampled_from(["km", "pc", "AU", "nm"]), st.sampled_from(["h", "Myr", "ms"]), st.integers(1, 4))
def test_factor_of_a_compound_unit_is_made_of_its_parts_factors(length, period, power):
    expected = computeConversionFactor(length, "m") / computeConversionFactor(period, "s") ** power
    assert computeConversionFactor(f"{length}/{period}**{power}", f"m.s**-{power}") == pytest.approx(expected)
