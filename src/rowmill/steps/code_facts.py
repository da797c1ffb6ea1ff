"""What the bytecode of a user's function shows about the ways in which a value can travel through it."""

import dis
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from rowmill.steps.code_reach import hands_row_on, is_self_contained
from rowmill.steps.copies import leaves
from rowmill.steps.watched_row import has_variables

_EXITS = ("RETURN_VALUE", "YIELD_VALUE", "GET_YIELD_FROM_ITER")
_LIST_BUILDERS = ("BUILD_LIST", "BUILD_TUPLE", "LIST_APPEND")


class CodeFacts:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.remembers = not is_self_contained(function)
        """It may keep a value, for a later record or for another step."""
        self.reads_unseen = self.remembers and hands_row_on(function)
        """A library may get the row, and what is written in C reads a dict without calling its methods."""
        while isinstance(function, partial):
            function = function.func
        self.code: CodeType | None = getattr(function, "__code__", None)
        own = list(dis.get_instructions(self.code)) if self.code else []
        has_branches = any("_IF_" in each.opname for each in own)
        self.is_direct = not (has_branches or has_variables(function) or self.remembers)
        """Each assignment to the row depends only on what is read after the one before it."""
        constants = [each.argval for each in own if each.opname == "LOAD_CONST" and not has_branches]
        self.literals = {text for _, text in leaves({"": [c for c in constants if not isinstance(c, tuple)]})}
        """The values that it spells out. There are none if it branches, as its choice could tell a secret."""
        self.names = {text for _, text in leaves({"": [each.argval for each in own if _is_name(each)]})}
        """The keys that it may spell out."""
        self._results = [_span(each) for each, after in pairwise(own) if after.opname in _EXITS]
        self._final_copies: dict[tuple[CodeType, int], bool] = {}

    def only_passes_on(self, frame: FrameType) -> bool:
        """Whether the plain copy of the row that a frame is making, as by `{**row}`, is only a result."""
        if frame.f_globals.get("__package__") == __package__:
            return True
        site = frame.f_code, frame.f_lasti
        if site not in self._final_copies:
            self._final_copies[site] = self._is_final_copy(*site)
        return self._final_copies[site]

    def _is_final_copy(self, code: CodeType, offset: int) -> bool:
        if not self.code or not (code is self.code or code in self.code.co_consts):
            return False
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        copying = [each for each in instructions if each.offset <= offset][-1]
        start, end = span = _span(copying)
        following = {after.opname for each, after in pairwise(instructions) if _span(each) == span}
        is_given_up = not following.isdisjoint(_EXITS + _LIST_BUILDERS)
        is_in_result = any(first <= start and end <= last for first, last in self._results)
        return is_given_up and is_in_result and copying.opname != "DICT_MERGE"  # as in f(**row)


def _is_name(instruction: dis.Instruction) -> bool:
    return instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str | tuple)


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return where an instruction's expression begins and ends in the source."""
    line, end_line, column, end_column = (each or 0 for each in instruction.positions or [0] * 4)
    return (line, column), (end_line, end_column)
