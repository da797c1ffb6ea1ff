"""The names of the files that rowmill writes, which its sources must know too."""

import os
import re

from rowmill.model.errors import UsageError
from rowmill.storage.compression import plain_name
from rowmill.support.location import Location

MANIFEST = "_manifest"
"""The name of the list of parts, in a folder that a cluster wrote."""
SUCCESS = "_SUCCESS"
"""The name of an empty file that is there only while its folder is whole, as Hadoop has it."""
ATTEMPTS = "/_temporary/"
"""Where Hadoop and Spark keep the output of tasks that have not been committed."""
REJECT_FILE = re.compile(r".*\.rejects(\.\d+)?\.jsonl", re.DOTALL)
UNDELIVERED_FILE = re.compile(r".*\.undelivered(\.\d+)?(\.\w+)?", re.DOTALL)
OWN_FILE = re.compile(rf"part-[0-9]+(-[0-9a-f]+)*\.[a-z0-9.]+|{MANIFEST}")
"""What a folder may hold, if a run is to replace it."""


def local_path(location: Location) -> str:
    if not location.path:
        raise UsageError("a file URL needs three slashes and a whole path, as in file:///data/in.jsonl")
    return location.path


def with_part(path: str, part: str | None) -> str:
    return path if part is None else part.join(around_part(path))


def around_part(path: str) -> tuple[str, str]:
    """What stands before and after the part in the names of a series: `out-` and `.csv` for `out.csv`."""
    stem = os.path.splitext(plain_name(path))[0]
    return f"{stem}-", path[len(stem) :]
