"""XML, whose records are the elements of one name. A document is never held whole."""

import codecs
import re
from collections.abc import Generator, Iterator
from itertools import chain

from rowmill.formats.base import Input, Reader, require_text, transcoded
from rowmill.formats.xml_document import XmlDocument
from rowmill.formats.xml_key import SAMPLE_BYTES, RecordsKey, settled_key
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Split

_DECLARATION_BYTES = 200
_DECLARED = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z][\w.-]*)["']""")
_SPACE_AND_DECLARATION = re.compile(rb"\A(\s+)(<\?xml\s[^>]*\?>)")
_BEGINNINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0\0\0": "utf-32-le",
    b"\0\0\0<": "utf-32-be",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}


class XmlReader(Reader):
    def splits(self, data: Input, blocks: Iterator[bytes] | None = None) -> Iterator[Split | None]:
        """Yield the input's splits. A caller that has looked at its start passes its `text_blocks`."""
        blocks = blocks or (self.text_blocks(data) if self.options.encoding else data.blocks())
        given = self.options.records_key
        head = yield from _gathered(blocks, b"", _DECLARATION_BYTES)
        if not self.options.encoding and (encoding := _encoding_of(data.name, head)):
            head, blocks = b"", transcoded(data.name, chain([head], blocks), encoding)
        require_text(data.name, head, self.options)
        head = yield from _gathered(blocks, head, SAMPLE_BYTES + 4 if given is None else _DECLARATION_BYTES)
        # XML allows nothing above its declaration, but templates often leave a blank line there.
        head = _SPACE_AND_DECLARATION.sub(rb"\2\1", head.removeprefix(codecs.BOM_UTF8))
        key = settled_key(data.name, head, self.options.max_depth) if given is None else RecordsKey(given)
        self.context.describe("records key", key.text)
        yield from XmlDocument(data.name, self, key).splits(self.in_splits(chain([head], blocks)))


def _gathered(blocks: Iterator[bytes], head: bytes, size: int) -> Generator[None, None, bytes]:
    """Add blocks to `head` until it has `size` bytes or they end. Yield None while the input waits."""
    while len(head) < size and (block := next(blocks, None)) is not None:
        head += block
        if not block:
            yield None
    return head


def _encoding_of(name: str, head: bytes) -> str | None:
    """Return the encoding that a document's first bytes or its declaration state, unless that is UTF-8."""
    if marked := next((encoding for mark, encoding in _BEGINNINGS.items() if head.startswith(mark)), None):
        return marked
    # A declaration that can be read as ASCII is not in UTF-16, whatever .NET's StringWriter puts there.
    if not (declared := _DECLARED.match(head)) or re.match(rb"(?i)utf-?(8|16|32)", declared[1]):
        return None
    encoding = declared[1].decode()
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise RowmillError.public(
            f"{name} declares the unknown encoding {encoding}: pass --encoding"
        ) from None
    return encoding
