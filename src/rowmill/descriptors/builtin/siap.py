"""An image's columns, from its FITS header and the name of its filter."""

import csv
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from rowmill.descriptors.library import wcs
from rowmill.descriptors.library.signals import DataError
from rowmill.descriptors.library.times import toMJD

_POSITION = """
    centerAlpha centerDelta nAxes pixelSize pixelScale wcs_projection wcs_refPixel wcs_refValues wcs_cdmatrix
    wcs_equinox coverage
"""
_OBSCORE_POSITION = "s_ra s_dec s_fov s_region s_xel1 s_xel2 s_pixel_scale"


def axes(naxis: str | Sequence[int]) -> list[int]:
    return [int(each) for each in (naxis.split(",") if isinstance(naxis, str) else naxis)]


def position(cards: Mapping[str, Any], naxis: Sequence[int], needed: bool) -> dict[str, Any]:
    """SIAP 1's columns."""
    if (sky := _sky(cards, naxis, needed)) is None:
        return dict.fromkeys(_POSITION.split())
    ra, dec = wcs.getCenterFromWCSFields(sky)
    count, kind = sky.header["NAXIS"], cards.get(f"CTYPE{naxis[0]}")
    return {
        "mime": "image/fits",
        "centerAlpha": ra,
        "centerDelta": dec,
        "nAxes": count,
        "pixelSize": [sky.header[f"NAXIS{axis + 1}"] for axis in range(count)],
        "pixelScale": list(wcs.getPixelSizeDeg(sky)),
        "wcs_projection": kind and kind[5:8],
        "wcs_refPixel": sky.wcs.crpix.tolist(),
        "wcs_refValues": sky.wcs.crval.tolist(),
        # This scales the columns, where the FITS standard scales the rows. DaCHS's rows have it so.
        "wcs_cdmatrix": (sky.wcs.get_pc() * sky.wcs.get_cdelt()).ravel().tolist(),
        "wcs_equinox": cards.get("EQUINOX"),
        "coverage": wcs.getSpolyFromWCSFields(sky),
    }


def obscore_position(cards: Mapping[str, Any], naxis: Sequence[int], needed: bool) -> dict[str, Any]:
    if (sky := _sky(cards, naxis, needed)) is None:
        return dict.fromkeys(_OBSCORE_POSITION.split())
    circle = wcs.getCoveringCircle(sky)
    assert circle
    ra, dec, radius = circle.asDALI()
    return {
        "s_ra": ra,
        "s_dec": dec,
        "s_fov": 2 * radius,
        "s_region": wcs.getSpolyFromWCSFields(sky),
        "s_xel1": sky.header[f"NAXIS{naxis[0]}"],
        "s_xel2": sky.header[f"NAXIS{naxis[1]}"],
        "s_pixel_scale": 3600 * max(float(each.value) for each in sky.proj_plane_pixel_scales()),
    }


def _sky(cards: Mapping[str, Any], naxis: Sequence[int], needed: bool) -> Any:
    sky = wcs.getWCS(cards, naxis)
    if sky is None:
        lacking = "CD1_1, CDELT1 or PC1_1"
    else:
        lengths = [f"NAXIS{axis}" for axis in (*naxis, *range(1, sky.header.get("NAXIS", 0) + 1))]
        lacking = next((key for key in ("NAXIS", *lengths) if key not in sky.header), "")
    if lacking and needed:
        raise DataError(f"there is no WCS without {lacking}: bind missingIsError to False to allow that")
    return None if lacking else sky


def obscore_times(middle: Any, seconds: Any) -> dict[str, float]:
    if middle is None:
        return {}
    mjd, half = toMJD(middle), float(seconds or 0) / 2 / 86400
    return {"t_min": mjd - half, "t_max": mjd + half}


@cache
def bands() -> dict[str, tuple[float, ...]]:
    """Each filter's shortest, central and longest wavelength, in metres."""
    with open(os.path.join(os.path.dirname(__file__), "bands.csv"), encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return {name: tuple(float(each) * 1e-9 for each in figures) for name, *figures in rows}
