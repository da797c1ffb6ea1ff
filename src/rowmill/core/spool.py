"""Values that must wait, in a temporary file that has no name."""

import pickle
import tempfile
from contextlib import suppress
from typing import IO, Any

from rowmill.core.errors import os_errors


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def put(self, value: object) -> int:
        """Gives the value's place."""
        with os_errors(f"write a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"):
            self._file = self._file or tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115
            place = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def get(self, place: int) -> Any:
        assert self._file is not None
        self._file.seek(place)
        return pickle.load(self._file)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
