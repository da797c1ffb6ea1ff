"""Python from a pipeline file, compiled so that errors point at the file's own lines."""

import ast
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import CodeType
from typing import Any

from msgspec import Struct

from rowmill.config.document import Setting
from rowmill.model.errors import UsageError, suggestion
from rowmill.model.message import Message, Public

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))


class Snippet(Struct, frozen=True):
    text: str
    file: str
    line: int

    @classmethod
    def of(cls, setting: Setting) -> "Snippet":
        return cls(setting.value, setting.document.name, setting.document.text_line(*setting.path))

    def compiled(self, as_function: bool = False) -> CodeType:
        try:
            module = ast.parse("\n" * (self.line - 1) + self.text, self.file)
            if as_function:
                body, module = module.body, ast.parse("def step(row): pass")
                ast.increment_lineno(module, self.line - 1)
                module.body[0].body = body or module.body[0].body  # type: ignore[attr-defined]
            return compile(module, self.file, "exec")
        except SyntaxError as error:
            raise UsageError.public(
                f"{self.file}, line {error.lineno or self.line}: not Python: {error.msg}", placed=True
            ) from None


class InlineCode:
    """The body of a function of `row`. Parameters, and what the set-up defines, are its globals."""

    def __init__(self, code: Snippet, setup: Snippet | None, params: dict[str, Any], yields: bool) -> None:
        self._code, self._setup, self._params = code, setup, params
        if setup:
            setup.compiled()
        body = next(each for each in code.compiled(as_function=True).co_consts if isinstance(each, CodeType))
        if bool(body.co_flags & inspect.CO_GENERATOR) != yields:
            raise UsageError(
                "a rowfilter must yield its rows" if yields else "apply cannot yield: use rowfilter"
            )

    def definition(self) -> tuple[object, ...]:
        return self._code.text, self._setup and self._setup.text, self._params

    def __call__(self) -> Callable[..., Any]:
        names = {"__name__": "pipeline", **self._params}
        if self._setup:
            exec(self._setup.compiled(), names)
        defined: dict[str, Callable[..., Any]] = {}
        exec(self._code.compiled(as_function=True), names, defined)
        return defined["step"]


class ModuleFunction:
    """A function from a module or a file, looked for beside the pipeline file first."""

    def __init__(self, reference: str, folder: str, setup: Snippet | None, params: dict[str, Any]) -> None:
        self._reference, self._folder, self._setup, self._params = reference, folder, setup, params
        self._whole_folder = os.path.abspath(folder)
        if setup:
            setup.compiled()
        self._found: Callable[..., Any] | None = self._find()
        if not setup:
            check_call(self._found, params)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_found": None}

    def definition(self) -> tuple[object, ...]:
        return self._found, self._setup and self._setup.text, self._params

    def __call__(self) -> Callable[..., Any]:
        function, names = self._found or self._find(), dict(self._params)
        if self._setup:  # what it defines is passed on, where the function has a parameter of that name
            exec(self._setup.compiled(), names)
        wanted = list(inspect.signature(function).parameters)[1:]
        params = {name: value for name, value in names.items() if name in self._params or name in wanted}
        check_call(function, params)
        return partial(function, **params) if params else function

    def spelling(self, file: str) -> str:
        """Return a file of code by the name that it was given, whatever the working folder is."""
        module = self._reference.rpartition(":")[0]
        return (
            os.path.join(self._folder, module) if file == os.path.join(self._whole_folder, module) else file
        )

    def _find(self) -> Callable[..., Any]:
        module, _, name = self._reference.rpartition(":" if ":" in self._reference else ".")
        if not module:
            raise UsageError.public(f"function is MODULE:NAME or FILE.py:NAME; not {self._reference}")
        if self._whole_folder not in sys.path:
            sys.path.insert(0, self._whole_folder)
        # A cluster's worker has a working folder of its own.
        folder = self._folder if os.path.abspath(self._folder) == self._whole_folder else self._whole_folder
        try:
            is_file = module.endswith(".py")
            names = runpy.run_path(os.path.join(folder, module)) if is_file else vars(import_module(module))
        except (Exception, SystemExit) as error:
            raise UsageError(
                Message("cannot load {}: {}", Public(module), repr(error)), traceback=user_traceback(error)
            ) from error
        functions = {key: value for key, value in names.items() if callable(value)}
        if name not in functions:
            raise UsageError(
                Message(
                    "{} has no function {}: {}", Public(module), Public(name), suggestion(name, functions)
                )
            )
        return functions[name]  # type: ignore[no-any-return]


def check_call(function: Callable[..., Any], params: dict[str, Any]) -> None:
    """Raise if the function cannot take `params`. A mistaken one would otherwise reject every record."""
    try:
        inspect.signature(function).bind({}, **params)
    except TypeError as error:
        raise UsageError(
            Message("cannot call {}(row, ...): {}", Public(getattr(function, "__name__", function)), error)
        ) from None
    except ValueError:  # a built-in without a signature
        return


def user_traceback(error: BaseException) -> list[str]:
    """Return an error's traceback without rowmill's own frames, or no lines if the user's code never ran."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        each
        for each in frames
        if not each.filename.startswith(
            (_OWN_FOLDER, "<frozen", os.path.dirname(inspect.__file__) + "/importlib")
        )
    ]
    if not theirs and not isinstance(error, SyntaxError):
        return []
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(theirs)]
    return "".join([*lines, *traceback.format_exception_only(error)]).splitlines()
