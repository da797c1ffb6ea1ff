"""Sends a file as the parts of an upload, several at once, each straight from disk."""

import base64
import hashlib
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import BinaryIO

from rowmill.client.api import Api, field, link, log
from rowmill.client.progress import Progress
from rowmill.formats.base import BLOCK, MIB
from rowmill.model.errors import RowmillError


class Parts:
    def __init__(
        self, api: Api, file_id: str, content: BinaryIO, part_bytes: int, progress: Progress
    ) -> None:
        self._api, self._file_id, self._content, self._progress = api, file_id, content, progress
        self._size, self._part_bytes = content.seek(0, os.SEEK_END), part_bytes
        self._sent = dict.fromkeys(range(1, -(-self._size // part_bytes) + 1), 0)
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def send(self, at_once: int) -> None:
        """Returns when the server has confirmed them all, and raises as soon as one has failed."""
        # Unlike an executor's, this pool's threads do not keep a stopped process waiting for a silent server.
        with ThreadPool(min(at_once, len(self._sent)) or 1) as pool:
            try:
                sending, left = pool.imap_unordered(self._send, list(self._sent)), len(self._sent)
                while left:
                    # Polars handles Ctrl-C in a way that does not wake a wait without a limit.
                    with suppress(multiprocessing.TimeoutError):
                        sending.next(timeout=0.1)
                        left -= 1
            finally:
                self._ended.set()

    def _send(self, number: int) -> None:
        digest, size = hashlib.md5(usedforsecurity=False), 0
        for block in self._blocks(number):
            digest.update(block)
            size += len(block)
        md5 = base64.b64encode(digest.digest()).decode()
        wanted = {"dataset_file_id": self._file_id, "part_number": number, "md5": md5}
        part = self._api.call("POST", "/v1/dataset-file-upload-part/", wanted)
        url, transport = link(part, "upload_url"), self._api.transport
        failure, headers = (
            f"Unable to upload file part {number}",
            {"Content-MD5": md5, "Content-Length": str(size)},
        )
        log.info("put part %d", number)
        response = transport.retry_policy(failure).call(
            lambda: transport.send(failure, "PUT", url, headers, self._counted(number))
        )
        if not (etag := response.headers.get("ETag")):
            raise RowmillError(f"{failure}: the answer has no ETag")
        part_id = field(part, "dataset_file_upload_part_id", str, int)
        self._api.call("PATCH", f"/v1/dataset-file-upload-part/{part_id}/", {"etag": etag})

    def _blocks(self, number: int) -> Iterator[bytes]:
        end = min(number * self._part_bytes, self._size)
        for start in range((number - 1) * self._part_bytes, end, BLOCK):
            with self._lock:
                if self._ended.is_set():
                    raise RowmillError("the upload has ended")
                self._content.seek(start)
                block = self._content.read(min(BLOCK, end - start))
            yield block

    def _counted(self, number: int) -> Iterator[bytes]:
        self._sent[number] = 0
        for block in self._blocks(number):
            yield block
            with self._lock:
                self._sent[number] += len(block)
                sent = sum(self._sent.values())
                self._progress.advance(f"{sent // MIB:,} MiB uploaded", sent / self._size)
