"""`import` as users' code has it. `gavo` is found here and never enters `sys.modules`."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from rowmill.descriptors.library.modules import ASTRO_PACKAGES, MissingExtra, OldUrllib
from rowmill.version import PACKAGE_FOLDER

_INSTALLED = tuple(os.path.join(each, "") for each in (os.path.dirname(os.__file__), PACKAGE_FOLDER))


class Importer:
    gavo: ModuleType

    def __init__(self) -> None:
        self.urllib = OldUrllib("urllib")
        self.builtins = {**vars(builtins), "__import__": self._import}

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        top, *below = name.split(".")
        if top == "gavo" and not level:
            module = self.gavo
            for part in below if fromlist else ():
                module = getattr(module, part)
            return module
        if top == "urllib" and not level and not (below and fromlist):
            return self.urllib
        loader = getattr(sys.modules.get(top), "__loader__", None)
        if isinstance(loader, _Loader) and loader.importer is not self and not level:
            for stale in [each for each in sys.modules if each.partition(".")[0] == top]:
                del sys.modules[stale]  # it is another site's
        elif sys.modules.get(name) and not fromlist:  # strptime comes here for each value
            return builtins.__import__(name, globals, locals, (), level)
        try:
            with self._finding():
                return builtins.__import__(name, globals, locals, fromlist or (), level)
        except ModuleNotFoundError as error:
            if top in ASTRO_PACKAGES and sys.modules.get(top) is None and not isinstance(error, MissingExtra):
                raise MissingExtra(f"import {name}") from None
            raise

    @contextmanager
    def _finding(self) -> Iterator[None]:
        # New lists, since another thread may be going through the old one.
        finders, place = sys.meta_path, sys.meta_path.index(PathFinder)
        sys.meta_path = [*finders[:place], self, *finders[place:]]
        try:
            yield
        finally:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Gives these builtins to the user's own modules: those that are not installed."""
        spec = PathFinder.find_spec(fullname, path)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return None
        origin = os.path.abspath(spec.origin)
        if "-packages/" in origin or origin.startswith(_INSTALLED):
            return None
        spec.loader = _Loader(fullname, origin, self)
        return spec

    def load(self, path: str) -> ModuleType:
        """While it runs, it can import the modules beside it."""
        folder, name = os.path.split(path.removesuffix(".py"))
        spec = spec_from_file_location(name, path, loader=(loader := _Loader(name, path, self)))
        assert spec
        module = module_from_spec(spec)
        listed = sys.modules.setdefault(name, module) is module  # dataclasses look their module up
        sys.path.append(folder)
        try:
            loader.exec_module(module)
        finally:
            sys.path.remove(folder)
            if listed:
                sys.modules.pop(name, None)
        return module


class _Loader(SourceFileLoader):
    def __init__(self, fullname: str, path: str, importer: Importer) -> None:
        super().__init__(fullname, path)
        self.importer = importer

    def get_code(self, fullname: str) -> CodeType:
        """Leaves no __pycache__ among the inputs."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.importer.builtins
        super().exec_module(module)
