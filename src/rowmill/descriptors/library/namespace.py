"""Which names users' code has, and what the `gavo` modules hold."""

from __future__ import annotations

import base64
import datetime
import logging
import math
import os
import re
import sys
import time
import traceback
import types
from functools import partial
from typing import Any

from rowmill.descriptors.library import (
    angles,
    casts,
    database,
    geometry,
    headers,
    iterators,
    paths,
    references,
    signals,
    texts,
    times,
    units,
)
from rowmill.descriptors.library.config import SERVER_URL, config
from rowmill.descriptors.library.importer import Importer
from rowmill.descriptors.library.modules import GavoModule, LazyGavoModule, LazyModule, Missing
from rowmill.descriptors.site import Site

_GLOBALS = """
    BOLTZMANN_K DEG DEG_ARCSEC DEG_MAS LIGHT_C NaN PLANCK_H IgnoreThisRow SkipThis
    base base64 coords datetime math numpy os pgsphere pprint re stc sys time traceback types urllib utils
    parseBooleanLiteral parseBytes parseCooPair parseDefaultDate parseDefaultDatetime parseDefaultTime
    parseFloat parseInt parseSPoint parseSimpleSTCS parseUnicode parseWithNull
    computeMean identity killBlanks originalOrIdentity requireValue scale
    addCartesian combinePMs degToDms degToHms dmsToDeg hmsToDeg hoursToHms makeIAUId parseAngle
    TAItoTT TTtoTAI bYearToDateTime dateTimeToJYear dateTimeToJdn dateTimeToMJD jdnToDateTime makeTimestamp
    mjdToDateTime parseDate parseISODT parseTime parseTimestamp toMJD
    getAccrefFromStandardPubDID getDatalinkMetaLink getFileStem getFlatName getInputsRelativePath
    getRelativePath getStandardPubDID lastSourceElements makeAbsoluteURL makeProductLink makeSitePath
    quoteProductKey getWCSAxis iterSimpleText loadPythonModule
"""
_MISSING_GLOBALS = """
    MS addProcDefObject codetricks genLimitKeys getDefaultValueParsers getQueryMeta makeProc pql sqlmunge
"""
_ERRORS = """
    DataError Error LiteralParseError NotFoundError RDNotFound ReportableError SkipThis SourceParseError
    StructureError ValidationError
"""
_EXCEPTIONS = f"{_ERRORS} EmptyData ExecutiveAction NoConfigItem"
_LITERALS = """
    originalOrIdentity parseBooleanLiteral parseBytes parseCooPair parseDefaultDate parseDefaultDatetime
    parseDefaultTime parseFloat parseInt parseSPoint parseSimpleSTCS parseUnicode
"""
_UNITS = "BOLTZMANN_K LIGHT_C PLANCK_H BadUnit IncompatibleUnits computeConversionFactor"
_TEXT = """
    bytify debytify degToDms degToHms dmsToDeg floatRE formatISODT fracHoursToDeg getFileStem getRelativePath
    hmsToDeg hoursToHms isoTimestampFmt isoTimestampFmtNoTZ iterSimpleText makeIAUId parseDefaultDate
    parseDefaultDatetime parseDefaultTime parseISODT parsePercentExpression roundToSeconds
"""
_MATH = "ARCSEC DEG cartToSpher spherToCart"
_TIMES = """
    JD_MJD bYearToDateTime dateTimeToBYear dateTimeToJYear dateTimeToJdn dateTimeToMJD jYearToDateTime
    jdnToDateTime mjdToDateTime parseISODT
"""
_CONNECTIONS = " ".join(database.CONNECTIONS)

