"""What a user's function can reach besides its row, as far as its bytecode shows. Doubt counts as reach."""

import dis
import re
import sys
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta, tzinfo
from functools import partial
from itertools import pairwise
from numbers import Number
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

_IMMUTABLE = (str, bytes, Number, type(None), re.Pattern, date, time, timedelta, tzinfo)
_STORES = ("STORE_GLOBAL", "STORE_ATTR")
_WAYS_OUT = {"open", "globals", "setattr", "eval", "exec", "os", "pathlib", "sqlite3", "shelve", "dbm"}
"""The names in the standard library through which code keeps a value."""
_OWN_USES = ("RETURN_VALUE", "YIELD_VALUE", "DICT_UPDATE", "CONTAINS_OP", "GET_ITER", "BINARY_SUBSCR")


def is_self_contained(function: object) -> bool:
    """Whether a function uses only constants, the standard library and other such functions.

    It then has nowhere to keep a value from one call to the next.
    """
    left, seen = [function], set[int]()
    while left:
        if id(each := left.pop()) in seen or isinstance(each, _IMMUTABLE):
            continue
        seen.add(id(each))
        if isinstance(each, tuple | frozenset):
            left += each
        elif isinstance(each, partial):
            left += [each.func, *each.args, *each.keywords.values()]
        elif isinstance(each, FunctionType) and not _is_standard(each.__module__):
            steps = [step for code in _with_nested(each.__code__) for step in dis.get_instructions(code)]
            if vars(each) or any(_leads_out(*pair, each.__code__) for pair in pairwise(steps)):
                return False
            left += [each.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
            left += [cell.cell_contents for cell in each.__closure__ or ()]
            left += [*(each.__defaults__ or ()), *(each.__kwdefaults__ or {}).values()]
        elif isinstance(each, BuiltinFunctionType) and not isinstance(each.__self__, ModuleType):
            left.append(each.__self__)  # a bound method, such as seen.append
        elif not _is_standard(_module_of(each)):
            return False
    return True


def hands_row_on(function: Callable[..., Any]) -> bool:
    """Whether a function may give its row, or a copy of it, to other code."""
    while isinstance(function, partial) and not function.args:
        function = function.func
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        return True
    row = function.__code__.co_varnames[0]
    for code in _with_nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            for above in _loads_of(row, step):
                if not _is_own_use(steps[index + 1 :], above):
                    return True
    return False


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _module_of(value: object) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__
    return value.__module__ if isinstance(value, type | FunctionType | BuiltinFunctionType) else None


def _is_standard(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    return package in sys.stdlib_module_names and package not in _WAYS_OUT


def _leads_out(step: dis.Instruction, after: dis.Instruction, code: CodeType) -> bool:
    return (
        step.opname in _STORES
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        or (step.opname == "LOAD_GLOBAL" and step.argval in _WAYS_OUT)
        or (step.argval == "dict" and after.argval in ("items", "values", "get", "copy"))  # of any dict
        or (step.opname == "IMPORT_NAME" and not _is_standard(step.argval))
    )


def _loads_of(variable: str, step: dis.Instruction) -> list[int]:
    """Return how many values an instruction pushes above a variable, for each time that it loads it."""
    if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
        return []
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # 3.13 loads two at once
    return [above for above, name in enumerate(reversed(names)) if name == variable]


def _is_own_use(following: list[dis.Instruction], above: int) -> bool:
    """Whether the instruction that takes a loaded row off the stack only indexes, spreads or returns it."""
    for step in following:
        if not above and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return step.argval not in ("copy", "__copy__")
        above += dis.stack_effect(step.opcode, step.arg, jump=False)
        if above <= 0:
            is_indexed = (step.opname, above) in (("STORE_SUBSCR", -2), ("DELETE_SUBSCR", -1))
            return is_indexed or step.opname in _OWN_USES or step.argrepr == "[]"
    return False
