"""The standards' columns, which built-in descriptors keep in CSV files, as elements."""

import csv
import os
from functools import cache

from rowmill.descriptors.document import Node
from rowmill.model.errors import suggestion

BUILT_IN = os.path.join(os.path.dirname(__file__), "builtin")

_ATTRIBUTES = ("name", "type", "required", "unit", "ucd", "utype", "xtype")


def is_ready(node: Node) -> bool:
    """Whether a node is a built-in list of columns whose attributes have no macro left to expand."""
    is_list = node.tag in ("columns", "params", "pars") and node.place.is_built_in
    return is_list and not any("\\" in text for text in node.attrs.values())


def elements(node: Node) -> list[Node]:
    rows = _rows(node.need("from"))
    if groups := node.get("where"):
        known = {group for row in rows for group in row["group"].split()}
        for group in () if set(groups.split()) & known else groups.split():
            raise node.error(f"the standard has no {group}: {suggestion(group, known)}")
        rows = [row for row in rows if set(groups.split()) & set(row["group"].split())]
    if "pick" in node.attrs:
        named = {row["name"]: row for row in rows}
        picked = node.get("pick", "").replace(",", " ").split()
        for name in picked:
            if name not in named:
                raise node.error(f"the standard has no column {name}: {suggestion(name, named)}")
        rows = [named[name] for name in picked]
    return [_par(row, node) if node.tag == "pars" else _field(row, node) for row in rows]


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with open(os.path.join(BUILT_IN, name), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _field(row: dict[str, str], node: Node) -> Node:
    field = Node(node.tag[:-1], node.place, {name: row[name] for name in _ATTRIBUTES if row.get(name)})
    if node.tag == "params":
        field.text = row.get("value") or ""
    if row.get("default") or (row.get("has_values") or "false").lower() not in ("false", "0", "no"):
        field.children.append(Node("values", node.place, {"default": row.get("default") or "__NULL__"}))
    return field


def _par(row: dict[str, str], node: Node) -> Node:
    """`!` must be bound, and `-` exists only if it is."""
    default = row.get("par_default") or "None"
    attrs = {"key": row["name"], "late": node.get("late", "False"), "optional": str(default == "-")}
    return Node("par", node.place, attrs, text="" if default in ("!", "-") else default)
