"""Months, durations and places. Each function gives the cell's plain spelling, or raises `Unreadable`."""

import re
from typing import Any

import msgspec

from rowmill.model import values
from rowmill.model.schema import Field, Unreadable

_YEAR_MONTH = re.compile(r"([0-9]{4})-(0?[1-9]|1[0-2])")
_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_DURATION = re.compile(
    rf"[+-]?P(?=.)(?:{_AMOUNT}Y)?(?:{_AMOUNT}M)?(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
    rf"(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
)
_DEGREES = r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
_POINT = re.compile(rf"{_DEGREES} *, *{_DEGREES}")
_POINT_FORMS = {"default": "lon, lat", "array": "[lon, lat]", "object": "an object with lon and lat"}
_POSITION_DEPTHS = {
    "Point": 0,
    "MultiPoint": 1,
    "LineString": 1,
    "MultiLineString": 2,
    "Polygon": 2,
    "MultiPolygon": 3,
}
"""For each kind of geometry, how many arrays its positions are inside."""


def yearmonth(text: str, field: Field, native: bool) -> str:
    if not (found := _YEAR_MONTH.fullmatch(text)):
        raise Unreadable("not a year and month, as in 2024-01")
    return f"{found[1]}-{int(found[2]):02}"


def duration(text: str, field: Field, native: bool) -> str:
    if not _DURATION.fullmatch(text):
        raise Unreadable("not a duration in ISO 8601, as in P1DT2H")
    return text


def geopoint(text: str, field: Field, native: bool) -> str:
    point: Any = None
    if field.format == "default":
        found = _POINT.fullmatch(text)
        point = found and [float(found[1]), float(found[2])]
    elif field.format == "array":
        point = _decoded(text)
    elif isinstance(given := _decoded(text), dict) and given.keys() == {"lon", "lat"}:
        point = [given["lon"], given["lat"]]
    if not _holds_positions(point, depth=0) or len(point) != 2:
        raise Unreadable(f"not a point given as {_POINT_FORMS[field.format]}")
    if abs(point[0]) > 180 or abs(point[1]) > 90:
        raise Unreadable("not a longitude up to 180 and a latitude up to 90")
    return text if field.format == "default" else msgspec.json.format(text, indent=-1)


def geojson(text: str, field: Field, native: bool) -> str:
    given = _decoded(text)
    if field.format == "topojson":
        if not (_type_of(given) == "Topology" and {"objects", "arcs"} <= given.keys()):
            raise Unreadable("not a TopoJSON topology")
    elif not (_is_geometry(given) or _is_feature(given) or _is_feature_collection(given)):
        raise Unreadable("not a GeoJSON object")
    return msgspec.json.format(text, indent=-1)


def _decoded(text: str) -> Any:
    try:
        return values.decode(text)
    except (ValueError, RecursionError):
        return None


def _type_of(given: Any) -> str | None:
    return str(given.get("type")) if isinstance(given, dict) else None


def _holds_positions(given: Any, depth: int) -> bool:
    if not isinstance(given, list):
        return False
    if depth:
        return all(_holds_positions(each, depth - 1) for each in given)
    return len(given) >= 2 and all(isinstance(each, int | float) and type(each) is not bool for each in given)


def _has_coordinates(geometry: dict[str, Any], depth: int) -> bool:
    coordinates = geometry.get("coordinates")
    return coordinates == [] or _holds_positions(coordinates, depth)


def _is_geometry(given: Any) -> bool:
    waiting = [given]
    while waiting:
        kind = _type_of(geometry := waiting.pop())
        if kind == "GeometryCollection" and isinstance(geometry.get("geometries"), list):
            waiting += geometry["geometries"]
        elif kind not in _POSITION_DEPTHS or not _has_coordinates(geometry, _POSITION_DEPTHS[kind]):
            return False
    return True


def _is_feature(given: Any) -> bool:
    if _type_of(given) != "Feature" or "geometry" not in given:
        return False
    return given["geometry"] is None or _is_geometry(given["geometry"])


def _is_feature_collection(given: Any) -> bool:
    if _type_of(given) != "FeatureCollection" or not isinstance(given.get("features"), list):
        return False
    return all(map(_is_feature, given["features"]))
