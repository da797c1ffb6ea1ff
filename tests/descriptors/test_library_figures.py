"""Each figure, and the class of each error, is what DaCHS 2.7 gave for the expression."""

import math
from datetime import date, datetime, time, timedelta

import pytest

from rowmill.descriptors.library import signals
from rowmill.descriptors.library.namespace import Library
from rowmill.descriptors.site import Site

FIGURES = [
    ('parseInt(" 1_000 ")', 1000),
    ("parseInt(12.9)", 12),
    ('parseInt(" ")', None),
    ('parseFloat("-inf")', -math.inf),
    ('parseFloat("")', None),
    ("parseUnicode(2.5)", "2.5"),
    (r'parseBytes(r"a\x41\101")', b"aAA"),
    ('parseBooleanLiteral("Enabled")', True),
    ('parseDefaultDate("2024-1-5")', date(2024, 1, 5)),
    ('parseDefaultTime("1:2:3")', time(1, 2, 3)),
    ('parseDefaultDatetime("2024-1-5")', datetime(2024, 1, 5, 0, 0)),
    ('parseDefaultDatetime("20240105T123059.25Z")', datetime(2024, 1, 5, 12, 30, 59, 250000)),
    ('parseWithNull("-", int, "-", default=7)', 7),
    ('parseWithNull("", parseFloat, "-", default=7)', 7),
    ('parseWithNull("99", int, checker=lambda v: v > "9")', None),
    ("scale(2, 3, 1), scale(None, 3)", (7, None)),
    ('killBlanks(" a b "), killBlanks(None)', ("ab", None)),
    ("computeMean(1, 2)", 1.5),
    ('hmsToDeg("12 30 59.5")', 187.7479166666667),
    ('hmsToDeg("123059.5", "")', 187.7479166666667),
    ('hmsToDeg("12:30", sepChar=":")', 187.5),
    ('dmsToDeg("-00 30")', -0.5),
    ('dmsToDeg("- 1 2 3.5")', -1.0343055555555556),
    ('parseAngle("1.5", "fracHour")', 22.5),
    ('degToHms(97.5), degToHms(-359.9999999, ":")', ("06 30 00.000", "-24:00:00.000")),
    ('degToHms(145.247, "", 0), degToHms(145.247, "", 0, truncate=True)', ("094100", "094059")),
    (
        'degToDms(-2.5), degToDms(2.5, ":", 0, preserveLeading=True, addSign=False)',
        ("-2 30 00.00", "02:30:00"),
    ),
    ('degToDms(3660 / 3600, " ", 1, truncate=True)', "+1 01 00.0"),
    ("hoursToHms(9.5)", "09:30:00"),
    ('makeIAUId("J", 187.27792, -2.05239, 2, 1)', "J122906.70-020308.6"),
    ("utils.cartToSpher(utils.spherToCart(4, -1))", (3.9999999999999996, -1.0)),
    ('parseISODT("2024-01-05 12:30:59.123456")', datetime(2024, 1, 5, 12, 30, 59, 123456)),
    ('parseTimestamp("05.01.2024 1:2", "%d.%m.%Y %H:%M")', datetime(2024, 1, 5, 1, 2)),
    ('parseTimestamp("2024-01-05", "%d.%m")', datetime(2024, 1, 5, 0, 0)),
    ('parseDate("2000.5", "!!jYear")', datetime(2000, 7, 2, 3, 0)),
    ('parseDate("2024-123", "%Y-%j")', datetime(2024, 5, 2, 0, 0)),
    ('parseTime("25:30:00")', timedelta(days=1, seconds=5400)),
    ('parseTime("1230.5", "%H%M")', timedelta(seconds=45030)),
    ('parseTime("1.5", "!!decimalHours")', timedelta(seconds=5400)),
    ('makeTimestamp(parseDate("2024-01-05"), parseTime("25:30:00"))', datetime(2024, 1, 6, 1, 30)),
    ("dateTimeToJdn(datetime.date(2000, 1, 1))", 2451544.5),
    ("dateTimeToMJD(datetime.datetime(2024, 1, 5, 1, 2, 3, 4))", 60314.04309027782),
    ("dateTimeToJYear(datetime.datetime(2024, 1, 5))", 2024.009582477755),
    ("stc.dateTimeToBYear(datetime.datetime(2024, 1, 5))", 2024.0113728128076),
    ("jdnToDateTime(2451545.25)", datetime(2000, 1, 1, 18, 0, 0, 3)),
    ("mjdToDateTime(numpy.float32(51544.5))", datetime(2000, 1, 1, 12, 0)),
    ("bYearToDateTime(1950)", datetime(1949, 12, 31, 22, 9, 46, 861900)),
    (
        'toMJD("2024-01-5T2:30:59"), toMJD(2451545.0), toMJD(5.5), toMJD(None)',
        (60314.1048495369, 51544.5, 5.5, None),
    ),
    ("TAItoTT(datetime.datetime(2000, 1, 1))", datetime(2000, 1, 1, 0, 0, 32, 184000)),
    ('base.computeConversionFactor("lyr", "m")', 299792458 * 365.25 * 86400),
    ("utils.formatISODT(datetime.datetime(950, 1, 2, 3, 4, 5, 600000))", "0950-01-02T03:04:06Z"),
    ('parseCooPair("12.5,-3"), parseCooPair("12:30 03:04")', ((12.5, -3.0), (187.5, 3.066666666666667))),
    ('parseSPoint("12 30 10.5 -03 04 05").asDALI()', (187.54375, -3.0680555555555555)),
    ('parseSimpleSTCS("Box ICRS 10 20 2 4").asSTCS("ICRS")', "Polygon ICRS 9. 18. 9. 22. 11. 22. 11. 18."),
    (
        'parseSimpleSTCS("circle FK5 GEOCENTER 1 2 3").asPgSphere()',
        "scircle '< (0.0174532925, 0.0349065850), 0.0523598776 >'",
    ),
    ('parseSimpleSTCS(" ")', None),
    ("pgsphere.SPoint.fromDegrees(None, 1), pgsphere.SCircle.fromDALI([1, None, 3])", (None, None)),
    (
        "pgsphere.SCircle.fromDALI([10, 20, 1.5]).asPoly(3).asCooPairs()[1]",
        (8.6109279725875, 20.74454989131114),
    ),
    ("pgsphere.SBox.fromDALI([3, 4, 1, 2]).asPoly().asSODA()", "1. 2. 1. 4. 3. 4. 3. 2."),
    ('pgsphere.SMoc.fromASCII("1/2,1 2/ 30-40 5/").asASCII()', "1/1-2 2/30-40 5/"),
    ("pgsphere.SMoc.fromCells(3, [0, 1, 2, 3, 9]).asASCII()", "2/0 3/9"),
    ('getFileStem("a/b.c.fits.gz"), getFileStem("b.c.d")', ("b.c", "b.c")),
    ('lastSourceElements("/a//b/c", 2)', "b/c"),
    ('getRelativePath("/r/a b", "/r")', "a b"),
    ('getStandardPubDID("a/b.fits")', "ivo://example.org/~?a/b.fits"),
    ('getFlatName("a/b?.fits")', "YS9iPy5maXRz"),
    (
        'makeProductLink("a%41+b c"), makeProductLink("a?preview=True", False)',
        ("http://localhost:8080/getproduct/aA%2Bb%20c", "/getproduct/a?preview=True"),
    ),
    ('makeAbsoluteURL("a/b")', "http://localhost:8080/a/b"),
    (
        'base.getConfig("web", "serverURL"), base.getConfig("web", "other", default=3)',
        ("http://localhost:8080", 3),
    ),
    ('base.computeConversionFactor("km/h", "m/s")', 0.2777777777777778),
    ('base.computeConversionFactor("mas.yr**-1", "deg/d")', 7.605141075366948e-10),
    ('base.computeConversionFactor("1e-3erg/(cm**2.s)", "J/(m**2.s)")', 9.999999999999997e-07),
    ('base.computeConversionFactor("10**-3km**(1/2)", "sqrt(m)")', 0.03162277660168379),
    ('base.computeConversionFactor("Mpc", "AU")', 206266305659.12048),
    ('base.computeConversionFactor("mbar", "bar")', 0.001),
    ('base.computeConversionFactor("%", "%")', 1),
    (r'list(iterSimpleText(["# c", " a b ", "", "c \\", "# d", " e#f"]))', [(2, "a b"), (6, "c e#f")]),
    (
        'utils.grouped(2, "abcde"), utils.bytify("a"), utils.debytify(b"a")',
        ([("a", "b"), ("c", "d")], b"a", "a"),
    ),
    ('getWCSAxis({"NAXIS1": 5, "CRVAL1": 9.0, "CRPIX1": 2, "CDELT1": -2}, 1).getLimits()', (3.0, 11.0)),
    ('getWCSAxis({"CDELT2": 1.5}, 2).pix0ToPhys(3), getWCSAxis({"CDELT2": 2}, 2).physToPix0(3)', (6.0, 0.5)),
    ('getWCSAxis({"CTYPE1": "WAVE-LOG", "CD1_1": 2}, 1, forceSeparable=True).name', "WAVE_1"),
]

