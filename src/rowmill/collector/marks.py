"""Finding logs that ask for encryption which a schema without a key file cannot give."""

import re
from typing import Any

from rowmill.collector import rake
from rowmill.shuttle.logs import forms
from rowmill.shuttle.model import BODY, WIRE_BODY, LogSchema
from rowmill.shuttle.versions import is_older

_MARKS = "_$encryptionFields"
_SOME_MARK = re.compile(rb'encryptionFields"\s*:\s*\[\s*"')


def mentions_marks(batch: bytes) -> bool:
    """A quick test, which spares the usual batch a parse."""
    return _SOME_MARK.search(batch) is not None


def has_unpublished_marks(batch: bytes, newest: LogSchema) -> bool:
    """Tells whether a batch that `mentions_marks` has a value which a revision after `newest` marks.

    A batch that cannot be read may have one.
    """
    logs = rake.logs_in(batch)
    return logs is None or any(_has_marked_value(log, newest) for log in logs if isinstance(log, dict))


def _has_marked_value(log: dict[str, Any], newest: LogSchema) -> bool:
    header = rake.header_of(log)
    meta = log if forms.is_envelope(log) else log.get(forms.META)
    marks = meta.get(_MARKS) if isinstance(meta, dict) else None
    version = str(header.get(newest.version_field))[:200]
    if not isinstance(marks, list) or not is_older(newest.log_version, version):
        return False
    body = header.get(WIRE_BODY) or header.get(BODY) or {}
    if not isinstance(body, dict):  # JSON in a string may hold any field
        return bool(marks)
    fields = [*header.items(), *body.items()]
    return any(name in marks and value not in (None, "") for name, value in fields)
