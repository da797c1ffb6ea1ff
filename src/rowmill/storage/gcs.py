"""Google Cloud Storage, through gcsfs."""

import logging
import os
from typing import Any

from gcsfs.core import GCSFileSystem  # not the package's own, which also tries gRPC
from gcsfs.retry import is_retriable

from rowmill.model.errors import RowmillError
from rowmill.storage.fsspec_store import FsspecStore

logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # it logs a traceback for each error


class GcsStore(FsspecStore):
    put_options = {"chunksize": 8 << 20, "consistency": "md5"}  # noqa: RUF012

    def _new_file_system(self) -> Any:
        # For its usage statistics, gcsfs would ask the machine's metadata server where it runs.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")
        # As with Google's own clients, an emulator gets no credentials.
        login = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
        try:
            return GCSFileSystem(use_listings_cache=False, **login)
        except Exception:  # the reason may quote a key
            raise RowmillError.public(
                f"{self.url('')}: Google's credentials cannot be read. Check GOOGLE_APPLICATION_CREDENTIALS"
            ) from None

    def _version(self, info: dict[str, Any]) -> tuple[str, float]:
        return str(info["generation"]), info["mtime"].timestamp()

    def _is_encoded(self, info: dict[str, Any]) -> bool:
        return info.get("contentEncoding") == "gzip"

    def _is_passing(self, error: Exception) -> bool:
        return bool(is_retriable(error))
