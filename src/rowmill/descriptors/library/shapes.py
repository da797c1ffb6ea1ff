"""Points, circles, polygons and boxes on the sphere. They hold radians; DALI and STC-S are in degrees."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from rowmill.descriptors.library.angles import DEG, Vector, cartToSpher, spherToCart
from rowmill.descriptors.site import Unsupported


class Geometry(ABC):
    pgType: ClassVar[str]
    _stcs_name: ClassVar[str]

    @abstractmethod
    def asDALI(self) -> Any: ...

    def asSODA(self) -> str:
        return " ".join(f"{number:.10f}".rstrip("0") for number in self.asDALI())

    def asSTCS(self, systemString: str) -> str:
        return f"{self._stcs_name} {systemString} {self.asSODA()}"

    def asPoly(self) -> SPoly:
        raise ValueError(f"an {self.pgType} has no outline to make a polygon of")

    def asSMoc(self, order: int = 6, inclusive: bool = False) -> Geometry:
        raise Unsupported(
            f"{type(self).__name__}.asSMoc is not supported: "
            "compute the cells with healpy or mocpy, and give them to SMoc.fromCells"
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<pgsphere {self.asSTCS('Unknown')}>"


class SPoint(Geometry):
    pgType, _stcs_name = "spoint", "Position"

    def __init__(self, x: float, y: float) -> None:
        self.x, self.y = float(x), float(y)

    @classmethod
    def fromDegrees(cls, x: float | None, y: float | None) -> Any:
        """None if either is. Text fails, as in DaCHS."""
        return None if x is None or y is None else cls(math.radians(x), math.radians(y))

    @classmethod
    def fromDALI(cls, coos: Iterable[float | None]) -> Any:
        return cls.fromDegrees(*coos)

    @classmethod
    def fromUnitVector(cls, uvec: Sequence[float]) -> SPoint:
        return cls(*cartToSpher(uvec))

    def asDALI(self) -> tuple[float, float]:
        return self.x / DEG, self.y / DEG

    asCooPair = asDALI

    def asUnitSphereVec(self) -> Vector:
        return spherToCart(self.x, self.y)

    def asPgSphere(self) -> str:
        return f"spoint '({self.x:.10f},{self.y:.10f})'"

    def p(self) -> str:
        return f"({self.x!r}, {self.y!r})"

    def __repr__(self) -> str:
        return f"SPoint{self.p()}"


class SCircle(Geometry):
    pgType, _stcs_name = "scircle", "Circle"

    def __init__(self, center: SPoint, radius: float) -> None:
        self.center, self.radius = center, float(radius)

    @classmethod
    def fromDALI(cls, daliSeq: Sequence[Any]) -> SCircle | None:
        if None in daliSeq:
            return None
        x, y, radius = map(float, daliSeq)
        return cls(SPoint.fromDegrees(x, y), radius * DEG)

    def asDALI(self) -> tuple[float, float, float]:
        return *self.center.asDALI(), self.radius / DEG

    def asPgSphere(self) -> str:
        return f"scircle '< ({self.center.x:.10f}, {self.center.y:.10f}), {self.radius:.10f} >'"

    def asPoly(self, nSegments: int = 32) -> SPoly:
        """Drawn round the pole, then tilted and turned into place. It starts south of the centre."""
        tilt, turn = math.pi / 2 - self.center.y, math.pi / 2 - self.center.x
        cos_tilt, sin_tilt, cos_turn, sin_turn = (f(a) for a in (tilt, turn) for f in (math.cos, math.sin))
        rotation = [
            (cos_turn, sin_turn * cos_tilt, sin_turn * sin_tilt),
            (-sin_turn, cos_turn * cos_tilt, cos_turn * sin_tilt),
            (0.0, -sin_tilt, cos_tilt),
        ]
        across, z = math.sin(self.radius), math.cos(self.radius)
        angles = (step * 2 * math.pi / nSegments for step in range(nSegments))
        ring = ((across * math.sin(angle), across * math.cos(angle)) for angle in angles)
        return SPoly(SPoint.fromUnitVector([a * x + b * y + c * z for a, b, c in rotation]) for x, y in ring)


class SPoly(Geometry):
    pgType, _stcs_name = "spoly", "Polygon"

    def __init__(self, points: Iterable[SPoint]) -> None:
        self.points = tuple(points)

    @classmethod
    def fromDALI(cls, daliSeq: Sequence[float] | None) -> SPoly | None:
        if daliSeq is None or len(daliSeq) == 0:
            return None
        if len(daliSeq) < 6 or len(daliSeq) % 2:
            raise ValueError(f"a polygon has three or more pairs of numbers, not {len(daliSeq)} numbers")
        return cls(map(SPoint.fromDegrees, daliSeq[::2], daliSeq[1::2]))

    def asDALI(self) -> list[float]:
        return [number for point in self.points for number in point.asDALI()]

    def asCooPairs(self) -> list[tuple[float, float]]:
        return [point.asDALI() for point in self.points]

    def asPgSphere(self) -> str:
        return "spoly '{" + ",".join(f"({point.x:.10f},{point.y:.10f})" for point in self.points) + "}'"

    def asPoly(self) -> SPoly:
        return self


class SBox(Geometry):
    pgType, _stcs_name = "sbox", "PositionInterval"

    def __init__(self, corner1: SPoint, corner2: SPoint) -> None:
        self.corner1, self.corner2 = corner1, corner2

    @classmethod
    def fromDALI(cls, daliSeq: Sequence[float]) -> SBox:
        x1, y1, x2, y2 = daliSeq
        return cls(SPoint.fromDegrees(x1, y1), SPoint.fromDegrees(x2, y2))

    def asDALI(self) -> tuple[float, float, float, float]:
        return *self.corner1.asDALI(), *self.corner2.asDALI()

    def asPoly(self) -> SPoly:
        west, east = sorted([self.corner1.x, self.corner2.x])
        south, north = sorted([self.corner1.y, self.corner2.y])
        return SPoly([SPoint(west, south), SPoint(west, north), SPoint(east, north), SPoint(east, south)])
