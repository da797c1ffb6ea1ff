"""Splits that cost less when those of many small files are decoded as one."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from rowmill.model.batch import Batch


class Joinable(Struct, frozen=True):
    """The base of such a split. It holds its bytes."""

    @property
    def size(self) -> int:
        """How many bytes it holds."""
        raise NotImplementedError

    def is_continued_by(self, other: "Joinable") -> bool:
        """Whether the split of a whole file can be joined to the end of this one, which is of one too."""
        raise NotImplementedError

    def joined(self, others: Sequence[Self]) -> Self:
        raise NotImplementedError

    def decode(self) -> Batch:
        raise NotImplementedError