# Descriptors name these classes in nullExcs, so the class decides between a NULL and a reject.
ERRORS = [
    ('parseInt("1.0")', ValueError),
    ("parseInt([])", TypeError),
    ('parseFloat("1D3")', ValueError),
    ('parseBooleanLiteral("y")', ValueError),
    ("parseBooleanLiteral(1)", AttributeError),
    ('parseDefaultDate("")', ValueError),
    ('parseDefaultDate("2024-W01-1")', ValueError),
    ('parseDefaultTime("12:30")', ValueError),
    ('parseDefaultDatetime("2024-01-05T12:30:59+01:00")', ValueError),
    ('parseWithNull("x", int, "-")', ValueError),
    ('requireValue(None, "a")', signals.ValidationError),
    ('hmsToDeg("12:30:00")', ValueError),
    ("hmsToDeg(None)", AttributeError),
    ('dmsToDeg("")', ValueError),
    ('parseISODT("2024-01-05T24:00:00")', ValueError),
    ('parseISODT("2024-01-05T12:30")', ValueError),
    ("parseISODT(None)", AttributeError),
    ('parseTime("12:30")', ValueError),
    ('mjdToDateTime("51544.5")', TypeError),
    ('toMJD("51544.5")', ValueError),
    ('parseCooPair("12 30 03 04")', ValueError),
    ('parseSimpleSTCS("Circle GEO_C 1 2 3")', signals.STCSParseError),
    ('parseSimpleSTCS("Circle 1 2 -")', signals.STCSParseError),
    ('pgsphere.SPoint.fromDegrees("1", "2")', TypeError),
    ("pgsphere.SPoly.fromDALI([1, 2, 3, 4])", ValueError),
    ('getRelativePath("/r/a b", "/r", liberalChars=False)', ValueError),
    ('getAccrefFromStandardPubDID("ivo://elsewhere/~?a")', signals.NotFoundError),
    ('base.getConfig("web", "other")', signals.NoConfigItem),
    ('base.computeConversionFactor("m", "s")', signals.IncompatibleUnits),
    ('base.computeConversionFactor("m/s/s", "m")', signals.BadUnit),
    ('base.computeConversionFactor("kmin", "s")', signals.BadUnit),
    (r'list(iterSimpleText(["a\\"]))', signals.SourceParseError),
    ('getWCSAxis({"CD1_1": 2}, 1)', ValueError),
]


