"""Records as what is known of each person. A person may have several names, emails, phones or addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from rowmill.matching import addresses, cleaning, names
from rowmill.matching.aspects import PLAIN
from rowmill.matching.layers import (
    Layer,
    Texts,
    addresses_in,
    each_listed,
    emails_in,
    known,
    name_in,
    phones_in,
)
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
    repeats,
)

MAX_ITEMS = 12
"""Of one kind, for one person."""
KINDS = ["id_number", "email", "linkedin", "phone", "name", "birth", "gender", "address"]
KINDS += ["company", "domain", "title", "school"]

_ROLES = """info sales support admin office contact contactus hello hi team mail enquiries inquiries billing
    accounts hr help service reception marketing orders jobs careers press webmaster postmaster family"""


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
            frame = frame.filter(pl.int_range(pl.len()).over("row") < MAX_ITEMS)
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
                for texts in each_listed({part: self._texts[name] for part, name in parts.items()}):
                    yield from addresses_in(texts, is_work)
        elif kind == "birth":
            yield from self._births()
        else:
            for name in self.columns.of(kind):
                yield self._layer(kind, name)
            for name in self.columns.of("email") if kind == "domain" else ():
                found = emails_in(self._texts[name])
                yield {"value": found["value"].str.extract("@([^@]+)$"), "row": found["row"]}

    def _layer(self, kind: str, name: str) -> Layer:
        texts = self._texts[name]
        if kind == "phone":
            return phones_in(texts)
        if kind == "email":
            layer = emails_in(texts)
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
            name = name_in(texts, self.size)
            usual = usual or name
            if "full_name" not in texts:  # a `Previous Surname` goes with the usual first name
                has_any = name["first"].is_not_null() | name["last"].is_not_null()
                lacking = [part for part in ("first", "last") if f"{part}_name" not in texts]
                name = name | {part: usual[part].zip_with(has_any, name[part]) for part in lacking}
            yield known(name, "first", "last")
            for part, field, parse in (
                ("nickname", 0, names.first_name),
                ("maiden_name", 2, names.last_name),
            ):
                if part in texts:
                    other = each_parsed(texts[part], parse, 4)[field]
                    yield known(name | {"last" if field else "first": other}, "last" if field else "first")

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
            found, positions = distinct(texts)
            dates = [cleaning.birth_date(text) or (None, False) for text in found.to_list()]
            number = pl.Series([day for day, _ in dates], dtype=pl.Int32).gather(positions)
            either = pl.Series([either for _, either in dates], dtype=pl.Boolean).gather(positions)
            yield {"value": number.cast(pl.String), "date": number, "either": either}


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
