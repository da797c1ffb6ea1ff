"""A digest of steps and their settings that is the same in every process."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from msgspec import Struct, structs

DEEPEST = 30


def digest_of(*values: object) -> str:
    return hashlib.sha256(repr(_plain(values, ())).encode(errors="backslashreplace")).hexdigest()[:32]


def _plain(value: Any, above: tuple[int, ...]) -> object:
    """It goes by what a step holds, so that a new setting cannot be forgotten here."""
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if id(value) in above or len(above) > DEEPEST:
        return ...
    inner = partial(_plain, above=(*above, id(value)))
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(each)) for each in value)
    return type(value).__qualname__, inner(_parts(value))


def _parts(value: Any) -> object:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Struct):
        return structs.astuple(value)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        cells = list(map(_contents, value.__closure__ or ()))
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, _source_of(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | ModuleType):
        return value.__name__
    if isinstance(value, os.PathLike) or not hasattr(value, "__dict__"):
        return None if " at 0x" in (text := repr(value)) else text
    kinds = [kind for kind in type(value).__mro__ if kind.__module__.partition(".")[0] != "rowmill"]
    methods = [each for kind in kinds for each in vars(kind).values() if isinstance(each, FunctionType)]
    return vars(value), [method.__code__ for method in methods]


def _contents(cell: CellType) -> object:
    with suppress(ValueError):  # its variable has not been set
        return cell.cell_contents
    return None


def _source_of(function: FunctionType) -> bytes | None:
    """What it calls in its own file counts too."""
    with suppress(OSError), open(function.__code__.co_filename, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None
