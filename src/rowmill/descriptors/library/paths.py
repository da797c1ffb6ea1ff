"""File names, and the identifiers and links that are made from them."""

import base64
import os
import re
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from rowmill.descriptors.library.config import SERVER_URL
from rowmill.descriptors.library.signals import NotFoundError
from rowmill.descriptors.site import Site

_AWKWARD = re.compile(r"[^\w,./:=@{}~-]", re.ASCII)


def getFileStem(fPath: str) -> str:
    stem, ending = os.path.splitext(os.path.basename(fPath))
    return os.path.splitext(stem)[0] if ending in (".gz", ".bz2", ".xz", ".Z", ".z") else stem


def lastSourceElements(path: str, numElements: int) -> str:
    return "/".join(re.split("/+", path)[-numElements:]).lstrip("/")


def getRelativePath(fullPath: str, rootPath: str, liberalChars: bool = True) -> str:
    full, root = os.fspath(fullPath), os.fspath(rootPath)
    if not full.startswith(root):
        raise ValueError(f"{full} is not below {root}")
    return _checked(full[len(root) :].lstrip("/"), liberalChars)


def getInputsRelativePath(site: Site, absPath: str, liberalChars: bool = True) -> str:
    return _checked(site.relative(absPath), liberalChars)


def _checked(path: str, liberal: bool) -> str:
    if not liberal and (found := _AWKWARD.search(path)):
        raise ValueError(f"{path} has {found[0]!r} in it, which is not safe in a URL: rename the file")
    return path


def getStandardPubDID(site: Site, path: str) -> str:
    return f"ivo://{site.authority}/~?{site.relative(path) if path.startswith('/') else path}"


def getAccrefFromStandardPubDID(site: Site, pubdid: str, authBase: str | None = None) -> str:
    start = authBase or getStandardPubDID(site, "")
    if not pubdid.startswith(start):
        raise NotFoundError(pubdid, "dataset", start)
    return pubdid[len(start) :]


def getDatalinkMetaLink(site: Site, dlSvc: Any, accref: str) -> str:
    return f"{dlSvc.getURL('dlmeta')}?ID={quote_plus(getStandardPubDID(site, accref))}"


def getFlatName(accref: str) -> str:
    return base64.b64encode(accref.encode(), b"$!").decode()


def makeSitePath(path: str) -> str:
    return "/" + path.lstrip("/")


def makeAbsoluteURL(path: str, canonical: bool = False) -> str:
    return SERVER_URL + makeSitePath(path)


def quoteProductKey(key: str) -> str:
    return quote(key)


def makeProductLink(key: str, withHost: bool = True, useHost: str | None = None) -> str:
    if re.match("https?://", key):
        return key
    accref, _, query = key.rpartition("?") if "?" in key else (key, "", "")
    options = "&".join(option for option in query.split("&") if option.partition("=")[2])
    host = (useHost or SERVER_URL) if withHost else ""
    return f"{host}/getproduct/{quote(unquote(accref))}" + (f"?{options}" if options else "")
