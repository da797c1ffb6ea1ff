"""An Avro schema as a tree of types, with its names resolved and its size limited."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct, structs

from rowmill.formats.typed_frames import MAX_DECIMAL_DIGITS, UnreadableFile
from rowmill.model.value_types import MAX_DEPTH, OWN_KEYS

MAX_SCHEMA_DEPTH = 200
MAX_TYPES_A_COLUMN = 5000
"""Named types that use one another can stand for billions. A column that has more is not `is_regular`."""
MAX_FIXED_SIZE = 1024
"""Longer fixed types are not `is_regular` where they may be null, since a null takes their whole size."""
ORIGINAL_NAME = "rowmill.name"
"""The attribute in which a field keeps a name that Avro does not allow."""
VALUE_COLUMN = "value"
"""The one column of a file whose values are not records."""

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_LOGICAL = {
    "int": ("date", "time-millis"),
    "long": (
        "time-micros",
        *(f"{local}timestamp-{unit}" for local in ("", "local-") for unit in ("millis", "micros", "nanos")),
    ),
    "bytes": ("decimal", "big-decimal"),
    "fixed": ("decimal", "uuid", "duration"),
    "array": ("map",),
}
_SIZES = {"uuid": 16, "duration": 12}


class Type(Struct, eq=False):
    kind: str
    """A primitive's name, or record, enum, array, map, union or fixed; or reference, for recursion."""
    children: list["Type"] = []
    """A record's fields, a union's branches, the items of an array or map, or the record referred to."""
    names: list[str] = []
    """Those of a record's fields, or an enum's symbols."""
    logical: str | None = None
    size: int = 0
    precision: int = 0
    scale: int = 0
    count: int = 1
    """How many types it has, with itself, if each use of a name is written out."""
    depth: int = 0
    is_regular: bool = True
    """Polars has a type for it, and each value takes at least a byte, which limits how many there are."""

    @property
    def if_not_null(self) -> "Type | None":
        """For a union of null and one other type, that type."""
        others = [each for each in self.children if each.kind != "null"]
        return others[0] if self.kind == "union" and len(self.children) == 2 and len(others) == 1 else None


@lru_cache(maxsize=8)
def parse_schema(text: bytes) -> Type:
    """Return the record whose fields are a file's columns. Raises `UnreadableFile` for an invalid schema."""
    try:
        root = _Parser().parse(msgspec.json.decode(text), "", 0)
    except UnreadableFile:
        raise
    except RecursionError:
        raise UnreadableFile(f"its schema is nested more than {MAX_SCHEMA_DEPTH} deep") from None
    except (LookupError, TypeError, AttributeError, ValueError):
        raise UnreadableFile("its schema is not a valid one") from None
    return root if root.kind == "record" else _measured(Type("record", [root], [VALUE_COLUMN]))


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, Type] = {}

    def parse(self, given: Any, namespace: str, depth: int) -> Type:
        if depth > MAX_SCHEMA_DEPTH:
            raise RecursionError

        def inner(child: Any) -> Type:
            return self.parse(child, namespace, depth + 1)

        if isinstance(given, list):
            return _measured(Type("union", list(map(inner, given))))
        given = {"type": given} if isinstance(given, str) else given
        if not isinstance(kind := given["type"], str):
            return inner(kind)
        if kind in PRIMITIVES:
            return _with_logical(_measured(Type(kind)), given)
        if kind in ("array", "map"):
            items = inner(given["items" if kind == "array" else "values"])
            return _with_logical(_measured(Type(kind, [items])), given)
        if kind not in ("record", "error", "enum", "fixed"):
            return self._named.get(f"{namespace}.{kind}") or self._named[kind if "." in kind else f".{kind}"]
        name = given["name"]
        name = name if "." in name else f"{given.get('namespace', namespace) or ''}.{name}"
        namespace = name.rpartition(".")[0]
        self._named[name] = found = self._define(name, given, inner)
        return found

    def _define(self, name: str, given: dict[str, Any], inner: Callable[[Any], Type]) -> Type:
        if given["type"] == "enum":
            return Type("enum", names=msgspec.convert(given["symbols"], list[str]))
        if given["type"] == "fixed":
            if (size := msgspec.convert(given["size"], int)) < 0:
                raise ValueError
            return _with_logical(Type("fixed", size=size, is_regular=size > 0), given)
        names = [field.get(ORIGINAL_NAME, field["name"]) for field in given["fields"]]
        if len(set(msgspec.convert(names, list[str]))) < len(names):
            raise UnreadableFile("its schema has a record with two fields of one name")
        record = Type("record", names=names)
        self._named[name] = Type("reference", [record], is_regular=False)
        record.children = [inner(field["type"]) for field in given["fields"]]
        return _measured(record)


def _measured(found: Type) -> Type:
    """Fill in what depends on a type's children."""
    children = [found.if_not_null] if found.if_not_null else found.children
    found.count += sum(each.count for each in children)
    found.depth = max((each.depth + (found.kind != "union") for each in children), default=0)
    has_own_keys = not set(found.names).isdisjoint(OWN_KEYS)
    is_known = found.kind != "null" and (found.kind != "union" or found.if_not_null) and not has_own_keys
    is_small = found.count <= MAX_TYPES_A_COLUMN and found.depth <= MAX_DEPTH
    are_regular = all(each.is_regular and each.size <= MAX_FIXED_SIZE for each in children)
    is_empty = found.kind == "record" and not children
    is_union_of_union = found.kind == "union" and any(each.kind == "union" for each in children)
    found.is_regular = bool(is_known and is_small and are_regular and not (is_empty or is_union_of_union))
    return found


def _with_logical(found: Type, given: dict[str, Any]) -> Type:
    """Return the type with its logical type. The specification has one that is unknown or invalid ignored."""
    logical = given.get("logicalType")
    if logical not in _LOGICAL.get(found.kind, ()) or _SIZES.get(logical, found.size) != found.size:
        return found
    if logical == "map":  # as Iceberg writes a map whose keys are not strings
        return (
            structs.replace(found, logical=logical) if found.children[0].names == ["key", "value"] else found
        )
    if logical != "decimal":
        return structs.replace(found, logical=logical)
    precision, scale = given.get("precision"), given.get("scale", 0)
    if type(precision) is int and type(scale) is int and 0 <= scale <= precision <= MAX_DECIMAL_DIGITS:
        return (
            structs.replace(found, logical=logical, precision=precision, scale=scale) if precision else found
        )
    return found
