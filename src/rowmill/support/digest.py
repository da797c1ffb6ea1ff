"""A digest of settings and of users' code that is the same in every process and every release.

Load ledgers and checkpoints store these digests, so none may depend on the name of one of rowmill's own
classes or attributes. Options count under their declared names, and only where they differ from the default.
"""

import copyreg
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from msgspec import NODEFAULT, Struct, structs

MAX_DEPTH = 60

_fields_of = lru_cache(structs.fields)


def digest_of(*values: object) -> str:
    """32 hex digits that change whenever the values do, or the code of a function among them."""
    text = repr(_Canonical().of(values, 0))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


class _Canonical:
    """Turns any value into nested lists of plain values."""

    def __init__(self) -> None:
        self._open: list[int] = []
        """The ids of the values that contain the present one, so that a cycle ends."""
        self._code: dict[int, tuple[int, object]] = {}
        """Each function and class so far, with its number. It is spelt out only the first time."""

    def of(self, value: Any, depth: int) -> object:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if isinstance(value, bytes | bytearray):
            return "bytes", hashlib.sha256(value).hexdigest()
        if id(value) in self._open or depth > MAX_DEPTH:
            return ...
        if isinstance(value, FunctionType | type):
            if id(value) in self._code:
                return "again", self._code[id(value)][0]
            self._code[id(value)] = len(self._code), value
        self._open.append(id(value))
        try:
            if isinstance(value, list | tuple):
                return [self.of(each, depth + 1) for each in value]
            if isinstance(value, set | frozenset):
                return "set", sorted(repr(_Canonical().of(each, depth + 1)) for each in value)
            kind, parts = _parts(value)
            return kind, self.of(parts, depth + 1)
        finally:
            self._open.pop()


def _parts(value: Any) -> tuple[str, object]:
    """A word for the kind of value, and what it is made of."""
    if isinstance(value, Mapping):
        return "mapping", list(value.items())
    if isinstance(value, Struct):
        return "options", _given_options(value)
    if isinstance(value, os.PathLike):
        return "path", os.fspath(value)
    if isinstance(value, partial):
        return "partial", (value.func, value.args, value.keywords)
    if isinstance(value, MethodType):
        return "method", (value.__func__, value.__self__)
    if isinstance(value, FunctionType):
        cells = list(map(_contents, value.__closure__ or ()))
        return "function", (value.__code__, value.__defaults__, value.__kwdefaults__, cells, _globals(value))
    if isinstance(value, CodeType):
        arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        return "code", (value.co_code, value.co_consts, value.co_names, arguments)
    if isinstance(value, ModuleType):
        return "module", value.__name__
    if isinstance(value, type):
        return "class", _class_parts(value)
    return "object", _state(value)


def _given_options(options: Struct) -> list[tuple[str, object]]:
    """The options that differ from their defaults, by declared name, so that a new option changes nothing."""
    try:
        fields = _fields_of(type(options))
    except NameError:  # it reads the annotations, which may name what only a type checker imports
        return sorted(structs.asdict(options).items())
    given = {}
    for field in fields:
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        value = getattr(options, field.name)
        if type(value) is not type(default) or value != default:
            given[field.encode_name] = value
    return sorted(given.items())


def _globals(function: FunctionType) -> list[tuple[str, object]]:
    """The constants and helpers that a function names, also in the user's other modules."""
    names = list(dict.fromkeys(_names_in(function.__code__)))
    package = _package_of(function)
    found: list[tuple[str, object]] = []
    scopes = [function.__globals__]
    for scope in scopes:
        for name in names:
            if name not in scope:
                continue
            value = scope[name]
            if isinstance(value, ModuleType):
                is_new = all(vars(value) is not each for each in scopes)
                if is_new and not _is_foreign(value, package):
                    scopes.append(vars(value))
            elif isinstance(value, FunctionType) and _is_foreign(value, package):
                value = f"{_package_of(value)}.{value.__name__}"
            found.append((name, value))
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _class_parts(kind: type) -> object:
    """A library's class counts by its name, the user's by its methods and constants, and rowmill's not."""
    parts: list[object] = []
    for base in kind.__mro__:
        if _package_of(base) == "rowmill":
            continue
        if _is_foreign(base, ""):
            parts.append(f"{_package_of(base)}.{base.__name__}")
            continue
        for name, member in vars(base).items():
            member = getattr(member, "__func__", None) or getattr(member, "fget", None) or member
            if isinstance(member, FunctionType) or not name.startswith("_"):
                parts.append((name, member))
    return parts


def _state(value: Any) -> object:
    """What pickle would keep of an object. One that it cannot keep, such as a connection, counts by class."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # each library refuses in its own way
        return type(value), getattr(value, "__dict__", None)
    if isinstance(reduced, str):
        return reduced, getattr(value, "__wrapped__", None)
    return type(value), [list(each) if isinstance(each, Iterator) else each for each in reduced[1:]]


def _contents(cell: CellType) -> object:
    with suppress(ValueError):  # its variable has not been set
        return cell.cell_contents
    return None


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return str(name).partition(".")[0]


def _is_foreign(thing: Any, own_package: str) -> bool:
    """Whether a module, class or function belongs to a library, whose upgrades should change no digest."""
    package = _package_of(thing)
    if package == own_package:
        return False
    if package == "rowmill" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    import site

    return (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), site.getusersitepackages())
