"""The strings that are written out in code. No record can have put a value in one."""

import sys
from collections.abc import Iterable
from functools import cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from importlib.abc import InspectLoader


def is_own(part: object) -> bool:
    """Whether a source, step or sink is of one of rowmill's own classes."""
    return type(part).__module__.startswith("rowmill.")


def is_own_literal(text: str) -> bool:
    """Whether a text is written out in one of rowmill's modules that this process has imported."""
    return any(text in _module_literals(name) for name in list(sys.modules) if name.startswith("rowmill."))


@cache
def class_literals(part_class: type) -> frozenset[str]:
    """Return the strings that are written out in a class's methods."""
    members = [member for each in part_class.__mro__ for member in vars(each).values()]
    return _strings_in(member.__code__ for member in members if isinstance(member, FunctionType))


@cache
def _module_literals(name: str) -> frozenset[str]:
    loader = cast("InspectLoader", sys.modules[name].__loader__)
    return _strings_in([loader.get_code(name)])


def _strings_in(constants: Iterable[object]) -> frozenset[str]:
    found: set[str] = set()
    for constant in constants:
        if isinstance(constant, CodeType):
            found |= _strings_in(constant.co_consts)
        elif isinstance(constant, str):
            found.add(constant)
    return frozenset(found)
