"""Which names users' code has, and what the `gavo` modules hold."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from rowmill.descriptors.library import angles, casts, geometry, paths, signals, times
from rowmill.descriptors.library.config import config
from rowmill.descriptors.library.importer import Importer
from rowmill.descriptors.library.iterators import CustomRowIterator
from rowmill.descriptors.library.modules import GavoModule, LazyModule
from rowmill.descriptors.site import Site


class Library:
    def __init__(self, site: Site) -> None:
        import base64
        import datetime
        import math
        import os
        import re
        import sys
        import time

        self._importer = Importer()
        names = {
            k: v
            for m in (angles, times, casts, geometry, paths, signals)
            for k, v in vars(m).items()
            if k[0] != "_"
        }
        names |= {k: partial(names[k], site) for k in ("getInputsRelativePath", "getStandardPubDID")}
        names |= {
            "getConfig": partial(config, site),
            "CustomRowIterator": CustomRowIterator,
            "pyfits": LazyModule("astropy.io.fits"),
        }
        one = GavoModule("gavo", names)
        names |= dict.fromkeys(["base", "utils", "stc", "api", "pgsphere", "grammars", "customgrammar"], one)
        vars(one).update(names)
        self._importer.gavo = one
        self._names = (
            names
            | {m.__name__: m for m in (base64, datetime, math, os, re, sys, time)}
            | {"numpy": LazyModule("numpy"), "urllib": self._importer.urllib}
        )

    def globals(self) -> dict[str, Any]:
        return {**self._names, "__builtins__": self._importer.builtins}

    def load_module(self, path: str) -> ModuleType:
        return self._importer.load(path)

    def missing(self, dotted: str) -> bool:
        return False
