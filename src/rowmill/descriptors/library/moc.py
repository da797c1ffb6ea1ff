"""Multi-order coverage maps: HEALPix cells of several orders, as in the IVOA's MOC standard."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from rowmill.descriptors.library.shapes import Geometry

MAX_ORDER = 29

Runs = list[tuple[int, int]]
"""Neighbouring cells are held as their first and the one after their last, since there may be billions."""

_WORD = re.compile(r"[\s,]*(?:(\d+)/|(\d+)(?:-(\d+))?)")


class SMoc(Geometry):
    pgType, _stcs_name = "smoc", "MOC"

    def __init__(self, cells: dict[int, Runs], maxOrder: int) -> None:
        for order, runs in cells.items():
            if not 0 <= order <= MAX_ORDER:
                raise ValueError(f"a MOC's orders go up to {MAX_ORDER}, not {order}")
            if any(first < 0 or end > 12 * 4**order for first, end in runs):
                raise ValueError(f"a MOC's cells of order {order} go from 0 to {12 * 4**order - 1}")
        self.cells = {order: runs for order in sorted(cells) if (runs := _joined(cells[order]))}
        self.maxOrder = maxOrder

    @classmethod
    def fromASCII(cls, literal: str) -> SMoc:
        """Cells are sorted and joined into ranges, but stay at the order at which they were given."""
        cells: dict[int, Runs] = {}
        runs, position = None, 0
        while word := _WORD.match(literal, position):
            order, first, last = word.groups()
            if order:
                runs = cells.setdefault(int(order), [])
            elif runs is None:
                break
            else:
                runs.append((int(first), int(last or first) + 1))
            position = word.end()
        if not cells or literal[position:].replace(",", "").strip():
            raise ValueError(f"not a MOC such as 3/1-3 4/100: {literal!r}")
        return cls(cells, max(cells))

    fromDALI = fromASCII

    @classmethod
    def fromCells(cls, order: int, pixels: Iterable[int], maxOrder: int | None = None) -> SMoc:
        moc = cls({order: [(int(pixel), int(pixel) + 1) for pixel in pixels]}, order).normalized()
        moc.maxOrder = max(moc.cells, default=0) if maxOrder is None else maxOrder
        return moc

    def normalized(self, order: int | None = None) -> SMoc:
        """With the fewest cells, none deeper than `order`. This is the form that pgSphere stores."""
        top = max([self.maxOrder, *self.cells]) if order is None else order
        runs = _joined(
            (first * 4**top // 4**own, -(-end * 4**top // 4**own))
            for own, given in self.cells.items()
            for first, end in given
        )
        cells: dict[int, Runs] = {}
        for level in range(top, 0, -1):
            cells[level], parents = [], []
            for first, end in runs:
                low, high = -(-first // 4), end // 4
                cells[level] += [(first, low * 4), (high * 4, end)] if low < high else [(first, end)]
                parents += [(low, high)] * (low < high)
            runs = parents
        return SMoc({**cells, 0: runs}, top)

    def asSMoc(self, order: int = 6, inclusive: bool = False) -> SMoc:
        moc = self.normalized(order)
        moc.maxOrder = max(moc.cells, default=0)
        return moc

    def asASCII(self) -> str:
        words = [
            f"{order}/"
            + " ".join(f"{first}-{end - 1}" if end - first > 1 else f"{first}" for first, end in runs)
            for order, runs in self.cells.items()
        ]
        return " ".join(words + [f"{self.maxOrder}/"] * (self.maxOrder != max(self.cells, default=0)))

    def asDALI(self) -> Any:
        return self.asASCII()

    def asSTCS(self, systemString: str) -> str:
        return f"MOC {self.asASCII()}"

    def asNUNIQs(self) -> list[int]:
        return [
            4 * 4**order + cell for order, runs in self.cells.items() for run in runs for cell in range(*run)
        ]


def _joined(runs: Iterable[tuple[int, int]]) -> Runs:
    joined: Runs = []
    for first, end in sorted(run for run in runs if run[0] < run[1]):
        if joined and first <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((first, end))
    return joined
