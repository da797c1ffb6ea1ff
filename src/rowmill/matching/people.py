"""Records as what is known of each person. A person may have several names, emails, phones or addresses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from operator import or_

import numpy as np
import polars as pl

from rowmill.matching import addresses, cleaning, names
from rowmill.matching.aspects import PLAIN
from rowmill.matching.mapping import Columns
from rowmill.matching.values import (
    Array,
    Arrays,
    Values,
    distinct,
    each_parsed,
    each_value,
    hashed,
    mixed,
    nulls,
    repeats,
)

Texts = Mapping[str, pl.Series]
Layer = dict[str, pl.Series]
"""At most one item for each row, unless it says in `row` whose each is."""

MOST_ITEMS = 12
"""Of one kind, for one person."""
KINDS = ["id_number", "email", "linkedin", "phone", "name", "birth", "gender", "address"]
KINDS += ["company", "domain", "title", "school"]

_EMAIL = r"[^\s<>,;:\"()\[\]|/]+@[^\s<>,;:\"'()\[\]|/]+"
_NO_EMAIL = r"^(no-?_?e?mail|none|null|unknown|n\.?a|no|x+|noreply|no-reply|test|declined|refused)@"
_ROLES = """info sales support admin office contact contactus hello hi team mail enquiries inquiries billing
    accounts hr help service reception marketing orders jobs careers press webmaster postmaster family"""
_PHONE = r"\+?\(?\d[\d\s().\-/]{5,}\d"
_PHONE_MARKS = {"(0)": "", " / ": ";", "\n": ";"} | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
_TWO_PHONES = r"((?:\d[ ().\-]{0,2}){9}\d)[ /]+(\+?\(?(?:\d[ ().\-]{0,2}){9}\d)"
_ANOTHER_ADDRESS = r"^\s*\d+[A-Za-z]?\s+\w*[A-Za-z]{2}\w*\s+\w"


class Items:
    """One kind of value. A row's items lie together, from `starts[row]`."""

    def __init__(self, starts: Array, values: dict[str, Values], numbers: Arrays) -> None:
        self.starts, self.values, self.numbers = starts, values, numbers

    @classmethod
    def of(cls, layers: list[Layer], size: int) -> Items | None:
        """Texts become values, and the rest numbers. An item is left out if its first field is null."""
        rows = pl.int_range(size, dtype=pl.UInt32, eager=True)
        frames = [pl.DataFrame(layer if "row" in layer else layer | {"row": rows}) for layer in layers]
        if not frames:
            return None
        frame = pl.concat(frames)
        filled = [each.name for each in frame.get_columns() if each.null_count() < len(each)]
        is_known = frame.to_series().is_not_null()
        frame = frame.select(name for name in filled if name != "known").filter(is_known)
        if frame.is_empty():
            return None
        if len(frames) > 1 or ("row" in layers[0] and frame["row"].n_unique() < frame.height):
            frame = frame.sort("row", maintain_order=True).unique(maintain_order=True, keep="first")
            frame = frame.filter(pl.int_range(pl.len()).over("row") < MOST_ITEMS)
        starts = np.zeros(size + 1, np.uint32)
        np.cumsum(np.bincount(frame["row"].to_numpy(), minlength=size), out=starts[1:])
        fields = [each for each in frame.drop("row").get_columns() if each.null_count() < len(each)]
        values = {each.name: Values.of(each) for each in fields if each.dtype == pl.String}
        return cls(starts, values, {each.name: each.to_numpy() for each in fields if each.dtype != pl.String})

    def __len__(self) -> int:
        return int(self.starts[-1])

    def hashes(self, field: str) -> Array:
        if field in self.numbers:
            return self.numbers[field]
        return self.values[field].item_hashes() if field in self.values else np.zeros(len(self), np.uint64)


