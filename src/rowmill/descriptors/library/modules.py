"""Module objects for users' code: the `gavo` tree, what is missing from it, and imports that wait."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn

from rowmill.descriptors.site import Unsupported

ASTRO_PACKAGES = ("astropy", "numpy")


class MissingExtra(Unsupported, ModuleNotFoundError):
    """Code that tries an import and has a fallback still catches it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs an extra: install rowmill[astro]")


class Missing(type):
    """Stands for a name that rowmill lacks, and refuses to be used.

    It is an exception class, so that it can still be imported, derived from, and named in `except`.
    """

    _dotted: str

    @classmethod
    def named(cls, dotted: str) -> Missing:
        return cls(dotted, (Exception,), {"_dotted": dotted})

    def __getattr__(cls, name: str) -> Missing:
        if name.startswith("__"):
            raise AttributeError(name)
        return Missing.named(f"{cls._dotted}.{name}")

    def _refuse(cls, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise Unsupported(f"{cls._dotted} is not supported: change the code to do without it")

    __call__ = __bool__ = __str__ = __format__ = __int__ = __float__ = __index__ = _refuse
    __iter__ = __len__ = __contains__ = __getitem__ = __setitem__ = __enter__ = __exit__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __mod__ = __neg__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = type.__hash__


class GavoModule(ModuleType):
    def __init__(self, name: str, names: Mapping[str, Any]) -> None:
        super().__init__(name)
        vars(self).update(names)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Missing.named(f"{self.__name__}.{name}")


class LazyGavoModule(GavoModule):
    """Has the public names of one of rowmill's modules, which is imported when one is first asked for."""

    def __init__(self, name: str, source: str) -> None:
        super().__init__(name, {"_source": source})

    def __getattr__(self, name: str) -> Any:
        if name == "__all__" or not name.startswith("__"):
            names = {k: v for k, v in vars(imported(self._source, self.__name__)).items() if k[0] != "_"}
            vars(self).update(names, __all__=list(names))
        return vars(self)[name] if name in vars(self) else super().__getattr__(name)


class LazyModule(ModuleType):
    """Imports the module of its name when an attribute is first asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        value = getattr(imported(self.__name__, f"{self.__name__}.{name}"), name)
        setattr(self, name, value)
        return value


def imported(module: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ASTRO_PACKAGES:
            raise MissingExtra(what) from None
        raise


class OldUrllib(ModuleType):
    """Python 3's package, which also has the functions that Python 2's module had."""

    def __getattr__(self, name: str) -> Any:
        if name in ("error", "parse", "request", "response", "robotparser"):
            value = importlib.import_module(f"urllib.{name}")
        elif name in ("quote", "quote_plus", "unquote", "unquote_plus", "urlencode"):
            value = getattr(self.parse, name)
        elif name in ("urlopen", "urlretrieve", "pathname2url", "url2pathname"):
            value = getattr(self.request, name)
        else:
            raise AttributeError(f"module 'urllib' has no attribute {name!r}")
        setattr(self, name, value)
        return value
