"""The local side of one sink's uploads: parts on their way, and a list for clearing up after a crash."""

import glob
import hashlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rowmill.model.errors import RowmillError, os_errors
from rowmill.storage.s3.bucket import Bucket
from rowmill.storage.store import LAST_CALLS, Refused
from rowmill.support.home import state_folder
from rowmill.support.locks import FileLock
from rowmill.support.retry import Transient

SENDERS = 4


class UploadStaging:
    """A folder that is locked while its run lives. It ends with `remove`, `abort` or `release`."""

    def __init__(self, bucket: Bucket, folder: str) -> None:
        """Lock the staging folder. Raises OSError if it is gone, or another run's."""
        self.bucket, self.folder = bucket, folder
        self.stopped = False
        self._lock = FileLock(os.path.join(folder, "lock"))
        self._changed = threading.Condition()
        self._busy = 0
        self._failure: Exception | None = None

    @classmethod
    def new(cls, bucket: Bucket, key: str) -> "UploadStaging":
        """First aborts the uploads that dead runs left for the same output."""
        home = state_folder("uploads")
        with suppress(OSError):
            os.makedirs(home, 0o700, exist_ok=True)
        home = home if os.access(home, os.W_OK) else tempfile.gettempdir()
        destination = f"{os.environ.get('AWS_ENDPOINT_URL')} {bucket.url(key)}"
        stem = os.path.join(home, f"rowmill-{hashlib.sha256(destination.encode()).hexdigest()[:24]}")
        for folder in glob.glob(f"{glob.escape(stem)}.*") if sys.platform != "win32" else ():
            with suppress(OSError):
                if os.stat(folder).st_uid == os.getuid():
                    cls(bucket, folder).abort()
        with os_errors(f"write in {home} (ROWMILL_HOME names another folder)"):
            while True:
                os.mkdir(folder := f"{os.path.abspath(stem)}.{os.urandom(8).hex()}", 0o700)
                # Until the folder is locked, another run may take it for a dead run's, and remove it.
                with suppress(BlockingIOError, FileNotFoundError):
                    return cls(bucket, folder)

    def note(self, key: str, upload_id: str) -> None:
        with open(os.path.join(self.folder, "begun"), "ab") as file:
            file.write(msgspec.json.encode([key, upload_id]) + b"\n")

    def send(self, work: Callable[[], object]) -> None:
        """Start work on a daemon thread, so that a stalled call cannot hold up an exit.

        This waits while all senders are busy.
        """
        self.wait(SENDERS - 1)
        with self._changed:
            self._busy += 1
        threading.Thread(target=self._serve, args=[work], name="rowmill-s3", daemon=True).start()

    def wait(self, max_busy: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._busy <= max_busy or self._failure)
        if self._failure:
            raise self._failure

    def abort(self) -> None:
        """Abort the uploads. What S3 cannot be told now stays listed, for the next run."""
        if self.stopped:
            return
        self.stopped = True
        with self._changed:  # a part that arrives after the abort may be kept
            self._changed.wait_for(lambda: not self._busy, LAST_CALLS)
        hasty = Bucket(self.bucket.name, min(self.bucket.timeout, LAST_CALLS))
        try:
            for key, upload_id in self._begun():
                try:
                    hasty.attempt("abort_multipart_upload", Key=key, UploadId=upload_id)
                except Refused as refusal:
                    if refusal.status != 404:
                        raise
        except (Transient, RowmillError):
            for part in glob.glob(f"{glob.escape(self.folder)}/*.*"):
                with suppress(OSError):
                    os.unlink(part)
            self.release()
        else:
            self.remove()

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.release()

    def release(self) -> None:
        self.stopped = True
        self._lock.release()

    def _begun(self) -> list[tuple[str, str]]:
        begun = []
        with suppress(OSError, ValueError), open(os.path.join(self.folder, "begun"), "rb") as file:
            for line in file:
                begun.append(msgspec.json.decode(line, type=tuple[str, str]))
        return begun

    def _serve(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self._failure = self._failure or error
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()
