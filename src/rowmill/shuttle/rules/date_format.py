"""Java's SimpleDateFormat, read strictly: real dates, with each number as wide as the pattern writes it."""

import re
from collections.abc import Callable, Iterable
from datetime import date

from rowmill.shuttle.rules import RuleError

_TOKEN = re.compile(r"([A-Za-z])\1*|''|'((?:[^']|'')+)'|[^A-Za-z']")
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMES = {"M": _MONTHS.split(), "E": _DAYS.split(), "a": ["am", "pm"], "G": ["ad"]}
_NUMBERED = {
    word: n for names in _NAMES.values() for n, name in enumerate(names, 1) for word in (name, name[:3])
}
_LIMITS = {
    "M": (1, 12),
    "d": (1, 31),
    "D": (1, 366),
    "w": (1, 53),
    "W": (1, 6),
    "F": (1, 5),
    "u": (1, 7),
    "H": (0, 23),
    "k": (1, 24),
    "K": (0, 11),
    "h": (1, 12),
    "m": (0, 59),
    "s": (0, 59),
    "S": (0, 999),
    "E": (1, 7),
    "a": (1, 2),
    "G": (1, 1),
}
_HOURS, _MINUTES = "[+-](?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_ISO_ZONES = [f"Z|{_HOURS}", f"Z|{_HOURS}{_MINUTES}", f"Z|{_HOURS}:{_MINUTES}"]
_ZONE = f"{_HOURS}{_MINUTES}|GMT{_HOURS}:{_MINUTES}|UTC|[A-Z]{{2,4}}T|MSK|WIB|[A-Z][A-Za-z ]+ Time"
_BY_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
# Every real date is in one of these: its months, its days, and whether it needs a leap year.
_CALENDAR = [
    (range(1, 13), range(1, 29), False),
    ((1, *range(3, 13)), (29, 30), False),
    ((1, 3, 5, 7, 8, 10, 12), (31,), False),
    ((2,), (29,), True),
]

Parts = dict[str, int]
"""The number that each letter of a pattern stands for."""


class DateFormat:
    def __init__(self, pattern: str, at: int = 0) -> None:
        """`at` is where the pattern begins in its rule."""
        self._tokens = _tokens(pattern, at)
        self._letters = [letter for letter, _ in self._tokens if letter]
        if not self._letters:
            raise RuleError("expected a date pattern, such as yyyyMMdd", at)
        self._real = re.compile("|".join("".join(self._pieces(*dates)) for dates in _CALENDAR), re.ASCII)
        pieces = zip(self._tokens, self._pieces(range(1, 13), range(1, 32), False), strict=True)
        self._groups = re.compile("".join(f"({p})" if letter else p for (letter, _), p in pieces), re.ASCII)

    @property
    def test(self) -> Callable[[str], object]:
        """One regex, unless the pattern says something twice, as a weekday beside a date does."""
        letters = set(self._letters)
        plain = len(letters) == len(self._letters) and not letters & set("EuDwWFYkKha")
        return self._real.fullmatch if plain else self.moment

    @property
    def holds_hour(self) -> bool:
        letters = set(self._letters)
        has_day = letters >= set("yMd") or letters >= set("yD")
        return has_day and bool(letters & set("Hk") or ("a" in letters and letters & set("hK")))

    @property
    def begins_with_hour(self) -> bool:
        return self._tokens[:4] == [("y", "yyyy"), ("M", "MM"), ("d", "dd"), ("H", "HH")]

    def moment(self, text: str) -> tuple[date | None, int] | None:
        """None unless the text is a real time. Else its day, if the pattern tells, and its earliest hour."""
        found = self._real.fullmatch(text) and self._groups.fullmatch(text)
        if not found:
            return None
        parts: Parts = {}
        for letter, word in zip(self._letters, found.groups(), strict=True):
            if letter not in "zZX":
                number = _number(letter, word)
                if parts.setdefault("u" if letter == "E" else letter, number) != number:
                    return None
        hours = [parts["H"]] if "H" in parts else range(24)
        hour = next((hour for hour in hours if _agree(parts, _hour_parts(hour))), None)
        if hour is None:
            return None
        if (days := _possible_days(parts)) is None:
            return None, hour
        return next(((day, hour) for day in days if _agree(parts, _day_parts(day))), None)

    def _pieces(self, months: Iterable[int], days: Iterable[int], leap: bool) -> list[str]:
        narrowed = {"M": months, "d": days}
        return [_piece(letter, text, narrowed.get(letter), leap) for letter, text in self._tokens]


