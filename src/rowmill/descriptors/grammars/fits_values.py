"""A FITS column's values, which compute as they do in DaCHS.

DaCHS runs on NumPy 1, where a narrow scalar and a Python number give a 64-bit result. NumPy 2 keeps the
narrow type, so it rounds or overflows.
"""

import operator
from collections.abc import Callable
from typing import Any

from astropy.io import fits  # isort: skip  # first, so that its absence is what is reported
import numpy

__all__ = ["fits", "values_of"]


class Single(numpy.float32):
    """A 32-bit number that widens when it meets a Python number."""

    __slots__ = ()
    __hash__ = numpy.float32.__hash__


def _widening(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Single, *others: Any) -> Any:
        wide = others and isinstance(others[0], int | float)
        values = [numpy.float64(self) if wide else numpy.float32(float(self))]
        values += [numpy.float32(float(each)) if type(each) is Single else each for each in others]
        result = operation(*(reversed(values) if reflected else values))
        return Single(result) if type(result) is numpy.float32 else result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Single, f"__r{_name}__", _widening(getattr(operator, _name), reflected=True))
    setattr(Single, f"__{_name}__", _widening(getattr(operator, _name)))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs"):
    setattr(Single, f"__{_name}__", _widening(getattr(operator, _name)))


class Vector(numpy.ndarray):
    """A cell of several numbers. One that is taken from it computes as a cell of its own would."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if type(item) is numpy.float32:
            return Single(item)
        return numpy.int64(item) if isinstance(item, numpy.integer) and item.itemsize < 8 else item

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Otherwise a sum would be a vector of no dimensions, not a number."""
        vector = array.view(Vector)
        return vector if vector.ndim else vector[()]


def _cell(array: Any) -> Any:
    return array.copy().view(Vector) if array.dtype.kind in "iuf" else array.copy()


def values_of(column: Any, nan_is_null: bool) -> tuple[list[Any], list[Any]]:
    """As plain Python, for a reject file; and as users' code gets them."""
    kind, plain = column.dtype.kind, column.tolist()
    if column.ndim > 1 or kind == "O":
        arrays = [_cell(each) if isinstance(each, numpy.ndarray) else each for each in column]
        return [numpy.asarray(each).tolist() for each in arrays], arrays
    if kind in "SU":  # astropy leaves a column as bytes if any of it is not ASCII
        texts = [each.decode(errors="surrogateescape") for each in plain] if kind == "S" else plain
        texts = [each.rstrip() for each in texts]
        return texts, texts
    if kind == "f" and column.itemsize == 4:
        values: list[Any] = list(map(Single, plain))
    else:
        values = list(column.astype(numpy.int64) if kind in "iu" and column.itemsize < 8 else column)
    if nan_is_null and kind == "f":
        for index in numpy.flatnonzero(numpy.isnan(column)):
            values[index] = None
    return plain, values
