"""A row of a CSV file or a sheet, as the search for its header and footer sees it."""

from msgspec import Struct


class Row(Struct):
    """A row that is not blank, as text."""

    line: int
    cells: list[str]
    spaced: bool = False
    """A space follows its separators, as one follows the commas of prose."""
    quoted: bool = False
    """Its first cell is in quotes."""
    blank_above: int = 0
    """How many cells the widest of the blank rows right above it has."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def first(self) -> str:
        """The first cell that is not empty, if there is one."""
        return next(filter(None, self.cells), "")

    @property
    def width(self) -> int:
        """How many cells it has, without the empty ones at its end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width
