"""A Delta table on S3."""

import re

import boto3
from deltalake import DeltaTable

from rowmill.connectors.sql.delta.place import Place
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.storage.aws import sdk_errors
from rowmill.storage.s3.bucket import Bucket
from rowmill.support.location import Location


class S3Place(Place):
    def __init__(self, location: Location) -> None:
        prefix = location.path.strip("/")
        if not re.fullmatch(r"[\w.-]+", location.url.netloc, re.ASCII) or not prefix:
            raise UsageError(
                "a Delta table on S3 is delta+s3://BUCKET/PREFIX; credentials come from the AWS variables"
            )
        if re.search(r"[][|\\%?#]|//|(^|/)\.\.?(/|$)", prefix):
            raise UsageError(
                f"{location}: deltalake misreads a prefix that has [, ], |, \\, %, ?, #, // or ..: rename it"
            )
        self._bucket, self._prefix = Bucket(location.host), f"{prefix}/"
        self.name, self.uri = f"delta+s3://{location.host}/{prefix}", self._bucket.url(prefix)

    def connect(self, context: Context) -> None:
        self._bucket = Bucket(self._bucket.name, context.timeout, context.log)
        # A wrong bucket or login fails here, with the same advice as for a file.
        self._bucket.call("list_objects_v2", Prefix=self._prefix, MaxKeys=1)

    def storage_options(self) -> dict[str, str]:
        """Hand over what boto3 has found, so that `deltalake` looks for no settings of its own."""
        endpoint, session = self._bucket.endpoint, boto3.Session()
        with sdk_errors(self.name):
            login = session.get_credentials().get_frozen_credentials()
        seconds = f"{max(round(self._bucket.timeout), 1)}s"
        return {
            "aws_endpoint_url": endpoint,
            "aws_region": session.region_name or "us-east-1",
            "aws_access_key_id": login.access_key,
            "aws_secret_access_key": login.secret_key,
            **({"aws_session_token": login.token} if login.token else {}),
            "aws_allow_http": str(endpoint.startswith("http:")).lower(),
            "aws_conditional_put": "etag",
            "connect_timeout": seconds,
            "retry_timeout": seconds,
        }

    def renewed(self, table: DeltaTable) -> DeltaTable:
        return DeltaTable(self.uri, table.version(), self.storage_options())

    def require_room(self) -> None:
        """The files of a first load that was killed do not count, nor do those of one that is running."""
        for stored in self._bucket.under(self._prefix):
            name = stored.key.removeprefix(self._prefix)
            if not re.search(r"^_rowmill/|(^|/)part-[0-9]+-[0-9a-f-]{36}-c000\.\w+\.parquet$", name):
                raise self.occupied()

    def names_in(self, folder: str) -> list[str]:
        found = self._bucket.under(f"{self._prefix}{folder}/")
        return [stored.key.removeprefix(self._prefix) for stored in found]

    def read(self, name: str) -> bytes | None:
        if not (stored := self._bucket.head(self._prefix + name)):
            return None
        with self._bucket.open(stored) as file:
            return file.readall()

    def write(self, name: str, data: bytes) -> None:
        self._bucket.put(self._prefix + name, data)

    def delete(self, name: str) -> None:
        self._bucket.delete([self._prefix + name])
