"""Reading a pipe or a download on a thread, so that the run can go on while no bytes come."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

from rowmill.connectors.files.pipe_copy import PipeCopy
from rowmill.formats.base import BLOCK

PAUSE = 0.2
"""Seconds without input after which what came before is delivered."""


def read_ahead(blocks: Generator[bytes, None, None], copy: PipeCopy | None = None) -> Iterator[bytes]:
    """Joins the blocks that have piled up, and yields b"" while nothing comes.

    `copy` gets every block that is read, also those that the run no longer takes.
    """
    pile: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=8)
    stopping = copy.stopping if copy else threading.Event()

    def offer(item: bytes | Exception | None) -> None:
        while not stopping.is_set():
            with suppress(queue.Full):
                return pile.put(item, timeout=PAUSE)
        return None

    def fill() -> None:
        try:
            with closing(blocks):
                for block in blocks:
                    if copy:
                        copy.add(block)
                    elif stopping.is_set():
                        return
                    offer(block)
            offer(None)
        except Exception as error:
            offer(error)
        finally:
            if copy:
                copy.ended.set()

    threading.Thread(target=fill, name="rowmill-read", daemon=True).start()
    try:
        item: bytes | Exception | None = b""
        while isinstance(item, bytes):
            taken: list[bytes] = []
            with suppress(queue.Empty):
                while sum(map(len, taken)) < BLOCK:
                    item = pile.get(timeout=0.002 if taken else PAUSE)
                    if not isinstance(item, bytes):
                        break
                    taken.append(item)
                    if len(taken) == 64:  # a trickle must not be held back until it fills a block
                        break
            if isinstance(item, Exception):
                raise item
            yield b"".join(taken)
    finally:
        stopping.set()
