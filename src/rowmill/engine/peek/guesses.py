"""What to try where a load would stop and ask. A load never guesses; peek does, and says so."""

import codecs
import re
from typing import Any

from rowmill.config import registry
from rowmill.formats.base import ReadOptions

_MAGIC = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xls",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"Obj\x01": "avro",
}
_TEXT_STARTS = {
    "json": re.compile(r'\s*(\{\s*["}]|\[\s*([{\[\]"]|-?[\d.]+\s*[,\]]))'),
    "xml": re.compile(r"\s*<[?!A-Za-z_]"),
    "lines": re.compile(r'\S+ \S+ \S+ \[\d\d/\w{3}/\d{4}:[^\]]+\] "'),
}
_FAMILIES = {
    "tsv": "csv",
    "jsonl": "json",
    "arrows": "arrow",
    "xltx": "xlsx",
    "xls": "xlsx",
    "xlsb": "xlsx",
    "ods": "xlsx",
}
"""The formats that first bytes do not tell apart, or that have one reader."""
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def format_by_content(head: bytes) -> dict[str, Any]:
    """Return the options that read an input with these first bytes. Empty if it is in no known format."""
    found = next((format for magic, format in _MAGIC.items() if head.startswith(magic)), None)
    if found is None and (text := text_of_head(head)) is not None:
        found = next((format for format, start in _TEXT_STARTS.items() if start.match(text)), "csv")
    if found not in registry.built_in("reader"):
        return {}
    return {"format": found, "pattern": "combined"} if found == "lines" else {"format": found}


def contradicts(by_content: dict[str, Any], named: str | None) -> bool:
    """Whether a file's content is of another format than its name says, as with CSV that is called .xls."""
    found = by_content.get("format")
    return found is not None and _FAMILIES.get(found, found) != _FAMILIES.get(named or "", named)


def text_of_head(head: bytes, encoding: str | None = None) -> str | None:
    """Return an input's first bytes as text, or None if they are binary."""
    text = head.decode(encoding or _wide_encoding(head) or "utf-8-sig", errors="replace")
    return None if "\0" in text[:1000] else text


def answer_to(question: str, head: bytes, options: ReadOptions) -> dict[str, Any]:
    """Return the likeliest answer to a reader's message, as options. Empty if there is none to try.

    A message names the flags that would help, and no others. What the user has given is never overruled.
    """
    answers: dict[str, Any] = {}
    if "--encoding" in question or _wide_encoding(head):
        answers["encoding"] = _wide_encoding(head) or _narrow_encoding(head)
    if found := re.search(r"--records-key (.+?)(?:[;,] |\.? *$|\. )", question):
        answers["records_key"] = found[1].strip("'\"")
    if found := re.search(r"could be separated by '(\\t|.)'", question):
        answers["separator"] = found[1].replace("\\t", "tab")
    if found := re.search(r"--header-row (\d+-\d+)", question):
        answers["header_row"] = found[1]
    elif "--header-row" in question:
        found = re.search(r"or line (\d+) could be the header|--header-row (\d+)", question)
        answers["header_row"] = int(found[1] or found[2]) if found else _line_below_comments(head)
    for name, value in answers.items():
        if getattr(options, name) is None:
            return {name: value}
    return {}


def _line_below_comments(head: bytes) -> int:
    """Return the number of the line below those that begin with #, or 0 if the first does not."""
    comments = re.match(rb"(#.*\n\s*)*", head.removeprefix(codecs.BOM_UTF8))
    return comments[0].count(b"\n") + 1 if comments and comments[0] else 0


def _wide_encoding(head: bytes) -> str | None:
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    return "utf-16-le" if re.match(rb"([\t\n\r -~]\0){8}", head) else None


def _narrow_encoding(head: bytes) -> str:
    """Return cp1252, the commonest, unless the text has one of the five bytes that it lacks."""
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", head) else "cp1252"
