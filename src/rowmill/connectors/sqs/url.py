"""Tells an SQS queue's URL from a download's, without the AWS SDK."""

import os
import re
from urllib.parse import urlsplit

from rowmill.core.location import Location

AWS_HOST = re.compile(
    r"(?:.*\.)?sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)"
)
_OLDER_OR_EMULATED_HOST = re.compile(r"(?:[a-z0-9-]+\.)?queue\.amazonaws\.com|sqs\..*")
_BUCKET_HOST = re.compile(r"\.s3[.-]")
_ACCOUNT_AND_NAME = re.compile(r"/[0-9]{12}/[\w-]{1,80}(\.fifo)?/?")


def is_queue_url(location: Location) -> bool:
    """The path alone is not enough: a download's may well be /202401311200/orders."""
    if location.scheme not in ("http", "https") or not _ACCOUNT_AND_NAME.fullmatch(location.url.path):
        return False
    host = location.url.hostname or ""
    if AWS_HOST.fullmatch(host) or _OLDER_OR_EMULATED_HOST.fullmatch(host):
        return not _BUCKET_HOST.search(host)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_SQS") or os.environ.get("AWS_ENDPOINT_URL", "")
    return urlsplit(endpoint).netloc == location.host
