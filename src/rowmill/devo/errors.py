"""The SDK's exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager

from rowmill.model.errors import RowmillError


class DevoSenderException(RowmillError):
    @property
    def message(self) -> str:
        return str(self)


class ConfigurationException(DevoSenderException):
    pass


@contextmanager
def as_sdk_errors() -> Iterator[None]:
    try:
        yield
    except DevoSenderException:
        raise
    except RowmillError as error:
        raise DevoSenderException(str(error)) from error
