"""The guard that stops a spreadsheet from running a cell of a CSV file as a formula."""

import polars as pl

GUARD_VERSION = 2
"""Version 1 also guarded phone numbers, and every signed number but a plain negative one."""

_FORMULA_START = r"^[\t\r]|^[\s\x00\x{feff}]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"

# A function call needs a name before a bracket, and a link to a program or a file needs `|`, `!` or `[`.
# Letters are therefore allowed only at the end of a number, where no bracket follows them.
_DIGITS = r"[\p{Zs}(\p{Sc}.,]*\d[\d\p{Zs}\p{Pd}().,/'\x{2019}]*"
_SUFFIX = "|".join(
    [
        r"[eE][+-]?\d+",  # an exponent
        r"[%\p{Sc}]",
        r"(?i:x|ext\.?|extension|#):? ?\d+|;ext=\d+",
        r"\([\p{L} ]+\)",  # a label, such as (mobile)
        r"\p{L}[\p{L} .-]*",  # a unit, a label, or the letters of 1-800-FLOWERS
    ]
)
_NUMBER = rf"{_DIGITS}(?:{_SUFFIX})? *"
_NUMBERS = rf"^ *[+\-\x{{ff0b}}\x{{ff0d}}]{_NUMBER}(?:[,;/ ] *\+{_NUMBER})*$"

_LEFT_BY_VERSION_1 = r"^ *-([0-9][0-9.,]*|\.[0-9]+)([eE][+-]?[0-9]+)? *$"


def guarded(texts: pl.Series) -> pl.Series:
    """Puts an apostrophe before each text that begins like a formula and is not a number or phone number."""
    if not (risky := texts.str.contains(_FORMULA_START)).any():
        return texts
    return ("'" + texts).zip_with((risky & ~texts.str.contains(_NUMBERS)).fill_null(False), texts)


def guarded_names(names: list[str]) -> list[str]:
    """Return a header's names, guarded. One gets more apostrophes if an earlier name is then the same."""
    safe: dict[str, None] = {}
    for name in guarded(pl.Series(names, dtype=pl.String)):
        while name in safe:
            name = f"'{name}"
        safe[name] = None
    return list(safe)


def unguarded_name(name: str) -> str:
    """Return the name that a guarded header stands for."""
    return name[1:] if guarded_names([name[1:]]) == [name] else name


def guarded_only_by_version_1(texts: pl.Series) -> pl.Series:
    """Tells for each text whether version 1 of the guard gave it an apostrophe that `guarded` does not."""
    return (texts.str.contains(_NUMBERS) & ~texts.str.contains(_LEFT_BY_VERSION_1)).fill_null(False)
