"""The macros that each kind of element has."""

from __future__ import annotations

import os
import re
from datetime import UTC, date, datetime
from urllib.parse import quote, quote_plus

from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.library import paths
from rowmill.descriptors.library.config import SERVER_URL, config
from rowmill.descriptors.library.signals import NoConfigItem
from rowmill.descriptors.macros import MAX_LENGTH, TOO_LONG, Macro, Macros

FILE_FACTS = "_file_facts"
"""The name under which users' code has a `FileFacts`."""


def of_descriptor(rd: Resource) -> Macros:
    def setting(section: str, key: str | None = None) -> str:
        try:
            return str(config(rd.site, section, key))
        except NoConfigItem as error:
            raise LookupError(error) from None

    def column_names(table: str | None = None) -> str:
        if table is None:  # it is for the table in which a template lands
            return "\\colNames"
        return ",".join(column.name for column in rd.table(rd.find(table, rd.node.place)))

    return Macros(
        {
            **metadata(rd),
            "colNames": column_names,
            "decapitalize": lambda text: text[:1].lower() + text[1:],
            "getConfig": setting,
            "internallink": lambda path: f"{SERVER_URL}/{path.lstrip('/')}",
            "lower": lambda text: text.lower(),
            "magicEmpty": lambda text: text,
            "quote": lambda text: '"' + text.replace('"', '\\"') + '"',
            "rdId": rd.sourceId,
            "rdIdDotted": rd.sourceId.replace("/", "."),
            "reSub": _substituted,
            "resdir": rd.getRelResdir(),
            "schema": rd.schema,
            "sql_standardPubDID": lambda column="accref": (
                f"{_sql_text(f'ivo://{rd.site.authority}/~?')} || gavo_urlescape({column})"
            ),
            "sqlquote": _sql_text,
            "today": date.today().isoformat(),
            "upper": lambda text: text.upper(),
            "urlquote": lambda text: quote(text),
        }
    )


def table_names(rd: Resource, name: str) -> dict[str, Macro]:
    return {"tablename": name, "curtable": f"{rd.schema}.{name}", "qName": f"{rd.schema}.{name}"}


def of_grammar(rd: Resource, data: Element) -> Macros:
    folder = data.getProperty("previewDir", None)
    return Macros(
        _of_source("rowIter.sourceToken")
        | {
            "property": lambda name: _property(data, name),
            "fullDLURL": lambda service: f"{FILE_FACTS}.link({service!r}, 'dlget', rowIter.sourceToken)",
            "standardPreviewPath": f"{FILE_FACTS}.preview(getFlatName(accref), {folder!r})",
            "splitPreviewPath": lambda ending: f"{FILE_FACTS}.preview(accref + {ending!r}, {folder!r})",
        },
        rd.macros,
    )


def of_rowmaker(rd: Resource) -> Macros:
    token = "vars['parser_'].sourceToken"
    return Macros(
        _of_source(token)
        | {
            "property": lambda name: repr(_property(rd, name)),
            "dlMetaURI": lambda service: (
                f"{FILE_FACTS}.link({service!r}, 'dlmeta', vars['prodtblAccref'], '/')"
            ),
            "docField": lambda name: f"_self.parameters[{name!r}]",
            "fullPath": f"{FILE_FACTS}.real({token})",
            "lastSourceElements": lambda count: f"{FILE_FACTS}.last({token}, int({count}))",
            "qName": "tableDef_.getQName()",
            "rowsMade": "_self.rowsMade",
            "rowsProcessed": "vars['parser_'].recNo",
            "sourceCDate": f"{FILE_FACTS}.time({token}, 'st_ctime')",
            "standardPubDID": "getStandardPubDID(vars['prodtblAccref'])",
        },
        rd.macros,
    )


def _of_source(token: str) -> dict[str, Macro]:
    """Each is a Python expression."""

    def relative(liberal: str = "True") -> str:
        return f"getInputsRelativePath({token}, liberalChars={liberal})"

    return {
        "dlMetaURI": lambda service: f"{FILE_FACTS}.link({service!r}, 'dlmeta', {token})",
        "inputRelativePath": relative,
        "inputSize": f"{FILE_FACTS}.size({token})",
        "rootlessPath": f"{FILE_FACTS}.rootless({token})",
        "sourceDate": f"{FILE_FACTS}.time({token}, 'st_mtime')",
        "srcstem": f"{FILE_FACTS}.stem({token})",
    }


class FileFacts:
    """What those expressions call, under a name that users' imports do not hide."""

    size = staticmethod(os.path.getsize)
    stem = staticmethod(paths.getFileStem)
    last = staticmethod(paths.lastSourceElements)

    def __init__(self, rd: Resource) -> None:
        self._rd = rd
        self.real = rd.site.real

    def rootless(self, path: str) -> str:
        return paths.getRelativePath(path, self._rd.resdir)

    def time(self, path: str, which: str) -> datetime:
        return datetime.fromtimestamp(getattr(os.stat(path), which), UTC).replace(tzinfo=None)

    def preview(self, name: str, folder: str | None) -> str:
        if folder is None:
            raise LookupError("a preview's path needs the data's property previewDir")
        return os.path.join(self._rd.getRelResdir(), folder, name)

    def link(self, service: str, renderer: str, path: str, safe: str = "") -> str:
        """DaCHS quotes the identifier in one way in rowmakers, and in another in grammars."""
        identifier = (quote if safe else quote_plus)(paths.getStandardPubDID(self._rd.site, path), safe)
        return f"{self._rd.getById(service).getURL(renderer)}?ID={identifier}"


def _property(holder: Element, name: str) -> str:
    if not holder.hasProperty(name):
        raise LookupError(f"there is no property {name}")
    return str(holder.getProperty(name))


def metadata(element: Element) -> dict[str, Macro]:
    def text(key: str, default: str | None = None) -> str:
        if (found := element.getMeta(key, default)) is None:
            raise LookupError(f"there is no meta called {key}")
        return Macros({}, element.rd.macros, lambda name: f"\\{name}").expand(found, element.node.place)

    return {"metaString": text, "metaSeq": lambda key, default="", _joiner=", ": text(key, default)}


def _substituted(pattern: str, replacement: str, text: str) -> str:
    size = 0

    def replace(found: re.Match[str]) -> str:
        nonlocal size
        if (size := size + len(piece := found.expand(replacement))) > MAX_LENGTH:
            raise ValueError(TOO_LONG)
        return piece

    return re.sub(pattern, replace, text)


def _sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
