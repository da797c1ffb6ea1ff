"""What the text of a cell suggests about it: a value of some shape, or the name of a column."""

import re
from typing import Literal

Kind = Literal["number", "date", "time", "email", "url", "uuid", "boolean", "text"]

_DECIMAL = r"[-+]?(?:\d+[.,]\d*|[.,]\d+|\d+(?=[eE]))(?:[eEdD][-+]?\d+)?"
_KINDS: dict[Kind, re.Pattern[str]] = {
    "date": re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?"),
    "number": re.compile(rf"{_DECIMAL}|[-+(]?[$€£]? ?\d[\d.,' ]*%?\)?"),
    "time": re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?"),
    "email": re.compile(r"[^\s@]+@\S+\.\w+"),
    "url": re.compile(r"https?://\S+"),
    "uuid": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE),
    "boolean": re.compile(r"true|false", re.IGNORECASE),
}
_YEAR = re.compile(r"(19|20)\d\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MAX_VALUE_LENGTH = 300
_MAX_WORD_LENGTH = 11

_WORDS_BY_KIND: dict[Kind | None, str] = {
    "number": "age amount balance cost count height lat latitude lon longitude price qty quantity salary "
    "score total weight year",
    "date": "birthday date dob",
    "email": "email",
    "url": "url",
    "text": "address city color colour comment company country department description firstname gender "
    "label lastname message name note remark street surname text title username",
    None: "category code customer day group id item key month number order phone product region role sku "
    "state status time timestamp transaction type unit user value zip",
}
_COLUMN_WORDS = {word: kind for kind, words in _WORDS_BY_KIND.items() for word in words.split()}
"""Words that often end a column's name, each with the kind of its values where the word tells."""
_COMPOUND_ENDS = {"address", "code", "count", "date", "id", "key", "name", "number", "status", "type"}
_COMPOUNDS = {"datetime", "totalamount", "totalprice", "unitcost", "unitprice"}


def kind_of(cell: str) -> Kind:
    if len(cell) > _MAX_VALUE_LENGTH:
        return "text"
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), "text")


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date, an email address or the like, which names seldom are."""
    return kind_of(cell) != "text"


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or a word that stands for no value."""
    return cell.lower().lstrip("+-") in ("", "na", "n/a", "nan", "inf", "null")


def is_year(cell: str) -> bool:
    return _YEAR.fullmatch(cell) is not None


def shape_of(cell: str) -> str:
    """Return what the cells of one column tend to share: `-1.5e3` and `2.25` have one shape, `7` another."""
    if (kind := kind_of(cell)) in ("email", "url", "uuid", "boolean"):
        return kind
    if re.fullmatch(_DECIMAL, cell[:_MAX_VALUE_LENGTH]):
        return "0.0"
    return re.sub(r"\d+", "0", cell.lstrip("+-"))


def is_common_name(cell: str) -> bool:
    """Whether a cell ends in a word that names many columns, as `Order ID` and `unitPrice` do."""
    return _last_word(cell) in _COLUMN_WORDS


def is_identifier_name(name: str) -> bool:
    """Whether a column's name says that its values identify the records."""
    return _last_word(name) in ("id", "key", "code", "number", "sku")


def promised_kind(name: str) -> Kind | None:
    """Return the kind of values that a column's name leads one to expect, if any."""
    return _COLUMN_WORDS.get(_last_word(name))


def looks_joined(name: str) -> bool:
    """Whether a name could be two without their separator: two common ones, or one very long word."""
    whole = name.lower()
    if whole in _COLUMN_WORDS or whole in _COMPOUNDS:
        return False
    for first in filter(whole.startswith, _COLUMN_WORDS):
        second = whole.removeprefix(first)
        is_compound = first != "id" and second in _COMPOUND_ENDS
        if second in _COLUMN_WORDS and not is_compound:
            return True
    return any(len(word) > _MAX_WORD_LENGTH and not is_common_name(word) for word in _WORD.findall(name))


def _last_word(cell: str) -> str:
    """Return a cell's last word, in the singular. Text of more than three words is no name, and has none."""
    words = _WORD.findall(cell[:_MAX_VALUE_LENGTH])
    word: str = words[-1].lower() if 0 < len(words) <= 3 else ""
    return word if word in _COLUMN_WORDS else word.removesuffix("s")
