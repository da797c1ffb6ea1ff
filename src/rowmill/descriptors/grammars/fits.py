"""`fitsProdGrammar`, for which a file's header is a record, and `fitsTableGrammar`, for a table's rows."""

from __future__ import annotations

import gzip
import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from rowmill.config.registry import import_part
from rowmill.connectors.files.stream import Stream
from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Grammar, Item, Reading
from rowmill.descriptors.grammars.keys import KeyMap
from rowmill.descriptors.grammars.text import MAX_LENGTH, all_decoded, spelled_out
from rowmill.formats.base import BLOCK
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.reject import Fault, Layout
from rowmill.storage.compression import GZIP

_FITS_BLOCK = 2880
_END = re.compile(rb"(?s)(?:.{80})*?END(?: {77}| *\Z)")
_NOT_ASCII = re.compile(rb"[^\0-\x7f]")


class FitsProdGrammar(Grammar):
    attributes = frozenset({"hdu", "hdusField", "mapKeys", "maxHeaderBlocks", "qnd"})
    sources_name_keys = True

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.hdu = node.number("hdu", 0)
        self.hdusField = node.get("hdusField")
        self.qnd = node.flag("qnd", True)
        self.maxHeaderBlocks = node.number("maxHeaderBlocks", 40)  # a longer header is read all the same
        self.mapKeys = KeyMap(node)

    def records(self, reading: Reading) -> Iterator[Item]:
        """The raw record is the file's name."""
        fits, path = _astropy(self).fits, os.fspath(reading.sourceToken)
        if self.qnd and self.hdu:
            reading.warn('hdu has no effect without qnd="False"', [str(self.node.place)])
        with ExitStack() as files:
            record: dict[str, Any] | Fault
            try:
                with _reading_fits():
                    if self.hdusField or not self.qnd:
                        hdus = fits.open(files.enter_context(open(path, "rb")))
                        files.callback(hdus.close)
                    header = _primary(fits, path, reading) if self.qnd else self._chosen(fits, hdus)
                    cards = {_key(card): _value(fits, card, reading) for card in header.cards}
            except _NotFits as error:
                record = Fault("cannot be read as FITS", detail=str(error))
            else:
                # Keywords are in upper case, so an author who spells any of them means every key as it is.
                keys = reading.input_keys
                exact = not keys.mentioned.union(keys.wanted, self.mapKeys.maps).isdisjoint(
                    filter(None, cards)
                )
                record = self.mapKeys.matched(cards, reading, only_mapped=exact) | {"header_": header}
                if self.hdusField:
                    record[self.hdusField] = hdus
            yield 1, reading.source_name, record

    def _chosen(self, fits: Any, hdus: Any) -> Any:
        """DaCHS takes a compressed image in place of the HDU before it, which is where fpack puts it."""
        near = [_hdu(hdus, self.hdu), *hdus[self.hdu + 1 : self.hdu + 2]]
        return next((each for each in near if isinstance(each, fits.CompImageHDU)), near[0]).header


