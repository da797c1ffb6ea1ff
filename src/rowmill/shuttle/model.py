"""A log schema: the header that every log has, the body fields, and the events that choose among them."""

import re
from typing import Literal

from msgspec import Struct

from rowmill.version import __version__

Scalar = Literal["string", "long", "double"]
Type = Literal[
    "string",
    "long",
    "double",
    "fixed string",
    "list<string>",
    "list<long>",
    "list<double>",
    "map<string,string>",
    "map<string,long>",
    "map<string,double>",
    "json",
]

BODY = "body"
"""The last column of a stored log. No header has this name."""
WIRE_BODY = "_$body"
HOUR_PARTITION = "part_hour"


class LogField(Struct, frozen=True):
    name: str
    """As it is on the wire: any text. A `json_child`'s is its whole path, such as `user.pets[*].name`."""
    type: Type
    size: int | None = None
    """The n of `fixed string(n)`."""
    description: str = ""
    nullable: bool = False
    length: str | None = None
    """`2`, `~2`, `2~` or `1~2`; for a double, `1~3.2` also limits the digits after the point."""
    rule: str | None = None
    encrypt: bool = False
    version_key: bool = False
    automatic: tuple[str, ...] = ()
    """The platforms on which the sending library fills it in."""
    children: tuple["LogField", ...] = ()
    """The checks inside a `json` field."""

    @property
    def shape(self) -> Literal["scalar", "list", "map", "json"]:
        if self.type == "json":
            return "json"
        return "list" if self.type.startswith("list") else "map" if self.type.startswith("map") else "scalar"

    @property
    def scalar(self) -> Scalar:
        """The type of the value, or of each item. It means nothing for `json`."""
        return "long" if "long" in self.type else "double" if "double" in self.type else "string"

    @property
    def spelt_type(self) -> str:
        return self.type if self.size is None else f"{self.type}({self.size})"


class Event(Struct, frozen=True):
    key: tuple[str, ...]
    """A value for each field of the log key; it may be empty."""
    body: tuple[str, ...] = ()
    rules: dict[str, str] = {}
    """For header or body fields, in place of their own rules."""
    description: str = ""

    @property
    def name(self) -> str:
        """What follows `setBodyOf`. Letters and digits of any script stay."""
        return re.sub(r"\W", "_", ":".join(self.key).replace(":", "__"))


class LogSchema(Struct, frozen=True):
    """One that has been loaded is sound: its names are unique and known, and its rules parse."""

    id: str
    version: str
    header: tuple[LogField, ...]
    revision: int = 0
    description: str = ""
    log_key: tuple[str, ...] = ()
    body: tuple[LogField, ...] = ()
    events: tuple[Event, ...] = ()
    codes: dict[str, dict[str, str]] = {}
    """For each list, its values with their descriptions."""
    escaping: Literal["reversible", "sentinel"] = "reversible"
    time_field: str | None = None
    """The header whose hour names a log's partition. Loading fills in the default."""
    partition: str | None = None
    """A header that splits each hour further. It is never empty."""

    @property
    def fields(self) -> dict[str, LogField]:
        return {field.name: field for field in (*self.header, *self.body)}

    @property
    def version_field(self) -> str:
        return next(field.name for field in self.header if field.version_key)

    @property
    def log_version(self) -> str:
        return f"{self.version}:{__version__}:{self.revision}"

    @property
    def encrypted(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.encrypt]

    @property
    def partition_columns(self) -> list[str]:
        """Hive wants them to differ from the table's own columns."""
        extra = [f"part_{self.partition}"] if self.partition else []
        return [HOUR_PARTITION, *extra] if self.time_field else extra

    @property
    def meta(self) -> dict[str, object]:
        """The `sentinel_meta` of a client's JSON."""
        names = [*(field.name for field in self.header), WIRE_BODY]
        return {
            "_$schemaId": self.id,
            "_$projectId": "",
            "_$encryptionFields": self.encrypted,
            "_$fieldOrder": {name: position for position, name in enumerate(names)},
        }
