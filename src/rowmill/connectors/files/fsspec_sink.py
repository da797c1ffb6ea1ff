"""One file over SFTP, or at Google or Azure, as a sink. It is written locally, and then appears whole."""

import os
from typing import TYPE_CHECKING, Any

from rowmill.connectors.files.file_sink import LocallyWritten
from rowmill.connectors.files.remote_sink import RemoteFileSink
from rowmill.model.errors import os_errors
from rowmill.model.protocols import Context, WriteResult
from rowmill.storage.store import LAST_CALLS, store_class
from rowmill.support import temp_files
from rowmill.support.files import AtomicFile
from rowmill.support.home import state_folder
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.storage.fsspec_store import FsspecStore


class FsspecSink(RemoteFileSink, LocallyWritten):
    """The local file is in `uploads/` under ROWMILL_HOME, so that a resumed run can carry on with it."""

    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        super().__init__(location, part, options)
        self._location, self._store_class = location, store_class(location)
        self._remote: FsspecStore | None = None
        self._is_staged = False

    def open(self, context: Context) -> None:
        self._connect(context)
        with interruptible():
            self._join_series(context)
        self._open(context, None)

    def prepare_commit(self) -> None:
        assert self._remote and self.temporary
        super().prepare_commit()
        if self._wanted:
            self._is_staged = True
            with interruptible():
                self._remote.stage(self.temporary, self._key)

    def commit(self) -> None:
        assert self._remote and self.temporary
        if self._wanted:
            self._remote.publish(self.temporary, self._key, only_if_absent=not self._overwrite)
        self._is_staged = False
        temp_files.remove(self.temporary)
        self._remote.close()

    def suspend(self) -> WriteResult:
        self._hang_up()
        return super().suspend()

    def abort(self) -> WriteResult:
        self._hang_up()
        return super().abort()

    def clear(self, temporary: str | None) -> None:
        """Remove an earlier run's local file, and as much of it as that run had uploaded."""
        if temporary and os.path.exists(temporary):
            remote = self._store_class.at(
                self._location, Context(lambda _: None, lambda *_: None, timeout=LAST_CALLS)
            )
            remote.unstage(temporary, self._key)
            remote.close()
            temp_files.remove(temporary)

    def _new_file(self, context: Context, begun: tuple[str, int] | None) -> AtomicFile:
        folder = state_folder("uploads")
        with os_errors(f"write in {folder} (ROWMILL_HOME names another folder)"):
            os.makedirs(folder, 0o700, exist_ok=True)
        return AtomicFile(os.path.join(folder, f"rowmill-{os.urandom(4).hex()}"), overwrite=True, begun=begun)

    def _reopen(self, context: Context, state: list[Any]) -> bool:
        self._connect(context)
        return super()._reopen(context, state)

    def _connect(self, context: Context) -> None:
        remote = self._remote = self._remote or self._store_class.at(self._location, context)
        with interruptible():
            remote.require_folder(self._key)
            remote.refuse_folder(self._key)
            self._check(remote, context)

    def _hang_up(self) -> None:
        if self._remote:
            if self._is_staged and self.temporary:
                self._remote.unstage(self.temporary, self._key)
            self._remote.close()
