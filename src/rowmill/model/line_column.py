"""Lines of JSON in a Polars column, so that no Python object is made for a line that nobody asks for."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import polars as pl

from rowmill.model import frames, records


class LineColumn(Sequence[bytes]):
    """A sequence of lines, which `records.some` and `records.without` cut as they cut a list."""

    def __init__(self, texts: pl.Series) -> None:
        self.texts = texts

    @classmethod
    def of(cls, lines: Sequence[bytes]) -> Self | None:
        """Return the same lines as a column, or None if one is not UTF-8."""
        try:
            return lines if isinstance(lines, cls) else cls(pl.Series(lines, dtype=pl.Binary).cast(pl.String))
        except pl.exceptions.ComputeError:
            return None

    @classmethod
    def of_objects(cls, data: bytes, max_bytes: int, max_brackets: int) -> Self | None:
        """Return the lines of a text, if each is UTF-8, has a brace at each end, and is within limits."""
        try:
            texts = pl.read_lines(data, name="").to_series().rechunk() if data.startswith(b"{") else None
        except pl.exceptions.ComputeError:
            return None
        if texts is None or not (texts.str.starts_with("{") & texts.str.ends_with("}")).all():
            return None
        sizes = texts.str.len_bytes()
        long = texts.filter(sizes > 2 * max_brackets)
        brackets = long.str.count_matches("{", literal=True) + long.str.count_matches("[", literal=True)
        return None if (sizes > max_bytes).any() or (brackets > max_brackets).any() else cls(texts)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return type(self)(self.texts[index]) if isinstance(index, slice) else self.texts.item(index).encode()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.texts.cast(pl.Binary).to_list())


@records.some.register
def _some(items: LineColumn, which: slice | list[int]) -> LineColumn:
    return LineColumn(items.texts[which])


@records.without.register
def _without(items: LineColumn, gone: list[int]) -> LineColumn:
    return LineColumn(frames.without(items.texts.to_frame("line"), gone).to_series().alias(""))