# Below `gavo`. A module that is named in another's list comes before it.
_MODULES = {
    "utils.excs": _EXCEPTIONS,
    "utils.fitstools": "WCSAxis getAxisLengths getWCSAxis pyfits readPrimaryHeaderQuick",
    "utils.mathtricks": _MATH,
    "utils.pgsphere": "DEG SBox SCircle SMoc SPoint SPoly",
    "utils.texttricks": _TEXT,
    "utils": f"""
        {_EXCEPTIONS} {_MATH} {_TEXT} Undefined getWCSAxis grouped identity loadPythonModule pyfits
        readPrimaryHeaderQuick
    """,
    "base.caches": "getRD",
    "base.literals": _LITERALS,
    "base.sqlsupport": f"{_CONNECTIONS} DBError",
    "base.ui": "notifyDebug notifyError notifyInfo notifyWarning",
    "base.unitconv": _UNITS,
    "base": f"""
        {_EXCEPTIONS} {_LITERALS} {_UNITS} {_CONNECTIONS} ConversionError DBError NoMetaKey NotGiven Undefined
        coords getConfig getCurrentServerURL getHTTPBase getMetaText makeAbsoluteURL makeSitePath
        resolveCrossId
    """,
    "stc.times": _TIMES,
    "stc": f"{_TIMES} STCError STCSParseError parseSimpleSTCS",
    "rsc": "FLUSH",
    "rscdef.rmkfuncs": _GLOBALS,
    "rscdef": """
        IgnoreThisRow getAccrefFromStandardPubDID getFlatName getInputsRelativePath getReferencedElement
        getStandardPubDID
    """,
    "grammars.common": "FileRowIterator RowIterator",
    "grammars.customgrammar": "CustomRowIterator",
    "grammars": "CustomRowIterator RowIterator",
    "protocols.products": "makeProductLink quoteProductKey",
    "protocols": "",
    "api": f"""
        {_GLOBALS} {_ERRORS} {_CONNECTIONS} BadUnit CustomRowIterator DBError NoMetaKey bytify formatISODT
        getConfig getMetaText getRD getReferencedElement jYearToDateTime pyfits resolveCrossId ui
    """,
}


class Library:
    def __init__(self, site: Site) -> None:
        self._importer = Importer()
        known = _functions(site) | {
            "loadPythonModule": self._load_named,
            "urllib": self._importer.urllib,
            "coords": LazyGavoModule("gavo.base.coords", "rowmill.descriptors.library.wcs"),
        }
        tree = {"": GavoModule("gavo", {})}
        for path, names in _MODULES.items():
            tree[path] = GavoModule(f"gavo.{path}", {name: known[name] for name in names.split()})
            known[path.rpartition(".")[2]] = tree[path]
        for path in _MODULES:
            parent, _, name = path.rpartition(".")
            setattr(tree[parent], name, tree[path])
        self._importer.gavo = tree[""]
        self._globals = {name: known[name] for name in _GLOBALS.split()}
        self._globals |= {name: Missing.named(name) for name in _MISSING_GLOBALS.split()}
        self._roots = {**self._globals, "gavo": tree[""], "api": tree["api"]}

    def globals(self) -> dict[str, Any]:
        """A new dict each time."""
        return {**self._globals, "__builtins__": self._importer.builtins}

    def load_module(self, path: str) -> types.ModuleType:
        return self._importer.load(path)

    def missing(self, dotted: str) -> bool:
        """Whether a name such as `gavo.rsc.makeData` or `base.makeStruct` would be refused when used."""
        first, *rest = dotted.split(".")
        found = self._roots.get(first)
        for name in rest:
            if isinstance(found, GavoModule) and not name.startswith("__"):
                found = getattr(found, name)
            else:
                break
        return isinstance(found, Missing)

    def _load_named(self, fqName: str, relativeTo: str | None = None) -> tuple[types.ModuleType, Any]:
        module = self.load_module(os.path.join(os.path.dirname(relativeTo or ""), f"{fqName}.py"))
        return module, module.__spec__


def _functions(site: Site) -> dict[str, Any]:
    """All that the lists above can name, other than the `gavo` modules."""
    known: dict[str, Any] = {}
    for module in (
        angles,
        casts,
        geometry,
        headers,
        iterators,
        paths,
        references,
        signals,
        texts,
        times,
        units,
    ):
        known |= vars(module)
    known |= {each.__name__: each for each in (base64, datetime, math, os, re, sys, time, traceback, types)}
    known |= {name: partial(database.connection, site, name) for name in database.CONNECTIONS}
    for name in (
        "getAccrefFromStandardPubDID",
        "getDatalinkMetaLink",
        "getInputsRelativePath",
        "getStandardPubDID",
        "getRD",
        "resolveCrossId",
    ):
        known[name] = partial(known[name], site)
    log = logging.getLogger("rowmill.descriptors")
    return known | {
        "NaN": math.nan,
        "floatRE": geometry.FLOAT,
        "isoTimestampFmt": f"{times.ISO_SECONDS}Z",
        "isoTimestampFmtNoTZ": times.ISO_SECONDS,
        "numpy": LazyModule("numpy"),
        "pprint": LazyModule("pprint"),
        "pyfits": LazyModule("astropy.io.fits"),
        "RowIterator": iterators.CustomRowIterator,
        "getConfig": partial(config, site),
        "getCurrentServerURL": lambda: SERVER_URL,
        "getHTTPBase": lambda: SERVER_URL,
        "getReferencedElement": known["resolveCrossId"],
        "notifyDebug": log.debug,
        "notifyInfo": log.info,
        "notifyWarning": log.warning,
        "notifyError": log.error,
    }
