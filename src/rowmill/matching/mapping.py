"""A file's columns, sorted into what is known of each person."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from rowmill.matching.headings import KINDS, Heading, heading
from rowmill.model.errors import UsageError, suggestion
from rowmill.model.names import folded

NAME_PARTS = ("full_name", "first_name", "middle_name", "last_name", "suffix", "nickname", "maiden_name")
ADDRESS_PARTS = ("address", "street", "street_number", "unit", "city", "state", "postal_code", "country")
WORK = {"work", "business", "office", "company", "corporate", "employer"}

Corrections = Mapping[str, str]
"""For a column's folded name, its kind."""

_ALIASES = {"name": "full_name", "surname": "last_name", "dob": "birth_date", "zip": "postal_code"}
_ALIASES |= {"postcode": "postal_code", "email_domain": "domain", "none": "ignore", "id": "id_number"}


class Columns(Struct):
    headings: dict[str, Heading]

    def of(self, *kinds: str) -> list[str]:
        return [name for name, each in self.headings.items() if each.kind in kinds]

    def names(self) -> list[dict[str, str]]:
        """For each name that a person has, the column of each part."""
        groups: dict[object, dict[str, str]] = {}
        for name in self.of(*NAME_PARTS):
            each = self.headings[name]
            _put(groups, (each.which, _number(each.numbers)), each.kind, name)
        return _merged(groups, ("full_name", "first_name", "last_name"))

    def addresses(self) -> list[tuple[dict[str, str], bool]]:
        """For each address, the column of each part, and whether it is a place of work."""
        parts = {name: self.headings[name] for name in self.of(*ADDRESS_PARTS)}
        areas = {
            (each.which, each.numbers[:1]) for each in parts.values() if each.kind in ("city", "postal_code")
        }
        groups: dict[object, dict[str, str]] = {}
        for name, each in parts.items():
            kind, numbers = each.kind, each.numbers
            # `Address 2` is a second line, unless there is a `City 2`.
            if kind in ("address", "street") and numbers:
                has_area = _number(numbers) > 1 and (each.which, numbers[:1]) in areas
                line, numbers = (
                    (1, numbers) if has_area and len(numbers) == 1 else (numbers[-1], numbers[:-1])
                )
                kind = f"line {line}" if line > 1 else kind
            _put(groups, (each.which, _number(numbers)), kind, name)
        merged = _merged(groups, ("address", "street"))
        # A `State Code` beside a `State` is no second address.
        merged = [group for group in merged if group.keys() - {"state", "country"}] or merged
        return [(group, any(WORK & set(parts[name].which) for name in group.values())) for group in merged]


def recognised(names: Sequence[str], corrections: Corrections) -> Columns:
    headings = {name: heading(name) for name in names}
    for name, found in headings.items():
        if (kind := corrections.get(folded(name), found.kind)) != found.kind:
            headings[name] = Heading(kind, ("id",) if kind == "id_number" else ())
    kinds = {each.kind for each in headings.values()}
    if "first_name" in kinds and "last_name" not in kinds:  # as in `Vorname`, `Name`
        bare = [name for name in names if folded(name) == "name" and folded(name) not in corrections]
        headings |= {name: structs.replace(headings[name], kind="last_name") for name in bare}
    if "birth_month" in kinds and "birth_day" not in kinds:
        headings |= {name: Heading("birth_day") for name in names if folded(name) == "birthday"}
    # A corrected column goes before any other of its kind.
    return Columns(dict(sorted(headings.items(), key=lambda pair: folded(pair[0]) not in corrections)))


def corrections_of(fields: Sequence[str] | Mapping[str, str | Sequence[str]]) -> dict[str, str]:
    """From `KIND=COLUMN` texts, or a dict from a kind to its columns."""
    if isinstance(fields, Mapping):
        pairs = [
            (kind, each)
            for kind, given in fields.items()
            for each in ([given] if isinstance(given, str) else given)
        ]
    else:
        pairs = [(kind, column) for kind, _, column in (text.partition("=") for text in fields)]
    known = {folded(word): _ALIASES.get(word, word) for word in (*KINDS, *_ALIASES)}
    for kind, column in pairs:
        if not column:
            raise UsageError(f"--field takes KIND=COLUMN; not {kind}", "field")
        if folded(kind) not in known:
            raise UsageError(f"there is no kind of column called {kind}: {suggestion(kind, KINDS)}", "field")
    return {folded(column): known[folded(kind)] for kind, column in pairs}


def _number(numbers: tuple[int, ...]) -> int:
    return numbers[0] if numbers and 1 < numbers[0] < 5 else 1


def _put(groups: dict[object, dict[str, str]], key: object, kind: str, name: str) -> None:
    """A second column of one kind begins another group."""
    while kind in groups.setdefault(key, {}):
        key = key, "again"
    groups[key][kind] = name


def _merged(groups: dict[object, dict[str, str]], cores: Sequence[str]) -> list[dict[str, str]]:
    """Parts without a core, such as a bare `City` beside `Mailing Street`, join the first that lacks them."""
    whole = [group for group in groups.values() if group.keys() & set(cores)]
    for group in [group for group in groups.values() if not group.keys() & set(cores)]:
        if (home := next((each for each in whole if not each.keys() & group.keys()), None)) is None:
            whole.append(group)
        else:
            home.update(group)
    return whole
