"""The names, addresses, emails and phones that columns of text hold."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from operator import or_

import polars as pl

from rowmill.matching import addresses, names
from rowmill.matching.values import each_parsed, each_value, nulls

Texts = Mapping[str, pl.Series]
Layer = dict[str, pl.Series]
"""At most one item for each row, unless it says in `row` whose each is."""

_EMAIL = r"[^\s<>,;:\"()\[\]|/]+@[^\s<>,;:\"'()\[\]|/]+"
_NO_EMAIL = r"^(no-?_?e?mail|none|null|unknown|n\.?a|no|x+|noreply|no-reply|test|declined|refused)@"
_PHONE = r"\+?\(?\d[\d\s().\-/]{5,}\d"
_PHONE_MARKS = {"(0)": "", " / ": ";", "\n": ";"} | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
_TWO_PHONES = r"((?:\d[ ().\-]{0,2}){9}\d)[ /]+(\+?\(?(?:\d[ ().\-]{0,2}){9}\d)"
_ANOTHER_ADDRESS = r"^\s*\d+[A-Za-z]?\s+\w*[A-Za-z]{2}\w*\s+\w"


def known(layer: Layer, *fields: str) -> Layer:
    """With a first field that is null where all of these are."""
    has_any = reduce(or_, (layer[field].is_not_null() for field in fields))
    return {"known": has_any.set(~has_any, None), **layer}


def _first_of(choices: list[pl.Series], size: int) -> pl.Series:
    choices = [each for each in choices if each.null_count() < size]
    if len(choices) > 1:
        return pl.select(pl.coalesce(choices)).to_series()
    return choices[0] if choices else nulls(size)


def name_in(texts: Texts, size: int) -> Layer:
    parsers = {"first_name": names.first_name, "last_name": names.last_name, "full_name": names.full_name}
    parsed = [each_parsed(texts[part], parse, 4) for part, parse in parsers.items() if part in texts]
    choices = [[found[field] for found in parsed] for field in range(4)]
    for field, part, clean in ((1, "middle_name", names.middle_name), (3, "suffix", names.suffix_of)):
        if part in texts:
            choices[field].insert(0, each_value(texts[part], clean))
    fields = ("first", "middle", "last", "suffix")
    return {field: _first_of(each, size) for field, each in zip(fields, choices, strict=True)}


def each_listed(texts: Texts) -> list[Texts]:
    """Google Contacts puts ` ::: ` between addresses that have one label."""
    if not any(each.str.contains(":::", literal=True).any() for each in texts.values()):
        return [texts]
    lists = {part: each.str.split(":::").list for part, each in texts.items()}
    return [
        {part: each.get(position, null_on_oob=True) for part, each in lists.items()} for position in range(3)
    ]


def addresses_in(texts: Texts, is_work: bool) -> Iterator[Layer]:
    size, fields = len(next(iter(texts.values()))), addresses.PARTS
    choices: dict[str, list[pl.Series]] = {field: [] for field in fields}
    for part, field, clean in (
        ("street_number", "number", addresses.house_number),
        ("unit", "unit", addresses.unit),
        ("city", "city", addresses.city),
        ("state", "state", addresses.state),
        ("postal_code", "postcode", addresses.postcode),
    ):
        choices[field] += [each_value(texts[part], clean)] if part in texts else []
    lines = [part for part in ("street", "address") if part in texts]
    for part in lines:
        whole = part == "address" and ("city" not in texts or len(lines) > 1)
        parsed = _parsed(texts[part], "street_number" in texts and not whole, whole)
        for field, found in zip(fields, parsed, strict=True):
            choices[field].append(found)
    others = []
    for line in (texts[part] for part in sorted(texts) if part.startswith("line ")):
        # A second line that is an address, below a first that is one, is another address.
        numbered = _first_of(choices["number"], size).is_not_null() & ("street_number" not in texts)
        is_address = line.str.contains(_ANOTHER_ADDRESS).fill_null(False)
        if is_address.any():
            apart = _parsed(line.set(~is_address, None), False, True)
            others.append(dict(zip(fields, [each.set(~numbered, None) for each in apart], strict=True)))
            for field, found in zip(fields, apart, strict=True):
                choices[field].insert(0, found.set(numbered, None))
        unit, building = each_parsed(line.set(is_address, None), _second_line, 2)
        choices["unit"].append(unit)
        choices["building"].append(building)
    work = {"work": pl.repeat(is_work, size, eager=True)}
    for layer in [{field: _first_of(each, size) for field, each in choices.items()}, *others]:
        yield known(layer | work, "street", "postcode", "city", "state", "building")


def _parsed(lines: pl.Series, has_number: bool, whole: bool) -> list[pl.Series]:
    parse = partial(addresses.parsed, has_number=has_number, whole=whole)
    if has_number:
        return each_parsed(lines, parse, len(addresses.PARTS))
    # With one number in place of each house's own, a street is parsed once.
    head, tail = lines.str.splitn(" ", 2).struct.unnest()
    own = head.cast(pl.UInt32, strict=False)
    is_numbered = ((own > 0) & ~tail.str.contains("^[-/]")).fill_null(False)  # in 4 / 12, it is a unit
    number, *rest = each_parsed(("1 " + tail).zip_with(is_numbered, lines), parse, len(addresses.PARTS))
    return [own.cast(pl.String).zip_with(is_numbered & (number == "1").fill_null(False), number), *rest]


def _second_line(text: str) -> tuple[str | None, str | None]:
    _, street, unit, *_ = addresses.parsed(text, has_number=True)
    is_unit = street and re.fullmatch(r"[a-z]? ?\d* ?[a-z]?", street)
    return (addresses.unit(text), None) if is_unit else (unit, street)


def _exploded(texts: pl.Series, pattern: str) -> pl.DataFrame:
    found = pl.DataFrame({"value": texts.str.extract_all(pattern)}).with_row_index("row")
    return found.filter(pl.col("value").list.len() > 0).explode("value")


def emails_in(texts: pl.Series) -> Layer:
    """Without a +tag, or the dots that Gmail ignores."""
    found = _exploded(texts.str.to_lowercase(), _EMAIL)
    value = found["value"].str.strip_chars(".'")
    if value.str.contains("+", literal=True).any():
        value = value.str.replace(r"\+[^@]*@", "@")
    if value.str.ends_with("@googlemail.com").any():
        value = value.str.replace("@googlemail.com", "@gmail.com", literal=True)
    gmail = value.str.ends_with("@gmail.com").arg_true()
    dotless = value.gather(gmail).str.strip_suffix(".com").str.replace_all(".", "", literal=True) + ".com"
    value = value.scatter(gmail, dotless)
    return {
        "value": value.set(value.str.contains(_NO_EMAIL) | (value.str.len_bytes() > 254), None),
        "row": found["row"],
    }


def phones_in(texts: pl.Series) -> Layer:
    """The last ten digits, without the zeros of a trunk or exit code. A number need not be valid."""
    texts = texts.str.strip_suffix(".0").str.replace_many(_PHONE_MARKS)
    if (texts.str.len_bytes() > 20).any():
        texts = texts.str.replace_all(_TWO_PHONES, "$1;$2")
    found = _exploded(texts, _PHONE)
    digits = found["value"].str.replace_many(list("+ ().-/\t\u00a0"), [""]).str.strip_chars_start("0")
    number = digits.str.tail(10).cast(pl.Int64, strict=False)
    ending = number % 10**7
    is_blank = (
        (digits.str.len_bytes() < 7) | (ending % 1_111_111 == 0) | number.is_in([1234567890, 123456789])
    )
    value = (number % 10**9).cast(pl.String).set(is_blank.fill_null(True), None)
    length = digits.str.len_bytes().clip(upper_bound=10).cast(pl.UInt8)
    return {"value": value, "number": number, "length": length, "row": found["row"]}
