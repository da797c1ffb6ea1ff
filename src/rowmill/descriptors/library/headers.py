"""FITS headers, and an axis along which a header's coordinate grows evenly."""

from __future__ import annotations

from typing import IO, Any

from rowmill.descriptors.library.modules import imported


def readPrimaryHeaderQuick(f: IO[bytes], maxHeaderBlocks: int = 80) -> Any:
    """A header of any length is read."""
    return imported("astropy.io.fits", "readPrimaryHeaderQuick").Header.fromfile(f)


def getAxisLengths(hdr: Any) -> list[int]:
    return [hdr[f"NAXIS{axis + 1}"] for axis in range(hdr["NAXIS"])]


class WCSAxis:
    """Pixels count from 1, or from 0 where a method's name has a 0."""

    def __init__(
        self,
        name: str,
        crval: float,
        crpix: float,
        cdelt: float,
        ctype: str = "UNKNOWN",
        cunit: str | None = "",
        axisLength: int = 1,
    ) -> None:
        assert cdelt != 0, f"the pixels of axis {name} have no width"
        self.name, self.ctype, self.cunit, self.axisLength = name, ctype, cunit, axisLength
        self.crval, self.crpix, self.cdelt = crval, crpix, cdelt

    @classmethod
    def fromHeader(cls, header: Any, axisIndex: int, forceSeparable: bool = False) -> WCSAxis:
        n = axisIndex
        if not forceSeparable and (f"CD{n}_{n}" in header or f"PC{n}_{n}" in header):
            raise ValueError(
                f"axis {n} has a CD or PC matrix: pass forceSeparable=True to use CDELT{n} alone"
            )
        ctype = header.get(f"CTYPE{n}", "UNKNOWN").strip()
        name = header.get(f"CNAME{n}", "").strip() or header.get(f"CTYPE{n}", "").partition("-")[0].strip()
        return cls(
            f"{name or 'COO'}_{n}",
            header.get(f"CRVAL{n}", 0),
            header.get(f"CRPIX{n}", 0),
            header.get(f"CDELT{n}", 1),
            ctype,
            header.get(f"CUNIT{n}", "").strip() or None,
            header.get(f"NAXIS{n}", 1),
        )

    def pixToPhys(self, pixCoo: float) -> float:
        return self.crval + (pixCoo - self.crpix) * self.cdelt

    def pix0ToPhys(self, pix0Coo: float) -> float:
        return self.pixToPhys(pix0Coo + 1)

    def physToPix(self, physCoo: float) -> float:
        return (physCoo - self.crval) / self.cdelt + self.crpix

    def physToPix0(self, physCoo: float) -> float:
        return self.physToPix(physCoo) - 1

    def getLimits(self) -> tuple[float, float]:
        ends = self.pixToPhys(1), self.pixToPhys(self.axisLength)
        return min(ends), max(ends)


getWCSAxis = WCSAxis.fromHeader
