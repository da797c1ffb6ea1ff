"""A boto3 client whose retries are left to rowmill, and the errors that all AWS services share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from rowmill.model.errors import RowmillError
from rowmill.support.location import scrub
from rowmill.support.retry import Transient


def make_client(service: str, name: str, timeout: float, endpoint: str | None = None, **config: Any) -> Any:
    """Return a client of an AWS service. `name` is for messages; `config` goes to botocore's `Config`."""
    usual = {"connect_timeout": timeout, "read_timeout": timeout, "retries": {"total_max_attempts": 1}}
    try:
        return boto3.Session().client(service, endpoint_url=endpoint, config=Config(**usual | config))
    except exceptions.NoRegionError:
        raise RowmillError.public(f"{name}: no AWS region is set. Set AWS_DEFAULT_REGION") from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise RowmillError.public(f"{name}: {scrub(str(error))}") from error


@contextmanager
def sdk_errors(name: str) -> Iterator[None]:
    """Translate the SDK's own errors. The service's answer, a `ClientError`, is left to the caller."""
    try:
        yield
    except exceptions.NoCredentialsError:
        raise RowmillError.public(
            f"{name}: no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise Transient(scrub(str(error)).replace('"', "")) from error
    except exceptions.BotoCoreError as error:
        raise RowmillError.public(f"{name}: {scrub(str(error))}") from error
