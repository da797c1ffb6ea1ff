"""Telling a file in another encoding, which gets one message, from UTF-8 with a few damaged records."""

from collections.abc import Iterable

from msgspec import structs

from rowmill.formats.base import ReadOptions
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Reject

NOT_UTF8 = "not UTF-8: --encoding can name another, such as cp1252"
DAMAGED = "not UTF-8, unlike the rest of its input"

MANY = 10
"""So many records that are not UTF-8 are no accident, however many others are ASCII."""


def judge_encoding(data: bytes, rejects: Iterable[Reject], options: ReadOptions) -> None:
    """Raise if some lines of one file are in another encoding. `rejects` are the records set aside from them.

    If the lines are known to be UTF-8, their rejects lose the advice to name an encoding.
    """
    if not (invalid := [reject for reject in rejects if reject.fault.reason == NOT_UTF8]):
        return
    rejected = b"\n".join(reject.raw for reject in invalid)
    # Short words in another encoding may be valid UTF-8 by chance, but far fewer than are invalid.
    valid_elsewhere = _characters_past_ascii(data) - _characters_past_ascii(rejected)
    if options.encoding or MANY * valid_elsewhere >= len(invalid):
        for reject in invalid:
            reject.fault = structs.replace(reject.fault, reason=DAMAGED)
    elif len(invalid) >= MANY or (len(invalid) > 1 and 100 * len(invalid) >= data.count(b"\n")):
        raise RowmillError.public(
            f"{invalid[0].source} is not UTF-8: pass its encoding, such as --encoding cp1252. "
            "If it is UTF-8 with damaged records, --encoding utf-8 rejects just those"
        )


def _characters_past_ascii(data: bytes) -> int:
    """Return how many valid UTF-8 characters there are that ASCII lacks."""
    text = data.decode(errors="ignore")
    return len(text) - len(text.encode("ascii", errors="ignore"))
