"""Cuts a syslog stream into events. Framings can alternate: a line, a count of octets, a gzip member."""

import io
import re
import zlib
from collections.abc import Iterator

from rowmill.model.errors import RowmillError

MAX_EVENT_LENGTH = 16 << 20
MAX_MEMBER_BYTES = 64 << 20
"""The size limit of a member, once it is inflated."""

_COUNT = re.compile(rb"([1-9][0-9]{0,11}) (?=<)")
_MAYBE_COUNT = re.compile(rb"[0-9]{1,12} ?\Z|\x1f\Z")


class Framer:
    def __init__(self) -> None:
        self.in_value = False
        """Set by the reader while a quoted value is open: its next line may begin like a count."""
        self._data = bytearray()
        self._searched = 0
        self._member: zlib._Decompress | None = None
        self._inflated = bytearray()

    @property
    def cut_short(self) -> bool:
        return bool(self._data or self._member)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The events that are now whole, without their last LF."""
        self._data += data
        while self._data:
            if self._member or self._data.startswith(b"\x1f\x8b"):
                yield from self._inflate()
            elif _MAYBE_COUNT.match(self._data):
                return
            elif not self.in_value and (count := _COUNT.match(self._data)):
                start, end = count.end(), count.end() + _within(int(count[1]), MAX_EVENT_LENGTH, "an event")
                if end > len(self._data):
                    return
                yield self._take(start, end)
            else:
                end = self._data.find(b"\n", self._searched) + 1
                self._searched = _within(end or len(self._data), MAX_EVENT_LENGTH, "a line")
                if not end:
                    return
                yield self._take(0, end)

    def _take(self, start: int, end: int) -> bytes:
        event = bytes(self._data[start:end])
        del self._data[:end]
        self._searched = 0
        return event.removesuffix(b"\n")

    def _inflate(self) -> Iterator[bytes]:
        member = self._member = self._member or zlib.decompressobj(31)
        try:
            self._inflated += member.decompress(bytes(self._data), MAX_MEMBER_BYTES + 1 - len(self._inflated))
        except zlib.error as error:
            raise RowmillError(f"damaged gzip ({error})") from None
        _within(len(self._inflated), MAX_MEMBER_BYTES, "a gzip member")
        self._data = bytearray(member.unused_data)
        if member.eof:
            whole, self._member, self._inflated = bytes(self._inflated), None, bytearray()
            for line in io.BytesIO(whole):  # a list of its lines could be many times its size
                yield line.removesuffix(b"\n")


def _within(size: int, limit: int, what: str) -> int:
    if size > limit:
        raise RowmillError(f"{what} is larger than {limit:,} bytes")
    return size
