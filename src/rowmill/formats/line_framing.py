"""Blocks of bytes cut at line ends, for the formats that have a record on each line."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

KEPT_OF_OVERSIZE = 64 << 10
"""Bytes of a line past the size limit that its reject keeps."""


class Chunk(Struct, frozen=True):
    """Whole lines, and the offsets in the input at which they begin and end."""

    data: bytes
    start: int
    end: int
    is_oversize: bool = False
    """The chunk is one line past the size limit, and `data` is only its beginning."""


def whole_lines(blocks: Iterable[bytes], max_bytes: int, position: int = 0) -> Iterator[Chunk | None]:
    """Yield chunks of blocks that `with_lf` gave, and None where the input waits.

    `position` is the offset of the first block, and then of `held`, the line that has not ended yet.
    """
    held: list[bytes] = []
    size = 0
    for block in blocks:
        if not block:
            yield None
            continue
        if size > max_bytes + len(BOM_UTF8) + 1:
            held = [b"".join(held)[:KEPT_OF_OVERSIZE]]
            if (end := block.find(b"\n") + 1) == 0:
                size += len(block)
                continue
            yield Chunk(held[0], position, position + size + end, is_oversize=True)
            position, held, size, block = position + size + end, [], 0, block[end:]
        if end := block.rfind(b"\n") + 1:
            data = b"".join([*held, memoryview(block)[:end]])
            yield Chunk(data, position, position + len(data))
            position, held, size = position + len(data), [], 0
        held.append(block[end:])
        size += len(block) - end


def with_lf(blocks: Iterable[bytes], ends_lines_with_cr: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Yield the blocks with every line ended by LF, the last one too. The first line end decides about CR."""
    bare_cr: bool | None = None
    last = b"\n"
    for block in blocks:
        if bare_cr is None and (b"\n" in block or ends_lines_with_cr(block)):
            bare_cr = ends_lines_with_cr(block)
        if bare_cr:
            block = block.replace(b"\r", b"\n")
        last = block[-1:] or last
        yield block
    if last != b"\n":
        yield b"\n"
