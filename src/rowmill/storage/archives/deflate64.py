"""Deflate64, a zip's compression method that zlib lacks."""

import io
from collections.abc import Iterator

from inflate64 import Inflater

from rowmill.storage.compression import DamagedData

_READ_SIZE = 2048
"""The inflater has no limit on its output, which can be 30,000 times its input."""


def inflated(file: io.BufferedReader) -> Iterator[bytes]:
    inflater = Inflater()
    try:
        while not inflater.eof and (data := file.read(_READ_SIZE)):
            yield inflater.inflate(data)
    except ValueError as error:
        raise DamagedData from error