class People:
    """Each kind is made when it is first asked for, since only those that both sides have are of use."""

    def __init__(self, texts: Texts, columns: Columns, size: int) -> None:
        self.columns, self.size = columns, size
        self.made: dict[str, Items | None] = {}
        self._texts = texts

    def __getitem__(self, kind: str) -> Items | None:
        if kind not in self.made:
            self.made[kind] = items = Items.of(list(self._layers(kind)), self.size)
            if items and kind in _DERIVED:
                items.numbers |= _DERIVED[kind](items)
        return self.made[kind]

    def _layers(self, kind: str) -> Iterator[Layer]:
        if kind.startswith(PLAIN):
            yield {"value": each_value(self._texts[kind.removeprefix(PLAIN)], cleaning.plain)}
        elif kind == "name":
            yield from self._names()
        elif kind == "address":
            for parts, is_work in self.columns.addresses():
                for texts in _each_listed({part: self._texts[name] for part, name in parts.items()}):
                    yield from _addresses(texts, is_work)
        elif kind == "birth":
            yield from self._births()
        else:
            for name in self.columns.of(kind):
                yield self._layer(kind, name)
            for name in self.columns.of("email") if kind == "domain" else ():
                found = _emails(self._texts[name])
                yield {"value": found["value"].str.extract("@([^@]+)$"), "row": found["row"]}

    def _layer(self, kind: str, name: str) -> Layer:
        texts = self._texts[name]
        if kind == "phone":
            return _phones(texts)
        if kind == "email":
            layer = _emails(texts)
            local = layer["value"].str.split_exact("@", 1).struct.field("field_0")
            return layer | {"local": pl.Series(hashed(local)), "role": local.is_in(_ROLES.split())}
        layer = {"value": each_value(texts, _CLEANERS[kind])}
        if kind == "id_number":
            layer["sort"] = pl.repeat(self.columns.headings[name].which[0], self.size, eager=True)
        return layer | {"row": pl.int_range(self.size, dtype=pl.UInt32, eager=True)}

    def _names(self) -> Iterator[Layer]:
        usual: Layer = {}
        for parts in self.columns.names():
            texts = {part: self._texts[name] for part, name in parts.items()}
            name = _name(texts, self.size)
            usual = usual or name
            if "full_name" not in texts:  # a `Previous Surname` goes with the usual first name
                has_any = name["first"].is_not_null() | name["last"].is_not_null()
                lacking = [part for part in ("first", "last") if f"{part}_name" not in texts]
                name = name | {part: usual[part].zip_with(has_any, name[part]) for part in lacking}
            yield _known(name, "first", "last")
            for part, field, parse in (
                ("nickname", 0, names.first_name),
                ("maiden_name", 2, names.last_name),
            ):
                if part in texts:
                    other = each_parsed(texts[part], parse, 4)[field]
                    yield _known(name | {"last" if field else "first": other}, "last" if field else "first")

    def _births(self) -> Iterator[Layer]:
        written = [self._texts[name] for name in self.columns.of("birth_date")]
        parts = [
            self._texts[name]
            for part in ("year", "month", "day")
            for name in self.columns.of(f"birth_{part}")[:1]
        ]
        if self.columns.of("birth_year") and not written:
            parts = [part.str.strip_suffix(".0") for part in parts[: 3 if len(parts) == 3 else 1]]
            written = [pl.select(pl.concat_str(parts, separator="-").fill_null(parts[0])).to_series()]
        for texts in written:
            found, places = distinct(texts)
            dates = [cleaning.birth_date(text) or (None, False) for text in found.to_list()]
            number = pl.Series([day for day, _ in dates], dtype=pl.Int32).gather(places)
            either = pl.Series([either for _, either in dates], dtype=pl.Boolean).gather(places)
            yield {"value": number.cast(pl.String), "date": number, "either": either}


def _known(layer: Layer, *fields: str) -> Layer:
    """With a first field that is null where all of these are."""
    has_any = reduce(or_, (layer[field].is_not_null() for field in fields))
    return {"known": has_any.set(~has_any, None), **layer}


def _first_of(choices: list[pl.Series], size: int) -> pl.Series:
    choices = [each for each in choices if each.null_count() < size]
    if len(choices) > 1:
        return pl.select(pl.coalesce(choices)).to_series()
    return choices[0] if choices else nulls(size)


