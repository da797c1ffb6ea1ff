"""Geometries from text: pairs of coordinates, STC-S, and pgSphere's own literals."""

import re
from typing import Any

from rowmill.descriptors.library.angles import DEG, dmsToDeg, hmsToDeg
from rowmill.descriptors.library.moc import SMoc
from rowmill.descriptors.library.shapes import Geometry, SBox, SCircle, SPoint, SPoly
from rowmill.descriptors.library.signals import STCSParseError

__all__ = ["Geometry", "SBox", "SCircle", "SMoc", "SPoint", "SPoly"]

UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
FLOAT = rf"[+-]?{UNSIGNED}"

_DECIMAL_PAIR = re.compile(rf"({FLOAT})(?:\s*[,/]\s*|\s+)({FLOAT})")
_SEXAGESIMAL = r"(?>\d+(?::\d+){1,2}|\d+(?:\s+\d+){1,2})(?:\.\d*)?"
_SEXAGESIMAL_PAIR = re.compile(rf"({_SEXAGESIMAL})(?:\s*[,/]\s*|\s+|(?=[+-]))([+-]?\s*{_SEXAGESIMAL})")
_STCS = re.compile(
    r"(position|circle|box|polygon)"
    r"(?:\s*(?:icrs|fk4|fk5|galactic|unknownframe|unknown|relocatable|broken))?"
    r"(?:\s*(?:barycenter|geocenter|heliocenter|lsr|topocenter|relocatable|unknownrefpos))?"
    rf"(?:\s*spherical2)?\s*((?>{FLOAT})(?:\s+(?>{FLOAT}))*+)",
    re.IGNORECASE,
)
_ANGLE = re.compile(
    rf"([+-]?)\s*(?:({UNSIGNED})|({UNSIGNED})\s*([dh])(?:\s*({UNSIGNED})\s*m?(?:(?<![\d.])\s*({UNSIGNED})\s*s?)?)?)"
)
_POINT = re.compile(r"\(([^(),]*),([^(),]*)\)")


def parseCooPair(soup: str) -> tuple[float, float]:
    """Degrees, or sexagesimal hours and degrees."""
    text = soup.strip()
    if match := _DECIMAL_PAIR.fullmatch(text):
        return float(match[1]), float(match[2])
    if match := _SEXAGESIMAL_PAIR.fullmatch(text):
        return hmsToDeg(match[1].replace(":", " ")), dmsToDeg(match[2].replace(":", " "))
    raise ValueError(f"not a position: {soup!r}")


def parseSPoint(soup: Any) -> SPoint | None:
    if soup is None or isinstance(soup, SPoint):
        return soup
    x, y = parseCooPair(soup)
    return SPoint(x * DEG, y * DEG)


def parseSimpleSTCS(s: Any) -> Geometry | None:
    """The frame is read and not applied, as in DaCHS. A box becomes a polygon."""
    if s is None or isinstance(s, Geometry):
        return s
    if not (text := s.strip()):
        return None
    if match := _STCS.fullmatch(text):
        match match[1].lower(), [float(word) for word in match[2].split()]:
            case "position", [x, y]:
                return SPoint(x * DEG, y * DEG)
            case "circle", [_, _, _] as numbers:
                return SCircle.fromDALI(numbers)
            case "box", [x, y, width, height]:
                west, east, south, north = x - width / 2, x + width / 2, y - height / 2, y + height / 2
                return SPoly.fromDALI([west, south, west, north, east, north, east, south])
            case "polygon", numbers if len(numbers) >= 6 and len(numbers) % 2 == 0:
                return SPoly.fromDALI(numbers)
    raise STCSParseError(f"not an STC-S position, circle, box or polygon: {s!r}")


def from_postgres(text: str) -> Geometry:
    """Angles are in radians, or like `10.5d`, `10d 30m 0s` or `1h 30m`."""
    if "/" in text:
        return SMoc.fromASCII(text)
    outline = _POINT.sub("P", text)
    shape = "".join(outline.split())
    try:
        points = [SPoint(_radians(x), _radians(y)) for x, y in _POINT.findall(text)]
        if shape.count("P") == len(points):
            if shape == "P":
                return points[0]
            if shape in ("P,P", "(P,P)"):
                return SBox(*points)
            if re.fullmatch(r"\{P(,P){2,}\}", shape):
                return SPoly(points)
            if circle := re.fullmatch(r"\s*<\s*P\s*,(.*)>\s*", outline, re.DOTALL):
                return SCircle(points[0], _radians(circle[1]))
    except ValueError:
        pass
    raise ValueError(f"not a geometry as pgSphere writes it: {text!r}")


def _radians(text: str) -> float:
    if not (match := _ANGLE.fullmatch(text.strip())):
        raise ValueError(text)
    sign, radians, whole, unit, minutes, seconds = match.groups("")
    if radians:
        return float(sign + radians)
    size = float(whole) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return (-size if sign == "-" else size) * (15 if unit == "h" else 1) * DEG
