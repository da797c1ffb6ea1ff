"""What a failed run took from a pipe and did not deliver is kept in a file."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import chain, count

from rowmill.connectors.files.pipe_copy import PipeCopy
from rowmill.engine.redaction import Redactor
from rowmill.engine.reject_file import RejectFile
from rowmill.model.batch import Origin
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.reject import LINE_FORMATS, Fault, Layout, Reject
from rowmill.support.files import AtomicFile
from rowmill.support.location import readable

RELEASE_SECONDS = 1.0
"""Seconds after which a run waits for a queue's confirms, so that the copy need not grow."""

_UNDELIVERED = Fault("a block of the input that the failed run did not deliver")


class PipeKeeper:
    """Keeps what a run has read from pipes until it is delivered.

    The run calls `passed` for each batch, `release` when all are durable, and `keep` if it fails.
    """

    def __init__(self, reject_path: str, redactor: Redactor | None, follows: bool) -> None:
        """Plan to write any file beside the reject file at `reject_path`, and named after it."""
        self._stem = os.path.splitext(reject_path)[0].removesuffix(".rejects")
        self._redactor, self._follows = redactor, follows
        self._copies: dict[str, PipeCopy] = {}
        self._passed: dict[str, tuple[int, Layout]] = {}
        """For each pipe, the first line that the sinks have not been given."""
        self._released_at = time.monotonic()

    def watch(self, copy: PipeCopy) -> None:
        self._copies[copy.name] = copy

    @property
    def is_due(self) -> bool:
        """Whether the run should flush its sinks now, so that the copies can be released."""
        return bool(self._passed) and time.monotonic() - self._released_at > RELEASE_SECONDS

    def passed(self, origin: Origin) -> None:
        """Note that the sinks have been given a batch, if its pipe can be cut after it."""
        layout = origin.layout
        if origin.source not in self._copies or "\n".encode(layout.encoding or "ascii") != b"\n":
            return
        if layout.format in (*LINE_FORMATS, "jsonl", "csv", "logs"):
            self._passed[origin.source] = origin.first_line + origin.span, layout
        elif layout.format == "json" and self._follows:
            # The rest of an array is no longer JSON, so only a run without an end lets go of its beginning.
            self._passed[origin.source] = origin.first_line, layout

    def release(self) -> None:
        """Let go of the batches that have passed, which are all durably delivered or in the reject file."""
        self._released_at = time.monotonic()
        for name, (line, _) in self._passed.items():
            self._copies[name].release(line)

    def keep(self) -> list[str]:
        """Write what is left of each pipe to a file, and return a sentence about each for the summary."""
        import tempfile

        sentences = []
        for copy in self._copies.values():
            copy.stop()
            if not any(block.strip() for block in copy.unreleased()):
                continue
            what = copy.name if copy.first_line == 1 else f"{copy.name} from line {copy.first_line:,}"
            try:
                try:
                    path = self._write(copy, self._stem)
                except RowmillError:  # the output's disk may be the cause of the failure
                    path = self._write(
                        copy, os.path.join(tempfile.gettempdir(), os.path.basename(self._stem))
                    )
            except RowmillError as error:
                sentences.append(f"{what} is lost: {error}")
                continue
            how = "; rowmill rejects export --key-file decrypts it" if self._redactor else ""
            sentences.append(f"{what} is kept in {readable(path)}{how}")
        return sentences

    def close(self) -> None:
        for copy in self._copies.values():
            copy.close()

    def _write(self, copy: PipeCopy, stem: str) -> str:
        blocks: Iterable[bytes] = copy.unreleased()
        if copy.first_line > 1 and (layout := self._passed[copy.name][1]).header is not None:
            blocks = chain([f"{layout.header}\n".encode(layout.encoding or "utf-8")], blocks)
        if self._redactor:
            return self._write_encrypted(copy, blocks, f"{stem}.undelivered.jsonl")
        path = next(each for each in _names(f"{stem}.undelivered", copy.ending) if not os.path.lexists(each))
        with AtomicFile(path, overwrite=False, private=True) as atomic:
            with os_errors(f"write {readable(path)}"):
                atomic.file.writelines(blocks)
            atomic.commit()
        return path

    def _write_encrypted(self, copy: PipeCopy, blocks: Iterable[bytes], wanted: str) -> str:
        file = RejectFile(wanted, self._redactor)
        try:
            for block in blocks:
                file.write([Reject(copy.name, copy.first_line, _UNDELIVERED, block, Layout("bytes"))])
            file.sync()
        finally:
            file.close()
        return file.path or wanted


def _names(stem: str, ending: str) -> Iterator[str]:
    yield stem + ending
    yield from (f"{stem}.{number}{ending}" for number in count(2))
