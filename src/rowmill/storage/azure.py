"""Azure Blob Storage, through adlfs."""

import logging
from typing import Any

from adlfs import AzureBlobFileSystem
from azure.core.exceptions import IncompleteReadError, ServiceRequestError, ServiceResponseError

from rowmill.model.errors import RowmillError
from rowmill.storage.fsspec_store import FsspecStore

logging.getLogger("azure").addHandler(logging.NullHandler())  # it logs each credential that it tried


class AzureStore(FsspecStore):
    missing = "its container does not exist"

    def _new_file_system(self) -> Any:
        try:
            fs = AzureBlobFileSystem(use_listings_cache=False, skip_instance_cache=True, max_concurrency=4)
        except ValueError:  # the reason may quote a key
            raise RowmillError.public(
                f"{self.url('')}: Azure's settings are missing or malformed. "
                "Set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME"
            ) from None
        # The SDK would pause for 15 s before a retry, and show no progress during a put of up to 64 MiB.
        # adlfs passes on neither setting.
        settings = fs.service_client._config
        settings.retry_policy.total_retries = 0
        settings.max_single_put_size = settings.max_block_size
        return fs

    def _version(self, info: dict[str, Any]) -> tuple[str, float]:
        return info["etag"], info["last_modified"].timestamp()

    def _is_encoded(self, info: dict[str, Any]) -> bool:
        return info["content_settings"].content_encoding in ("gzip", "deflate")

    def _is_passing(self, error: Exception) -> bool:
        is_broken = isinstance(error, ServiceRequestError | ServiceResponseError | IncompleteReadError)
        return is_broken or getattr(error, "status_code", None) in (408, 429, 500, 502, 503, 504)
