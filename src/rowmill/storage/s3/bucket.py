"""The objects of one bucket: list, read from an offset, put and delete. Every call is retried."""

import hashlib
import io
import os
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Self
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.aws import make_client, sdk_errors
from rowmill.storage.store import Exists, Refused, Store, Stored, changed
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy, Transient, retry_after

WRITER = "rowmill-writer"
"""Metadata by which a write whose answer was lost knows its own object."""

_PIECE = 64 << 10  # a read that breaks loses what it had
_CONFLICT = "ConditionalRequestConflict"
_PASSING = {"RequestTimeout", "BadDigest", "IncompleteBody", _CONFLICT, "OperationAborted"}
_LOGIN = "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_REGION = "Set AWS_DEFAULT_REGION to the bucket's region"
_ADVICE = dict.fromkeys(["403", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"], _LOGIN)
_ADVICE |= dict.fromkeys(["301", "PermanentRedirect", "AuthorizationHeaderMalformed"], _REGION)
_ADVICE |= {"IllegalLocationConstraintException": _REGION, "400": f"{_REGION}. {_LOGIN}"}
_ADVICE |= {"NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL"}
_ADVICE |= {_CONFLICT: "Another program wrote or deleted the object during the upload. Run again"}


class Bucket(Store):
    """One S3 bucket. It can be pickled, and used by several threads."""

    def __init__(self, name: str, timeout: float = 30, notify: Callable[[str], None] | None = None) -> None:
        self.name, self.timeout = name, timeout
        self._context = Context(notify or (lambda _: None), lambda *_: None, timeout=timeout)

    @classmethod
    def at(cls, location: Location, context: Context) -> Self:
        return cls(location.host, context.timeout, context.log)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.name, self.timeout)

    def url(self, key: str) -> str:
        return f"s3://{self.name}/{key}"

    def head(self, key: str) -> Stored | None:
        """Return an object's facts, or None if it or the bucket is missing: HEAD does not say which."""
        try:
            reply = self.call("head_object", Key=key)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return Stored(key, reply["ContentLength"], reply["ETag"])

    @property
    def is_directory(self) -> bool:
        """Whether it is a directory bucket, as S3 Express has, which lacks some of the API."""
        return self.name.endswith("--x-s3")

    def dated_under(self, prefix: str, *, depth: int | None = None) -> Iterator[tuple[Stored, float]]:
        """The markers that stand for folders are left out."""
        # A directory bucket takes only a prefix that ends in the delimiter.
        asked = prefix[: prefix.rfind("/") + 1] if self.is_directory else prefix
        request = {"Prefix": asked} | ({"Delimiter": "/"} if depth == 0 else {})
        while True:
            page = self.call("list_objects_v2", **request)
            for each in page.get("Contents", ()):
                is_marker = not each["Size"] and each["Key"].endswith(("/", "_$folder$"))
                if each["Key"].startswith(prefix) and not is_marker:
                    yield Stored(each["Key"], each["Size"], each["ETag"]), each["LastModified"].timestamp()
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def checksum(self, file: io.BufferedReader | io.BytesIO) -> dict[str, str]:
        """The parameter by which the store checks a body. Every store checks MD5, but a directory bucket.

        Without one, botocore signs the body's SHA-256, which is checked too.
        """
        if self.is_directory:
            return {}
        md5 = hashlib.file_digest(file, partial(hashlib.md5, usedforsecurity=False))
        return {"ContentMD5": b64encode(md5.digest()).decode()}

    @property
    def endpoint(self) -> str:
        return str(self._client().meta.endpoint_url)

    def needs_equal_parts(self) -> bool:
        """Cloudflare R2 completes an upload only if all its parts but the last have one size."""
        host = urlsplit(self.endpoint).hostname or ""
        return host.endswith(".r2.cloudflarestorage.com")

    def open(self, stored: Stored, offset: int = 0) -> "ObjectReader":
        return ObjectReader(self, stored, offset)

    def put(self, key: str, data: bytes, *, only_if_absent: bool = False) -> None:
        writer = os.urandom(16).hex()
        request = {"Body": data, "Metadata": {WRITER: writer}, **self.checksum(io.BytesIO(data))}
        self.publish("put_object", key, writer, only_if_absent, **request)

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.call("delete_object", Key=key)

    def publish(self, method: str, key: str, writer: str, only_if_absent: bool, **request: Any) -> None:
        """Make a call by which an object appears, whose `WRITER` is `writer`."""
        try:
            self.call(method, Key=key, **request, **({"IfNoneMatch": "*"} if only_if_absent else {}))
        except Refused as refusal:
            if refusal.status in (404, 412) and self.is_written_by(key, writer):
                return
            if refusal.status == 412:
                raise Exists.at(self.url(key)) from None
            if not (only_if_absent and refusal.status == 501):
                raise
            self._require_absent(key)  # the store has no conditional writes
            self.publish(method, key, writer, False, **request)

    def _require_absent(self, key: str) -> None:
        try:
            exists = self.head(key) is not None
        except Refused as refusal:
            raise RowmillError.public(
                f"{self.url(key)}: this store has no conditional writes, and the account may not see whether "
                "the object exists. Allow it to read, or pass --overwrite"
            ) from refusal
        if exists:
            raise Exists.at(self.url(key))

    def is_written_by(self, key: str, writer: str) -> bool:
        with suppress(Refused):
            return bool(self.call("head_object", Key=key)["Metadata"].get(WRITER) == writer)
        return False

    def retry_policy(self, key: str) -> RetryPolicy:
        return RetryPolicy(self.url(key), self._context)

    def call(self, method: str, **request: Any) -> Any:
        return self.retry_policy(_key_in(request)).call(partial(self.attempt, method, **request))

    def attempt(self, method: str, **request: Any) -> Any:
        """Make one try at a call, which may raise `Transient`."""
        name = self.url(_key_in(request))
        client = self._client()
        try:
            with sdk_errors(name):
                return getattr(client, method)(Bucket=self.name, **request)
        except ClientError as error:
            code, text = (error.response.get("Error", {}).get(each) or "" for each in ("Code", "Message"))
            status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            # After a conflict, S3 wants a new upload: asking it to complete this one again cannot succeed.
            needs_new_upload = (method, code) == ("complete_multipart_upload", _CONFLICT)
            may_pass = (status >= 500 and status != 501) or status in (408, 429) or code in _PASSING
            if may_pass and not needs_new_upload:
                asked = error.response["ResponseMetadata"].get("HTTPHeaders", {}).get("retry-after")
                raise Transient(f"S3 answered {code or status}", retry_after(asked)) from error
            told = f"{name}: S3 answered {code} ({text.rstrip('.')})"
            refusal = Refused.public(f"{told}. {_ADVICE[code]}" if code in _ADVICE else told)
            refusal.status = status
            raise refusal from error

    def _client(self) -> Any:
        return _client(self.timeout, tuple(item for item in os.environ.items() if item[0][:4] == "AWS_"))


class ObjectReader(io.RawIOBase):
    """One version of an object, from an offset to its end. A download that breaks is resumed."""

    def __init__(self, bucket: Bucket, stored: Stored, offset: int) -> None:
        self._bucket, self._stored, self._offset = bucket, stored, offset
        self._name = bucket.url(stored.key)
        self._retry_policy = bucket.retry_policy(stored.key)
        self._body: Any = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._offset >= self._stored.size or not len(buffer):
            return 0
        data = self._retry_policy.call(partial(self._read, min(len(buffer), _PIECE)))
        self._retry_policy.progress()
        self._offset += len(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            self._body = self._body or self._request()
            with sdk_errors(self._name):
                data: bytes = self._body.read(size)
                if not data:
                    raise Transient("the download ended early")
                if self._offset + len(data) == self._stored.size:
                    self._body.read(1)  # botocore checks an object's checksum at the end of its body
            return data
        except Transient:
            self._hang_up()
            raise

    def _request(self) -> Any:
        stored, offset = self._stored, self._offset
        request = {"Key": stored.key, "IfMatch": stored.etag} | (
            {"Range": f"bytes={offset}-"} if offset else {}
        )
        try:
            reply = self._bucket.attempt("get_object", **request)
        except Refused as refusal:
            raise changed(self._name) if refusal.status in (404, 412, 416) else refusal from None
        self._body = reply["Body"]
        # Not every store honours If-Match and Range.
        if reply.get("ETag", stored.etag).strip('"') != stored.etag.strip('"'):
            raise changed(self._name)
        if offset and not reply.get("ContentRange", "").startswith(f"bytes {offset}-"):
            raise RowmillError.public(f"{self._name}: the store did not resume at byte {offset:,}. Run again")
        return self._body

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None


def _key_in(request: dict[str, Any]) -> str:
    return str(request.get("Key") or request.get("Prefix", ""))


@lru_cache(maxsize=4)
def _client(timeout: float, _settings: object) -> Any:
    """Making one takes a tenth of a second, so it is kept while the AWS variables stay the same."""
    return make_client("s3", "S3", timeout, request_checksum_calculation="when_required")