def evaluate(expression):
    return eval(expression, Library(Site("inputs")).globals())


def is_close(value, expected):
    if isinstance(expected, tuple):
        return len(value) == len(expected) and all(map(is_close, value, expected))
    if isinstance(expected, float):
        return isinstance(value, float) and math.isclose(value, expected, rel_tol=1e-14)
    return type(value) is type(expected) and value == expected


@pytest.mark.parametrize(("expression", "expected"), FIGURES)
def test_function_gives_what_dachs_gives(expression, expected):
    value = evaluate(expression)
    assert is_close(value, expected), value


@pytest.mark.parametrize(("expression", "error"), ERRORS)
def test_function_fails_with_the_class_that_dachs_raises(expression, error):
    with pytest.raises(error):
        evaluate(expression)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("addCartesian", {"c_x": 0, "c_y": 0.5, "c_z": 0.75**0.5}),
        ("combinePMs", {"pm_total": math.hypot(90, 60), "pm_posang": 56.309932474020215}),
    ],
)
def test_function_writes_its_columns_into_the_result(function, expected):
    result = {}
    evaluate(function)(result, 90, 60)
    assert result == pytest.approx(expected)


@pytest.mark.parametrize(("text", "degrees"), [("-01 30 00", -22.5), ("-00 30", -7.5)])
def test_sign_of_an_hour_angle_holds_for_its_minutes_unlike_in_dachs(text, degrees):
    assert evaluate("hmsToDeg")(text) == degrees
