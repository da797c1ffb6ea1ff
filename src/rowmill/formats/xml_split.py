"""Decoding some XML records into a batch, in which a record that is not well formed is a reject."""

import re
from collections.abc import Sequence
from xml.parsers import expat

from rowmill.formats.base import PythonSplit, ReadOptions
from rowmill.formats.jsonl import encoding_fault, too_deep, too_long
from rowmill.formats.other_encoding import judge_encoding
from rowmill.formats.xml_outline import Scope
from rowmill.formats.xml_patterns import proven_lines
from rowmill.formats.xml_records import MARKUP, Nils, nils_under, parse, record_of
from rowmill.formats.xml_scan import is_deeper
from rowmill.model import values
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.reject import Fault, Layout
from rowmill.support.xml_parser import ESCAPING

MIN_RECORDS_FOR_PATTERN = 500
RECORDS_A_PARSE = 50
"""A parser takes a fixed time to start, but one bad record makes it fail for all that it was given."""

_MADE_UP_KEY = re.compile(rb'[{,]"(?:%s|[@{](?:[^"\\]|\\.)*+)":' % MARKUP.encode())
_HIDES_NAMES = Fault("has text beside elements, or a name twice, where a marked field could stay in clear")
_NEEDS_ESCAPING = (expat.errors.XML_ERROR_INVALID_TOKEN, expat.errors.XML_ERROR_UNDEFINED_ENTITY)


class XmlSplit(PythonSplit, frozen=True):
    """Records that one scope suits, each as the text of its element."""

    source: str
    options: ReadOptions
    scope: Scope
    texts: list[bytes]
    lines: list[int]
    has_secrets: bool
    position: object = None
    continues: bool = False

    def decode(self) -> Batch:
        texts, first = self.texts, self.lines[0]
        faults = _encoding_faults(texts) | _size_faults(texts, self.options)
        fitting = [b"<_/>" if row in faults else text for row, text in enumerate(texts)] if faults else texts
        lines, malformed = _json_lines(fitting, self.scope)
        if self.has_secrets:
            faults |= {row: _HIDES_NAMES for row, line in enumerate(lines) if _MADE_UP_KEY.search(line)}
        layout = Layout("xml", self.scope.header, encoding=self.options.encoding)
        distances = [line - first for line in self.lines]
        origin = Origin(self.source, layout, texts, distances[-1] + 1, first, lines=distances)
        batch = Batch(origin, first_rows(len(texts)), lines=lines)
        batch.reject(dict(sorted((faults | malformed).items())))
        if faults:
            judge_encoding(b"\n".join(texts), batch.rejects, self.options)
        return batch


def _json_lines(texts: list[bytes], scope: Scope) -> tuple[list[bytes], dict[int, Fault]]:
    """Return what `exact_lines` does, which is asked only about the records that no pattern proves."""
    nils = nils_under(scope.declarations)
    if len(texts) < MIN_RECORDS_FOR_PATTERN:
        return exact_lines(texts, nils)
    lines = proven_lines(texts, scope.path[-1], nils)
    left = [index for index, line in enumerate(lines) if not line]
    others, faults = exact_lines([texts[index] for index in left], nils)
    for index, line in zip(left, others, strict=True):
        lines[index] = line
    return lines, {left[at]: fault for at, fault in faults.items()}


def exact_lines(texts: Sequence[bytes], nils: Nils) -> tuple[list[bytes], dict[int, Fault]]:
    """Return each element's record as JSON, and the faults of those that have none, by index."""
    records, faults = list[values.Record](), {}
    for start in range(0, len(texts), RECORDS_A_PARSE):
        some = texts[start : start + RECORDS_A_PARSE]
        try:
            records += [record_of(element, nils) for element in parse(b"<_>%b</_>" % b"".join(some))]
        except (expat.ExpatError, RecursionError):
            for index, text in enumerate(some, start):
                if isinstance(record := _record_or_fault(text, nils), Fault):
                    faults[index], record = record, {}
                records.append(record)
    lines, unwritable = values.encode_records(records)
    return lines, faults | unwritable


def _record_or_fault(text: bytes, nils: Nils) -> values.Record | Fault:
    try:
        return record_of(parse(text), nils)
    except expat.ExpatError as error:
        detail = f"line {error.lineno:,}, column {error.offset + 1:,} of the record"
        return Fault(not_well_formed(error), detail=detail)
    except RecursionError:
        return Fault("nested too deep to be read")


def not_well_formed(error: expat.ExpatError) -> str:
    """Say what the parser has found, in words that hold nothing of the document."""
    what = expat.ErrorString(error.code)
    advice = f"; in text, {ESCAPING}" if what in _NEEDS_ESCAPING else ""
    return f"not valid XML: {what.removeprefix('not well-formed (').removesuffix(')')}{advice}"


def _encoding_faults(texts: list[bytes]) -> dict[int, Fault]:
    if not encoding_fault(b"".join(texts)):
        return {}
    return {row: fault for row, text in enumerate(texts) if (fault := encoding_fault(text))}


def _size_faults(texts: list[bytes], options: ReadOptions) -> dict[int, Fault]:
    faults, shortest = {}, min(3 * options.max_depth, options.max_record_bytes)
    for row, text in enumerate(texts) if max(map(len, texts)) > shortest else ():
        if len(text) > options.max_record_bytes:
            faults[row] = too_long(options)
        elif len(text) > shortest and is_deeper(text, options.max_depth):
            faults[row] = too_deep(options.max_depth)
    return faults
