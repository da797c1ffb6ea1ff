"""Values as they are compared: lower-case ASCII words, or None for a blank or a placeholder."""

import re
from datetime import date, timedelta
from functools import cache
from urllib.parse import unquote

from anyascii import anyascii

_TO_WORDS = bytes(code if bytes([code]).isalnum() else 32 for code in range(256)).lower()
_PLACEHOLDERS = """unknown unk none null nil nan na n_a n_k tbd tba missing blank empty undefined unspecified
    redacted anonymous withheld refused declined other xx xxx xxxx not_available not_applicable not_provided
    not_known not_given not_specified not_set no_name noname no_address no_data fnu lnu nmn test no_first_name
    no_last_name resident current_resident occupant same_as_above"""
PLACEHOLDERS = frozenset(word.replace("_", " ") for word in _PLACEHOLDERS.split()) | {""}

_FORMS = "inc|incorporated|llc|llp|lp|ltd|limited|corp|corporation|co|company|plc|gmbh|ag|sa|bv|pty"
_LEGAL_FORMS = re.compile(f"^the |( (and )?({_FORMS}))+$")
_NO_EMPLOYER = {"self", "self employed", "retired", "unemployed", "not employed", "student", "homemaker"}
_SALUTATIONS = {"mr", "mrs", "ms", "miss", "mx", "dr", "herr", "frau", "m", "mme"}
_TITLE_WORDS = {"sr": "senior", "jr": "junior", "mgr": "manager", "dir": "director", "vp": "vice president"}
_TITLE_WORDS |= {"ceo": "chief executive officer", "cfo": "chief financial officer", "of": "", "and": ""}
_TITLE_WORDS |= {"cto": "chief technology officer", "coo": "chief operating officer", "univ": "university"}
_GENDERS = dict.fromkeys(["m", "male", "man", "mannlich", "masculino", "homme"], "m")
_GENDERS |= dict.fromkeys(["f", "w", "female", "woman", "weiblich", "femenino", "femme"], "f")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = re.compile(r"[T ]+\d\d?:\d\d.*?(?= [12]\d{3}$|$)")
_PROFILE_HOSTS = {f"{site}.com" for site in ("facebook", "linkedin", "twitter", "x", "instagram", "github")}
_DATE_PARTS = re.compile(r"\d+|[a-z]{3,}")


@cache
def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words(text: str) -> str:
    plain = text if text.isascii() else anyascii(text)
    return " ".join(plain.encode().translate(_TO_WORDS, b"'`").decode().split())


def plain(text: str) -> str | None:
    found = words(text.removesuffix(".0"))
    return None if found in PLACEHOLDERS else found


def company(text: str) -> str | None:
    found = plain(text.replace("&", " and ").replace(".", ""))
    return None if not found or found in _NO_EMPLOYER else _LEGAL_FORMS.sub("", found) or found


def title(text: str) -> str | None:
    """Or a school."""
    found = plain(text.replace(".", ""))
    if not found or found in _SALUTATIONS:
        return None
    return " ".join(
        filter(None, (_TITLE_WORDS.get(word, word) for word in found.removeprefix("the ").split()))
    )


def domain(text: str) -> str | None:
    found = re.search(r"(?:.*@|.*//)?(?:www\.)?([\w-]+(?:\.[\w-]+)+)", text[:300].strip().lower())
    return found[1] if found and found[1] not in _PROFILE_HOSTS else None


def linkedin(text: str) -> str | None:
    path = unquote(text.strip().lower()).partition("?")[0].partition("#")[0].strip("/")
    if profile := re.search(r"(?:^|linkedin\.com/(?:\w+/)?)(?:in/([^/]+)|pub/(.+))", path):
        return profile[1] or profile[2]
    return None if "/" in path or "." in path or not plain(path) else path


def gender(text: str) -> str | None:
    return _GENDERS.get(words(text))


def id_number(text: str) -> str | None:
    """Without marks, a mask such as XXX-XX-, or the zeros that a spreadsheet drops."""
    found = (plain(text) or "").replace(" ", "").lstrip("x")
    if len(found) < 4 or len(set(found)) == 1 or found in ("123456789", "1234567890") or found.isalpha():
        return None
    return found if len(found) == 4 else found.lstrip("0")


def birth_date(text: str) -> tuple[int, bool] | None:
    """As YYYYMMDD, with zeros for what is not given; and whether day and month may be the other way round.

    A date that no calendar has is kept, since it may be one slip away from the right one.
    """
    parts = _DATE_PARTS.findall(_CLOCK.sub("", anyascii(text[:60]).removesuffix(".0")).lower())
    months = [_MONTHS.index(part[:3]) + 1 for part in parts if part[:3] in _MONTHS]
    digits = [part for part in parts if part.isdigit()]
    match [len(part) for part in digits]:
        case [8] if "1880" < digits[0] < "2100" and (
            digits[0][4:6] <= "12" or digits[0][4:6] not in ("19", "20")
        ):
            digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
        case [7 | 8]:
            digits = [digits[0][:-6], digits[0][-6:-4], digits[0][-4:]]
        case [5] if not months:  # a spreadsheet's day number
            digits = str(date(1899, 12, 30) + timedelta(int(digits[0]))).split("-")
    numbers, either = list(map(int, digits)), False
    if len(numbers) == 1 and len(digits[0]) == 4:
        year, month, day = numbers[0], 0, 0
    elif len(numbers) == 2 and months:
        year, day = numbers if numbers[0] > 31 else numbers[::-1]
        month = months[0]
    elif len(numbers) == 3 and numbers[0] > 31:
        year, month, day = numbers
    elif len(numbers) == 3 and len(digits[0]) < 4:  # 0001-01-01 stands for no date
        month, day, year = numbers
        month, day, either = (day, month, False) if month > 12 else (month, day, day <= 12)
    else:
        return None
    year += 0 if year > 99 or not (month or day) else 2000 if year < 30 else 1900
    if not 1880 < year < 2100 or max(month, day) > 99 or (year, month, day) == (1900, 1, 1) or year == 1899:
        return None
    return year * 10000 + month * 100 + day, either
