"""Sexagesimal angles, and directions as unit vectors."""

import math
from collections.abc import Sequence
from typing import Any

DEG = math.pi / 180
ARCSEC = DEG / 3600
DEG_ARCSEC = 1 / 3600
DEG_MAS = 1 / 3600000

Vector = tuple[float, float, float]


def hmsToDeg(hms: str, sepChar: str | None = None) -> float:
    return _seconds(hms, sepChar, "hours") / 3600 / 24 * 360


def dmsToDeg(dmsAngle: str, sepChar: str | None = None) -> float:
    return _seconds(dmsAngle, sepChar, "degrees") / 3600


def _seconds(literal: str, separator: str | None, unit: str) -> float:
    """The sign holds for all the fields. DaCHS gives it to the hours alone, which is a fault."""
    text = literal.strip()
    text = text.decode() if isinstance(text, bytes) else text
    sign = -1 if text.startswith("-") else 1
    if text.startswith(("+", "-")):
        text = text[1:].lstrip()
    parts = [text[:2], text[2:4], text[4:]] if separator == "" else text.split(separator)
    try:
        whole, minutes, seconds = [*parts, ""] if len(parts) == 2 else parts
        return sign * (int(whole) * 3600 + float(minutes) * 60 + float(seconds or 0))
    except ValueError:
        between = "blanks" if separator is None else repr(separator) if separator else "nothing"
        raise ValueError(
            f"not {unit}, minutes and seconds with {between} between them: {literal!r}"
        ) from None


def fracHoursToDeg(fracHours: Any) -> float:
    return float(fracHours) * 360 / 24


def parseAngle(literal: str, format: str, sepChar: str | None = None) -> float:
    if format == "fracHour":
        return fracHoursToDeg(literal)
    if format not in ("hms", "dms"):
        raise ValueError(f"an angle's format is hms, dms or fracHour, not {format!r}")
    return (hmsToDeg if format == "hms" else dmsToDeg)(literal, sepChar)


def degToHms(deg: float, sepChar: str = " ", secondFracs: int = 3, truncate: bool = False) -> str:
    return _sexagesimal(float(deg) / 360 * 24, "", 2, sepChar, secondFracs, truncate)


def degToDms(
    deg: float,
    sepChar: str = " ",
    secondFracs: int = 2,
    preserveLeading: bool = False,
    truncate: bool = False,
    addSign: bool = True,
) -> str:
    return _sexagesimal(deg, "+" * addSign, 2 if preserveLeading else 1, sepChar, secondFracs, truncate)


def hoursToHms(decimal_hours: float, sepChar: str = ":", secondFracs: int = 0) -> str:
    return _sexagesimal(decimal_hours, "", 2, sepChar, secondFracs, False)


def _sexagesimal(value: float, plus: str, width: int, separator: str, decimals: int, truncate: bool) -> str:
    rest, whole = math.modf(abs(value))
    rest, minutes = math.modf(rest * 60)
    seconds = rest * 60
    if truncate:  # a digit that falls short only by a rounding error is kept
        seconds = math.floor(seconds * 10**decimals + 1e-8) / 10**decimals
    # When it rounds, DaCHS goes up to the minute from a whole last digit below it.
    if seconds >= 60 or (not truncate and 60 - seconds < 10**-decimals):
        carry, minutes = divmod(minutes + 1, 60)
        whole, seconds = whole + carry, 0
    last = f"{seconds:0{decimals + 3 if decimals else 2}.{decimals}f}"
    return ("-" if value < 0 else plus) + separator.join(
        [f"{int(whole):0{width}}", f"{int(minutes):02}", last]
    )


def makeIAUId(prefix: str, long: float, lat: float, longSec: int = 0, latSec: int = 0) -> str:
    """The IAU's designations cut digits off; they do not round."""
    hours = degToHms(long, "", max(longSec, 0), truncate=True)
    return prefix + hours + degToDms(lat, "", max(latSec, 0), preserveLeading=True, truncate=True)


def spherToCart(theta: float, phi: float) -> Vector:
    """From a longitude and a latitude in radians."""
    return math.cos(theta) * math.cos(phi), math.sin(theta) * math.cos(phi), math.sin(phi)


def cartToSpher(unitvector: Sequence[float]) -> tuple[float, float]:
    x, y, z = unitvector
    longitude = math.atan2(y, x)
    return longitude + math.tau * (longitude < 0), math.atan2(z, math.sqrt(x**2 + y**2))


def addCartesian(result: dict[str, Any], alpha: float, delta: float) -> None:
    result["c_x"], result["c_y"], result["c_z"] = spherToCart(float(alpha) * DEG, float(delta) * DEG)


def combinePMs(result: dict[str, Any], pma: float | None, pmd: float | None) -> None:
    if pma is None or pmd is None:
        result["pm_total"] = result["pm_posang"] = None
    else:
        result["pm_total"], result["pm_posang"] = math.hypot(pma, pmd), math.degrees(math.atan2(pma, pmd))