class FitsTableGrammar(Grammar):
    attributes = frozenset({"hdu", "lowerKeys", "nanIsNULL"})
    sources_name_keys = True

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.hdu = node.number("hdu", 1)
        self.lowerKeys = node.flag("lowerKeys")
        self.nanIsNULL = node.flag("nanIsNULL")

    def records(self, reading: Reading) -> Iterator[Item]:
        reading.layout = Layout("jsonl")
        path = os.fspath(reading.sourceToken)
        try:
            with ExitStack() as files:
                fits = _astropy(self).fits
                with _reading_fits():
                    plain = None if _is_gzip(path) else path
                stream = Stream(reading.source_name, partial(io.FileIO, path), waits=False, plain_file=plain)
                file = files.enter_context(stream.as_file())
                with _reading_fits():
                    hdus = fits.open(file)
                    files.callback(hdus.close)
                    if not isinstance(table := _hdu(hdus, self.hdu), fits.BinTableHDU | fits.TableHDU):
                        raise ValueError(f"HDU {self.hdu} is not a table: give the grammar another hdu")
                    data = table.data
                yield from self._rows(data, reading)
        except _NotFits as error:
            raise RowmillError(
                Message("{} cannot be read as a FITS table: {}", Public(reading.source_name), error)
            ) from None

    def _rows(self, data: Any, reading: Reading) -> Iterator[Item]:
        values_of = _astropy(self).values_of
        names = [name.lower() if self.lowerKeys else name for name in data.names]
        columns = KeyMap(self.node).columns(names, reading)
        nulls = {n: each.null for n, each in enumerate(data.columns) if isinstance(each.null, int)}
        step = max(BLOCK // 4 // max(data.itemsize, 1), 1)
        for start in range(0, len(data), step):
            with _reading_fits():
                part = data[start : start + step]
                pairs = [values_of(part.field(n), self.nanIsNULL) for n in range(len(names))]
            marked = [f"{names[n]} ({null})" for n, null in nulls.items() if null in pairs[n][0]]
            reading.warn("TNULL values, which stay numbers as in DaCHS: nullExpr makes them null", marked)
            raws = zip(*(plain for plain, _ in pairs), strict=True)
            rows = zip(*(pairs[n][1] for n in columns.values()), strict=True)
            faults = _undecodable(names, [plain for plain, _ in pairs])
            for index, (raw, row) in enumerate(zip(raws, rows, strict=True)):
                record = faults.get(index) or dict(zip(columns, row, strict=True))
                yield start + index + 1, dict(zip(names, raw, strict=True)), record


def _undecodable(names: list[str], columns: list[list[Any]]) -> dict[int, Fault]:
    """By the row's index. The columns are left with such bytes spelled out."""
    faults = {}
    for name, texts in zip(names, columns, strict=True):
        if isinstance(texts[0], str) and not all_decoded(texts):
            for index, text in enumerate(texts):
                if (shown := spelled_out(text)) != text:
                    texts[index], faults[index] = shown, Fault("neither ASCII nor UTF-8", name)
    return faults


class _NotFits(Exception):
    pass


@contextmanager
def _reading_fits() -> Iterator[None]:
    """astropy warns of what it mends, and meets a damaged file with exceptions of every kind."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Exception as error:
            reason = getattr(error, "strerror", None) or str(error).partition(". ")[0]
            raise _NotFits("it is cut short" if "buffer is too small" in reason else reason) from error


def _astropy(grammar: Grammar) -> Any:
    import_part("descriptors.grammars.fits_values", "fits", f"<{grammar.node.tag}>")
    from rowmill.descriptors.grammars import fits_values

    return fits_values


def _is_gzip(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) in GZIP.magic


def _hdu(hdus: Any, number: int) -> Any:
    try:
        return hdus[number]
    except IndexError:
        raise ValueError(f"it has no HDU {number}; the last is {len(hdus) - 1}") from None


def _primary(fits: Any, path: str, reading: Reading) -> Any:
    """Nothing past the header is read."""
    with gzip.open(path) if _is_gzip(path) else open(path, "rb") as file:
        blocks = [file.read(_FITS_BLOCK)]
        if blocks[0][8:9] != b"=":
            raise ValueError("it does not begin with a header")
        while not (end := _END.match(blocks[-1])):
            if not blocks[-1] or len(blocks) * _FITS_BLOCK > MAX_LENGTH:
                raise ValueError("its header has no END")
            blocks.append(file.read(_FITS_BLOCK))
    text, replaced = _NOT_ASCII.subn(b"?", b"".join([*blocks[:-1], end[0]]))
    if replaced:
        reading.warn("FITS headers with ? in place of bytes that are not ASCII", [reading.source_name])
    return fits.Header.fromstring(text.decode().ljust(-(-len(text) // 80) * 80))


def _key(card: Any) -> str:
    return str(card.keyword).replace("-", "_")


def _value(fits: Any, card: Any, reading: Reading) -> Any:
    try:
        value = card.value
    except fits.VerifyError:
        card.verify("silentfix+ignore")
        value = card.value
        reading.warn("FITS cards that break the standard", [f"{card.keyword} in {reading.source_name}"])
    return None if isinstance(value, fits.card.Undefined) else value
