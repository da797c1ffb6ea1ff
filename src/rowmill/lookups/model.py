"""A lookup's name, columns and types, and the options of loading one."""

import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated, Any

from msgspec import Meta, Struct

from rowmill.config.options import Options
from rowmill.model.errors import UsageError, suggestion
from rowmill.model.names import match_names
from rowmill.model.schema import Constraints, Field

NAME = re.compile(r"[A-Za-z0-9_]{1,200}")

TYPES = {
    "str": Field("", "string"),
    "int": Field("", "integer"),
    "int4": Field("", "integer", constraints=Constraints(minimum=str(-(2**31)), maximum=str(2**31 - 1))),
    "int8": Field("", "integer"),
    "float": Field("", "number"),
    "bool": Field("", "boolean"),
    "ip4": Field("", "string", "ip4"),
}

Address = IPv4Address | IPv6Address


class Shape(Struct, frozen=True):
    key: str
    types: dict[str, str]
    """Every column, in order."""

    @property
    def key_first(self) -> list[str]:
        return [self.key, *(name for name in self.types if name != self.key)]

    def same_as(self, other: "Shape") -> bool:
        """But for the order of the columns, and int8 being int."""
        ours, theirs = (
            {name: kind.removesuffix("8") for name, kind in each.types.items()} for each in (self, other)
        )
        return self.key == other.key and ours == theirs

    def __str__(self) -> str:
        return ", ".join(f"{name} {kind}{' (key)' * (name == self.key)}" for name, kind in self.types.items())


class LoadOptions(Options, frozen=True):
    key: Annotated[str | None, Meta(description="The key column. Default: the stored one.")] = None
    action: Annotated[
        str | None, Meta(description="full or inc. Default: full; with an action field, inc.")
    ] = None
    action_field: Annotated[str | None, Meta(description="A column that says add or delete.")] = None
    types: Annotated[
        str | list[str] | dict[str, str] | None,
        Meta(description="TYPE,TYPE,... in order, or COLUMN=TYPE,..."),
    ] = None
    detect_types: Annotated[bool, Meta(description="Find the types, from the whole file.")] = False
    allow_shrink: Annotated[bool, Meta(description="Let a full load remove more than half of the rows.")] = (
        False
    )


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise UsageError(
            f"a lookup's name is up to 200 letters, digits and _; not {name!r}"
            + ". Give the name first, then the files" * ("." in name)
        )
    return name


def checked_action(action: str) -> str:
    if (word := action.strip().upper()) not in ("FULL", "INC"):
        raise UsageError(f"the action is full or inc; not {action!r}", "action")
    return word


def checked_type(name: object) -> str:
    if (word := str(name).strip().lower()) not in TYPES:
        raise UsageError(f"there is no type {name}: {suggestion(word, TYPES)}", "types")
    return word


def types_by_name(
    given: str | Sequence[str] | Mapping[Any, str] | None, columns: Sequence[str]
) -> dict[str, str]:
    """`given` lists a type for each column, or maps some names or indexes to types."""
    if isinstance(given, str):
        parts = [part.rpartition("=") for part in given.split(",")]
        given = {name.strip(): kind for name, _, kind in parts} if "=" in given else given.split(",")
    if not isinstance(given, Mapping):
        if given and len(given) != len(columns):
            raise UsageError(
                f"there are {len(given)} types for the {len(columns)} columns {', '.join(columns)}"
            )
        return dict(zip(columns, map(checked_type, given or ()), strict=False))
    found = {str(index): name for index, name in enumerate(columns)} | match_names(
        list(map(str, given)), columns
    )
    for name in map(str, given):
        if name not in found:
            raise UsageError(f"there is a type for {name}, which is no column: {suggestion(name, columns)}")
    return {found[str(name)]: checked_type(kind) for name, kind in given.items()}


def network_of(key: str) -> str | None:
    """One spelling for each network, whatever way the key has it. An IPv6 address is a network of one."""
    try:
        network = ip_network(key.strip(), strict=False)
    except ValueError:
        return None
    return network_code(network.network_address, network.prefixlen)


def network_code(address: Address, prefix: int) -> str:
    return f"{address.version}/{prefix}/{int(address) >> (address.max_prefixlen - prefix):x}"


def address_of(text: str) -> Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
