"""A text source's lines: filtered, inflated and decoded."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial

from rowmill.connectors.files.stream import Stream
from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Grammar, Item, Reading
from rowmill.formats.base import BLOCK, ReadOptions
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.message import Message, Public
from rowmill.model.reject import Fault, Layout
from rowmill.support.block_file import BlockFile
from rowmill.support.patterns import TimedPattern

MAX_LENGTH = ReadOptions().max_record_bytes
FILE_ATTRIBUTES = frozenset({"topIgnoredLines", "preFilter", "gunzip"})

_UNDECODED = re.compile("[\udc80-\udcff]")


class TextGrammar(Grammar):
    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.enc = node.get("enc")
        self.topIgnoredLines = node.number("topIgnoredLines", 0)
        self.gunzip = node.flag("gunzip")
        self.preFilter = None if self.gunzip else node.get("preFilter")  # in DaCHS, gunzip takes its place
        try:
            "".encode(self.enc or "utf-8")
        except LookupError:
            raise node.error(f"there is no encoding called {self.enc}; try cp1252 or utf-16") from None
        self._encoding = codecs.lookup(self.enc or "utf-8").name.removesuffix("-sig")

    def expanded_list(self, name: str) -> list[str]:
        return [item.strip() for item in self.expand(self.node.get(name, "")).split(",") if item.strip()]

    def verbatim(self, name: str) -> str | None:
        """A value in which blanks count. A child element of nothing but blanks gives none, as in DaCHS."""
        written = self.node.one(name)
        return written.text if written and self.node.get(name) else None

    def pattern(self, name: str) -> TimedPattern | None:
        text = self.verbatim(name)
        try:
            return None if text is None else TimedPattern(text)
        except re.error as error:
            raise self.node.error(f"{name} is not a regular expression: {error}") from None

    def blocks(self, reading: Reading) -> Generator[tuple[int, list[str]], None, None]:
        """The lines below topIgnoredLines, with their ends, in lists; and the number of each list's first.

        The ignored lines become the layout's header, so that the same grammar can read exported rejects.
        """
        ignored: list[str] = []
        line = 1
        with closing(self._lines(reading)) as blocks:
            for lines in blocks:
                if line <= max(self.topIgnoredLines, 1):
                    ignored += (top := lines[: max(self.topIgnoredLines - line + 1, 0)])
                    reading.layout = self._layout(ignored)
                    line, lines = line + len(top), lines[len(top) :]
                if lines:
                    first, line = line, line + len(lines)
                    yield first, lines
        if line == 1:
            reading.warn("empty sources", [reading.source_name])

    def undecodable(self, line: int, raw: str) -> Item | None:
        """The record as a fault, if it has bytes that are not of the encoding."""
        if raw.isascii() or not (found := _UNDECODED.search(raw)):
            return None
        reason = f'not {self.enc or "UTF-8"}: the grammar can name another encoding, such as enc="cp1252"'
        fault = Fault(reason, detail=f"it has the byte 0x{ord(found[0]) - 0xDC00:02x}")
        return line, self.raw_text(raw), fault

    def raw_text(self, raw: str) -> str:
        """Exported rejects are encoded again, and only UTF-8 can carry undecoded bytes through that."""
        return raw if self._encoding in ("utf-8", "ascii") else spelled_out(raw)

    def _layout(self, ignored: list[str]) -> Layout:
        header = spelled_out("".join(ignored).removesuffix("\n").removesuffix("\r")) if ignored else None
        encoding = None if self._encoding in ("utf-8", "ascii") else self._encoding
        return Layout("text", header, None, encoding, "preFilter" if self.preFilter else None)

    def _lines(self, reading: Reading) -> Generator[list[str], None, None]:
        name, path, count = reading.source_name, os.fspath(reading.sourceToken), 0
        data = (
            _filtered(name, path, self.preFilter)
            if self.preFilter
            else Stream(name, partial(io.FileIO, path), waits=False).blocks()
        )
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with io.TextIOWrapper(open_blocks(data), encoding, "surrogateescape", newline="") as file:
            try:
                while text := file.read(BLOCK // 4):
                    lines = io.StringIO(text + file.readline(MAX_LENGTH + 2), newline="").readlines()
                    if not count and "\0" in text[:4]:
                        raise RowmillError.public(
                            f'{name} is not text. If it is Unicode text, give enc="utf-16"'
                        )
                    count += len(lines)
                    if len(lines[-1].rstrip("\r\n")) > MAX_LENGTH:
                        raise too_long(reading, count)
                    yield lines
            except UnicodeError as error:
                reason = getattr(error, "reason", error)
                raise RowmillError(
                    Message("{} is not {} ({}): give another enc", Public(name), Public(self.enc), reason)
                ) from None


def too_long(reading: Reading, line: int) -> RowmillError:
    return RowmillError.public(
        f"{where(reading, line)}: a record is longer than the limit of {MAX_LENGTH >> 20} MiB"
    )


def where(reading: Reading, line: int) -> str:
    return f"{reading.source_name}, line {line:,}"


def all_decoded(lines: list[str]) -> bool:
    return all(map(str.isascii, lines)) or not _UNDECODED.search("".join(lines))


def spelled_out(text: str) -> str:
    """With `\\xNN` for each byte that was not decoded."""
    return _UNDECODED.sub(lambda found: f"\\x{ord(found[0]) - 0xDC00:02x}", text)


def open_blocks(blocks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(BlockFile(blocks))


def _filtered(name: str, path: str, command: str) -> Iterator[bytes]:
    import subprocess
    import tempfile

    with (
        os_errors(f"read {name}"),
        open(path, "rb") as source,
        tempfile.TemporaryFile() as messages,
        subprocess.Popen(command, shell=True, stdin=source, stdout=subprocess.PIPE, stderr=messages) as child,
    ):
        assert child.stdout
        try:
            yield from iter(partial(child.stdout.read, BLOCK), b"")
            status = child.wait()
        finally:
            child.kill()
        if status:
            messages.seek(max(messages.seek(0, os.SEEK_END) - 500, 0))
            said = " ".join(messages.read().decode(errors="replace").split())
            failure = f"{name}: the preFilter `{command}` ended with status {status}"
            raise RowmillError(f"{failure}: {said}" if said else failure)