def _name(texts: Texts, size: int) -> Layer:
    parsers = {"first_name": names.first_name, "last_name": names.last_name, "full_name": names.full_name}
    parsed = [each_parsed(texts[part], parse, 4) for part, parse in parsers.items() if part in texts]
    choices = [[found[field] for found in parsed] for field in range(4)]
    for field, part, clean in ((1, "middle_name", names.middle_name), (3, "suffix", names.suffix_of)):
        if part in texts:
            choices[field].insert(0, each_value(texts[part], clean))
    fields = ("first", "middle", "last", "suffix")
    return {field: _first_of(each, size) for field, each in zip(fields, choices, strict=True)}


def _each_listed(texts: Texts) -> list[Texts]:
    """Google Contacts puts ` ::: ` between addresses that have one label."""
    if not any(each.str.contains(":::", literal=True).any() for each in texts.values()):
        return [texts]
    lists = {part: each.str.split(":::").list for part, each in texts.items()}
    return [{part: each.get(place, null_on_oob=True) for part, each in lists.items()} for place in range(3)]


def _addresses(texts: Texts, is_work: bool) -> Iterator[Layer]:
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
        yield _known(layer | work, "street", "postcode", "city", "state", "building")


def _parsed(lines: pl.Series, has_number: bool, whole: bool) -> list[pl.Series]:
    parse = partial(addresses.parsed, has_number=has_number, whole=whole)
    if has_number:
        return each_parsed(lines, parse, len(addresses.PARTS))
    # With one number in place of each house's own, a street is parsed once.
    head, tail = lines.str.splitn(" ", 2).struct.unnest()
    own = head.cast(pl.UInt32, strict=False)
    is_numbered = ((own > 0) & tail.is_not_null()).fill_null(False)
    number, *rest = each_parsed(("1 " + tail).zip_with(is_numbered, lines), parse, len(addresses.PARTS))
    return [own.cast(pl.String).zip_with(is_numbered & (number == "1").fill_null(False), number), *rest]


def _second_line(text: str) -> tuple[str | None, str | None]:
    _, street, unit, *_ = addresses.parsed(text, has_number=True)
    is_unit = street and re.fullmatch(r"[a-z]? ?\d* ?[a-z]?", street)
    return (addresses.unit(text), None) if is_unit else (unit, street)


def _exploded(texts: pl.Series, pattern: str) -> pl.DataFrame:
    found = pl.DataFrame({"value": texts.str.extract_all(pattern)}).with_row_index("row")
    return found.filter(pl.col("value").list.len() > 0).explode("value")


def _emails(texts: pl.Series) -> Layer:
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


def _phones(texts: pl.Series) -> Layer:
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


def _of_names(items: Items) -> Arrays:
    found = {}
    for field, word in (("first", 0), ("last", -1)):
        if values := items.values.get(field):
            found[f"{field} sound"] = values.derived(lambda name, word=word: names.sound(name.split()[word]))  # type: ignore[misc]
    if values := items.values.get("last"):
        found["last whole"] = values.derived(lambda name: (" " in name and names.sound(name)) or None)
        found["last head"] = values.derived(
            lambda name: (" " in name and names.sound(name.split()[0])) or None
        )
    return found


def _of_addresses(items: Items) -> Arrays:
    """How many addresses are in each one's street, at its door, and in its home."""
    one, postcode, city = np.uint64(1), items.hashes("postcode"), items.hashes("city")
    found = {}
    if "building" in items.values:
        found["building core"] = items.values["building"].derived(addresses.core)
    if "street" not in items.values:
        return found
    core = items.values["street"].derived(addresses.core)
    street = mixed(core, np.where(postcode != 0, postcode, city | one))
    door = mixed(street, items.hashes("number"))
    home = mixed(door, items.hashes("unit") | one)
    counts = {"in street": repeats(street), "at door": repeats(door), "in home": repeats(home)}
    return found | counts | {"core": core, "home": home}


_CLEANERS: dict[str, Callable[[str], str | None]] = {
    "id_number": cleaning.id_number,
    "linkedin": cleaning.linkedin,
    "gender": cleaning.gender,
    "company": cleaning.company,
    "title": cleaning.title,
    "school": cleaning.title,
    "domain": cleaning.domain,
}
_DERIVED = {"name": _of_names, "address": _of_addresses}