def _tokens(pattern: str, start: int) -> list[tuple[str, str]]:
    """Each run of a letter, with the letter; each literal text, with none."""
    if len(pattern) > 200:
        raise RuleError("a date pattern has at most 200 characters", start)
    tokens, at = [], 0
    while at < len(pattern):
        if not (found := _TOKEN.match(pattern, at)):
            raise RuleError("this quote is not closed", start + at)
        letter = found[1] or ""
        if letter not in (*_LIMITS, *"yYLzZX", "") or found[0].startswith("XXXX"):
            raise RuleError(f"{found[0]} is no part of a date; put plain letters in 'quotes'", start + at)
        tokens.append((letter, (found[2] or found[0]).replace("''", "'")))
        at = found.end()
    letters = {letter for letter, _ in tokens}
    # Format 3 writes YYYYMMDD. To Java, Y is the year of a week and D the day of a year.
    meant = {"L": "M"} | ({} if "w" in letters else {"Y": "y"})
    if letters & {"M", "L"} and "d" not in letters and ("D", "DDD") not in tokens:
        meant["D"] = "d"
    return [(meant[old], meant[old] * len(text)) if old in meant else (old, text) for old, text in tokens]


def _piece(letter: str, text: str, numbers: Iterable[int] | None, leap: bool) -> str:
    width = len(text)
    if not letter:
        return re.escape(text)
    if letter in "zZX":
        return f"(?:{_ISO_ZONES[width - 1] if letter == 'X' else _ZONE})"
    if letter in "yY":
        leap = leap and letter == "y"
        if width == 2:
            return f"(?:00|{_BY_FOUR})" if leap else "[0-9][0-9]"
        year = f"(?:[0-9][0-9]{_BY_FOUR}|{_BY_FOUR}00)" if leap else "(?!0000)" + "[0-9]" * 4
        return "0" * (width - 4) + year
    low, high = _LIMITS[letter]
    numbers = numbers or range(low, high + 1)
    if letter in "EaG" or (letter == "M" and width > 2):
        names = [_NAMES[letter][number - 1] for number in numbers]
        return f"(?i:{'|'.join(dict.fromkeys([*names, *(name[:3] for name in names)]))})"
    widths = {width, max(width, len(str(high)))}
    return _any_of(frozenset(str(number).zfill(each) for number in numbers for each in widths))


def _any_of(numerals: frozenset[str]) -> str:
    """A regex for just these, such as `(?:0[123456789]|1[012])`."""
    firsts: dict[frozenset[str], str] = {}
    for digit in sorted({numeral[0] for numeral in numerals if numeral}):
        rests = frozenset(numeral[1:] for numeral in numerals if numeral.startswith(digit))
        firsts[rests] = firsts.get(rests, "") + digit
    branches = [f"[{digits}]{_any_of(rests)}" for rests, digits in firsts.items()] + [""] * ("" in numerals)
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _number(letter: str, word: str) -> int:
    if not word.isdigit():
        return _NUMBERED[word.lower()]
    if letter in "yY" and len(word) == 2:
        return int(word) + (2000 if word < "69" else 1900)  # As POSIX has it; Java's window moves daily.
    return int(word)


def _agree(given: Parts, actual: Parts) -> bool:
    return all(given.get(letter, number) == number for letter, number in actual.items())


def _possible_days(parts: Parts) -> list[date] | None:
    """None if the parts name neither a day nor a week."""
    if parts.keys() >= set("yMd"):
        try:
            return [date(parts["y"], parts["M"], parts["d"])]
        except ValueError:  # A pattern such as yMd can be split in several ways.
            return []
    if parts.keys() >= set("yD"):
        first, count = date(parts["y"], 1, 1).toordinal() + parts["D"] - 1, 1
    elif parts.keys() >= set("Yw"):
        first, count = _sunday(date(parts["Y"], 1, 1)) + 7 * (parts["w"] - 1), 7
    else:
        return None
    return [date.fromordinal(day) for day in range(first, first + count) if 0 < day <= date.max.toordinal()]


def _sunday(day: date) -> int:
    """Weeks are those of Java's US and Korean locales: from Sunday, and the first holds 1 January."""
    return day.toordinal() - day.isoweekday() % 7


def _day_parts(day: date) -> Parts:
    new_year = day.replace(month=1, day=1)
    in_next_year = _sunday(day) + 6 > day.replace(month=12, day=31).toordinal()
    return {
        "y": day.year,
        "M": day.month,
        "d": day.day,
        "u": day.isoweekday(),
        "D": (day - new_year).days + 1,
        "F": (day.day + 6) // 7,
        "W": (_sunday(day) - _sunday(day.replace(day=1))) // 7 + 1,
        "w": 1 if in_next_year else (_sunday(day) - _sunday(new_year)) // 7 + 1,
        "Y": day.year + in_next_year,
    }


def _hour_parts(hour: int) -> Parts:
    return {"k": hour or 24, "K": hour % 12, "h": hour % 12 or 12, "a": hour // 12 + 1}
