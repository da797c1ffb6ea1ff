"""What an SQS queue's URL says, without the AWS SDK: that it is no download, its region and its endpoint."""

import os
import re
from urllib.parse import urlsplit

from rowmill.support.location import Location

_AWS_HOST = re.compile(
    r"(?:.*\.)?sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)"
)
_LEGACY_HOST = re.compile(r"(?:([a-z0-9-]+)\.)?queue\.amazonaws\.com(?:\.cn)?")
_STANDARD_HOST = re.compile(r"sqs\.[a-z0-9-]+\.amazonaws\.com(?:\.cn)?")
_REGION_IN_HOST = re.compile(r"(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.")
_BUCKET_HOST = re.compile(r"\.s3[.-]")
_ACCOUNT_AND_NAME = re.compile(r"/[0-9]{12}/[\w-]{1,80}(\.fifo)?/?")


def is_queue_url(location: Location) -> bool:
    """Whether a URL is an SQS queue's. Its path is not enough: a download's may be /202401311200/orders."""
    if location.scheme not in ("http", "https") or not _ACCOUNT_AND_NAME.fullmatch(location.url.path):
        return False
    host = location.url.hostname or ""
    if _is_amazons(host) or host.startswith("sqs."):
        return not _BUCKET_HOST.search(host)
    return urlsplit(_configured_endpoint()).netloc == location.host


def region_of(location: Location) -> str | None:
    """Return the region that a queue URL's host names. Requests must be signed for it."""
    host = location.url.hostname or ""
    if legacy := _LEGACY_HOST.fullmatch(host):
        return legacy[1] or "us-east-1"
    named = _AWS_HOST.fullmatch(host) or _REGION_IN_HOST.search(host)
    return named[1] if named else None


def endpoint_of(location: Location) -> str | None:
    """Return where calls for a queue URL go. With None, the SDK takes the region's or the user's endpoint."""
    host = location.url.hostname or ""
    if location.scheme == "sqs" or host == "lookup":
        return None
    if _STANDARD_HOST.fullmatch(host) or _LEGACY_HOST.fullmatch(host):
        return None
    if _is_amazons(host) and _configured_endpoint():
        return None
    # Records for a FIPS or VPC endpoint, an emulator or another vendor must not go to the public endpoint.
    return f"{location.scheme}://{location.host}"


def is_on_aws(endpoint: str) -> bool:
    return _is_amazons(urlsplit(endpoint).hostname or "")


def _is_amazons(host: str) -> bool:
    return bool(_AWS_HOST.fullmatch(host) or _LEGACY_HOST.fullmatch(host))


def _configured_endpoint() -> str:
    return os.environ.get("AWS_ENDPOINT_URL_SQS") or os.environ.get("AWS_ENDPOINT_URL", "")
