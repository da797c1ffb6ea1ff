"""Where an image lies on the sky. Users' code has this module as `coords`.

`wcsFields` is a FITS header, a dict of its cards, or what `getWCS` made of either. Pixels count from 1, and
angles are in degrees.
"""

import logging
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

from rowmill.descriptors.library.angles import DEG, spherToCart
from rowmill.descriptors.library.modules import imported
from rowmill.descriptors.library.shapes import SCircle, SPoly

_KEYWORD = re.compile(r"[\w-]{1,8}", re.ASCII)
_NUMERIC = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d_\d+|L(ON|AT)POLE")
_LENGTH = re.compile(r"NAXIS\d?")
_SCALES = ("CD1_1", "CDELT1", "PC1_1")


def makePyfitsFromDict(d: Mapping[str, Any]) -> Any:
    """What cannot be a card is left out. wcslib would ignore a number given as text, so that is converted."""
    cards = {}
    for key, value in d.items():
        if isinstance(key, str) and _KEYWORD.fullmatch(key) and _fits_in_card(value):
            name = key.upper()
            if isinstance(value, str) and (_NUMERIC.fullmatch(name) or _LENGTH.fullmatch(name)):
                if not value.strip():
                    continue
                value = int(value) if _LENGTH.fullmatch(name) else float(value)
            cards[name] = value
    return imported("astropy.io.fits", "WCS").Header(cards)


def _fits_in_card(value: Any) -> bool:
    if isinstance(value, str):
        return value.isascii() and value.isprintable()
    return isinstance(value, Real) and math.isfinite(value)


def getWCS(wcsFields: Any, naxis: Sequence[int] = (1, 2), relax: bool = True) -> Any:
    """An astropy WCS of the axes in `naxis`, or None if a dict has no pixel scale."""
    wcs = imported("astropy.wcs", "WCS")
    if isinstance(wcsFields, wcs.WCS):
        return wcsFields
    header = wcsFields
    if isinstance(wcsFields, Mapping):
        if all(wcsFields.get(key) in (None, "") for key in _SCALES):
            return None
        header = makePyfitsFromDict(wcsFields)
    with _quiet():
        made = wcs.WCS(header, relax=relax, naxis=list(naxis))
    made.longAxis, made.latAxis = naxis[0], naxis[-1]
    made.header = header
    return made


@contextmanager
def _quiet() -> Iterator[None]:
    """astropy warns of each card that it mends, and logs to stdout, where the records may be going."""
    log = logging.getLogger("astropy")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def _needed(wcsFields: Any) -> Any:
    if (wcs := getWCS(wcsFields)) is None:
        raise ValueError(f"there is no WCS: it needs one of {', '.join(_SCALES)}")
    return wcs


def _size(wcs: Any) -> tuple[int, int]:
    if not hasattr(wcs, "header"):  # the user's own astropy object
        return wcs.pixel_shape[0], wcs.pixel_shape[1]
    return wcs.header[f"NAXIS{wcs.longAxis}"], wcs.header[f"NAXIS{wcs.latAxis}"]


def _pair(found: Sequence[Any]) -> tuple[Any, Any]:
    first, second = (each if each.ndim else float(each) for each in found)
    return first, second


def pix2sky(wcsFields: Any, pixels: Sequence[Any]) -> tuple[Any, Any]:
    return _pair(_needed(wcsFields).all_pix2world(*pixels, 1))


def pix2foc(wcsFields: Any, pixels: Sequence[Any]) -> tuple[Any, Any]:
    return _pair(_needed(wcsFields).pix2foc(*pixels, 1))


def sky2pix(wcsFields: Any, longLat: Sequence[Any]) -> tuple[Any, Any]:
    return _pair(_needed(wcsFields).all_world2pix(*longLat, 1))


def getWCSTrafo(wcsFields: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    wcs = _needed(wcsFields)
    return lambda x, y: pix2sky(wcs, (x, y))


def getInvWCSTrafo(wcsFields: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    wcs = _needed(wcsFields)
    return lambda ra, dec: sky2pix(wcs, (ra, dec))


def getCenterFromWCSFields(wcsFields: Any, spatialAxes: Sequence[int] = (1, 2)) -> tuple[float, float]:
    """As in DaCHS, this is half a pixel short of the middle."""
    wcs = _needed(getWCS(wcsFields, spatialAxes) or {})
    width, height = _size(wcs)
    return pix2sky(wcs, (width / 2, height / 2))


def getPixelSizeDeg(wcsFields: Any) -> tuple[float, float]:
    """As in DaCHS: the longitude that a step in x covers, and the latitude that a step in y covers."""
    wcs = _needed(wcsFields)
    x, y = (length / 2 for length in _size(wcs))
    (ra, dec), (next_ra, _), (_, next_dec) = (pix2sky(wcs, each) for each in ((x, y), (x + 1, y), (x, y + 1)))
    across = abs(math.remainder(next_ra - ra, 360))
    return across * max(0.01, math.cos(dec * DEG)), abs(next_dec - dec)


def getSpolyFromWCSFields(wcsFields: Any) -> SPoly:
    """Through the centres of the corner pixels, clockwise."""
    wcs = _needed(wcsFields)
    width, height = _size(wcs)
    corners = [pix2sky(wcs, each) for each in ((1, 1), (1, height), (width, height), (width, 1))]
    (a, b), (c, d) = wcs.pixel_scale_matrix
    if a * d < b * c:
        corners.reverse()
    return SPoly.fromDALI([angle for corner in corners for angle in corner])  # type: ignore[return-value]


def getCoveringCircle(wcsFields: Any, spatialAxes: Sequence[int] = (1, 2)) -> SCircle | None:
    wcs = _needed(getWCS(wcsFields, spatialAxes) or {})
    centre = getCenterFromWCSFields(wcs)
    width, height = _size(wcs)
    corners = ((0, 0), (0, height), (width, height), (width, 0))
    return SCircle.fromDALI([*centre, max(getGCDist(centre, pix2sky(wcs, each)) for each in corners)])


def getSkyWCS(hdr: Any) -> tuple[Any, Iterable[int]]:
    """The WCS of the two celestial axes, and their numbers."""
    sky = re.compile(r"RA--|DEC-|.L(ON|AT)")
    axes = [n for n in range(1, hdr["NAXIS"] + 1) if sky.match(hdr.get(f"CTYPE{n}", ""))]
    return (getWCS(hdr, axes), axes) if len(axes) == 2 else (None, ())


def getGCDist(pos1: Sequence[float], pos2: Sequence[float]) -> float:
    """Along the great circle."""
    first, second = (spherToCart(ra * DEG, dec * DEG) for ra, dec in (pos1, pos2))
    return 2 * math.asin(min(1, math.dist(first, second) / 2)) / DEG


def clampAlpha(alpha: float) -> float:
    return 360 if alpha > 0 and alpha % 360 == 0 else alpha % 360


def clampDelta(delta: float) -> float:
    return max(-90, min(90, delta))


def straddlesStitchingLine(minRA: float, maxRA: float) -> bool:
    return minRA < 90 and maxRA > 270
