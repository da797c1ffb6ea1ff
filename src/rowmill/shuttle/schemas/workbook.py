"""A Sentinel workbook, of format 1 or 2, read as the same plain data that a YAML log schema holds."""

from datetime import date
from typing import Any

from msgspec import Struct

from rowmill.model.errors import suggestion
from rowmill.model.names import folded
from rowmill.shuttle.model import LogSchema
from rowmill.shuttle.rules import RuleError, groovy
from rowmill.shuttle.schemas.layout import ANYTHING, EMPTY, Layout, read_layout, read_old_layout
from rowmill.shuttle.schemas.mistakes import Mistakes
from rowmill.shuttle.schemas.parsing import parse_log_schema
from rowmill.shuttle.schemas.tabs import TAG, Block, Cell, Tab, find_block, read_tabs
from rowmill.support.location import readable

Entry = dict[str, Any]
"""A field's settings."""

_SETTINGS = {
    "type": "type",
    "length": "length",
    "nullableYN": "nullable",
    "encryptionYN": "encrypt",
    "rule": "rule",
}
_COLUMNS = [*_SETTINGS, "description", "fieldCategory"]
_PLATFORMS = ("android", "iphone", "web", "java")
_TICKS = {"v", "y", "o", "true", "✓", "✔"}


class Imported(Struct, frozen=True):
    schema: LogSchema
    notes: list[str]
    """What was left out or assumed, each with its cell."""


def read_workbook(path: str, skip_unsupported: bool = False) -> Imported:
    """Raises UsageError, which lists every mistake with its cell."""
    return _Reading(path, skip_unsupported).run()


class _Reading:
    def __init__(self, path: str, skip_unsupported: bool) -> None:
        self._name = readable(path)
        self._skip_unsupported = skip_unsupported
        self._data: dict[str, Any] = {"escaping": "sentinel", "header": [], "body": []}
        self._notes: list[str] = []
        self._mistakes = Mistakes(self._name, self._location)
        self._tabs = read_tabs(path, self._mistakes)

    def run(self) -> Imported:
        define, dictionary, layout = map(self._block, ("define", "dictionary", "layout"))
        if define:
            self._define(define)
        if not dictionary or not layout or not dictionary.find(["key", "type"]):
            self._mistakes.raise_any()  # what follows from a missing part would bury the cause
        elif "fieldcategory" in dictionary.tags or "logkey" in layout.tags:
            self._format_2(dictionary, layout)
        else:
            self._format_1(dictionary, layout)
        for tag in ("code", "maplist"):
            if tag in self._tabs and self._tabs[tag].cells and (block := self._block(tag)):
                self._codes(block)
        return Imported(parse_log_schema(self._data, self._mistakes), self._notes)

    def _block(self, tag: str) -> Block | None:
        if tag in self._tabs:
            return find_block(self._tabs[tag], self._mistakes)
        self._mistakes.add_at(self._name, f"there is no tab #{tag}, which a Sentinel workbook has")
        return None

    def _define(self, block: Block) -> None:
        records = block.records(["version", "id"], ["format", "poc"])
        for extra in records[1:]:
            block.refuse(extra["version"], "#define takes one row")
        for record in records[:1]:
            version = record["version"]
            if isinstance(version.value, date):
                version = version.holding(f"{version.value:%y.%m.%d}")
                self._notes.append(f"{version.location}: the version is a date, and was read as {version}")
            self._data |= {"id": block.exact(record["id"]), "version": block.exact(version)}
            if (kind := record.get("format")) and kind.upper() != "HM":
                block.refuse(kind, f"the only #format is HM, not {kind}")
            if (poc := record.get("poc")) and folded(poc) not in ("client", "server", "dbdata"):
                block.refuse(poc, f"#poc is client or server, not {poc}")

    def _format_2(self, dictionary: Block, layout: Block) -> None:
        infra = self._tabs.get("infra", Tab(self._name, {}))
        system, marks = (
            find_block(infra, self._mistakes, name, required=False)
            for name in ("systemHeader", "encryptFields")
        )
        if infra.cells and not system and not marks:
            self._mistakes.add_at(infra.location, "there is no block systemHeader or encryptFields")
        if not dictionary.find(["fieldCategory"]):
            self._mistakes.raise_any()
        parts: dict[str, list[Entry]] = {"header": [], "body": [], "jsonchild": []}
        for block in filter(None, (system, dictionary)):
            for record, entry in _entries(block):
                category = record.get("fieldCategory", record["key"].holding(""))
                if (part := folded(category) or ("header" if block is system else "")) not in parts:
                    block.refuse(category, f"{entry['name']}: #fieldCategory is header, body or json_child")
                parts.get(part, parts["body"]).append(entry)
        fields = {entry["name"]: entry for entry in (*parts["body"], *parts["header"])}
        for child in parts["jsonchild"]:
            self._adopt(child, fields)
        if marks:
            _mark_encrypted(marks, {entry["name"]: entry for entry in parts["jsonchild"]} | fields)
        self._set_fields(parts["header"], parts["body"], read_layout(layout, fields))

    def _adopt(self, child: Entry, fields: dict[str, Entry]) -> None:
        path = child["name"]
        if parents := [name for name in fields if path.startswith((f"{name}.", f"{name}["))]:
            fields[max(parents, key=len)].setdefault("children", []).append(child)
        else:
            self._mistakes.add_at(path.location, f"the path {path} must begin with the name of a json field")

    def _format_1(self, dictionary: Block, block: Block) -> None:
        entries, action_keys = [], []
        for record, entry in _entries(dictionary):
            translation = self._translate(entry.get("rule", record["key"].holding("")), entry["name"])
            entry["rule"] = record.get("rule", record["key"]).holding(translation.rule or "")
            entry["nullable"] = entry.get("nullable") or translation.nullable
            entries.append(entry)
            if "actionkey" in record["key"].tags:
                action_keys.append(entry["name"])
        layout = read_old_layout(block, {entry["name"] for entry in entries}, action_keys, self._event_rule)
        version_keys = [entry["name"] for entry in entries if "version_key" in entry]
        for event in layout.events:  # a shuttle always stamps the version
            event["rules"] = {
                name: rule
                for name, rule in event["rules"].items()
                if name not in version_keys or rule != EMPTY
            }
        order = list(dict.fromkeys([*layout.header, *layout.log_key, *version_keys]))
        header = [entry for name in order for entry in entries if entry["name"] == name]
        self._set_fields(header, [entry for entry in entries if entry["name"] not in order], layout)

    def _translate(self, rule: Cell, name: str) -> groovy.Translation:
        try:
            return groovy.translate(str(rule), str(name))
        except RuleError as error:
            if self._skip_unsupported:
                self._notes.append(f"{rule.location}: {name}: left out the rule {rule}: {error}")
            else:
                advice = "`rowmill shuttle import --skip-unsupported` leaves it out"
                self._mistakes.add_at(rule.location, f"{name}: {rule}: {error}. {advice}")
            return groovy.Translation(None, True)

    def _event_rule(self, cell: Cell, name: str) -> Cell:
        """An event cannot make a field nullable, so its rule must say that it may be empty."""
        found = self._translate(cell, name)
        if not found.rule:
            return cell.holding(ANYTHING if found.nullable else "$nonempty")
        return cell.holding(f"or({EMPTY},{found.rule})" if found.nullable else found.rule)

    def _set_fields(self, header: list[Entry], body: list[Entry], layout: Layout) -> None:
        self._data |= {"header": header, "body": body, "log_key": layout.log_key, "events": layout.events}

    def _codes(self, block: Block) -> None:
        name = None
        for record in block.records(["key", "value"], ["description"]):
            name = block.exact(record["key"]) or name  # a list is often named on its first row only
            if name and record["value"]:
                code = {block.exact(record["value"]): record.get("description")}
                self._data.setdefault("codes", {}).setdefault(name, []).append(code)
            elif record["value"]:
                block.refuse(record["key"], f"the code {record['value']} needs a #key")

    def _location(self, *path: str | int) -> str:
        """The cell that a setting came from, or else the first cell of what holds it."""
        if path == ("header",):
            return self._tabs["dictionary"].location
        found: Any = self._data
        for step in path:
            if isinstance(found, list) or (isinstance(found, dict) and step in found):
                found = found[step]  # type: ignore[index]
        while found and isinstance(found, list | dict):
            found = next(iter(found if isinstance(found, list) or "name" not in found else [found["name"]]))
        return found.location if isinstance(found, Cell) else self._name


def _entries(block: Block) -> list[tuple[dict[str, Cell], Entry]]:
    """A row with neither a key nor a type is a heading."""
    entries = []
    for record in block.records(["key", "type"], [*_COLUMNS, *_PLATFORMS]):
        key = block.exact(record["key"])
        if not key and not record["type"]:
            continue
        entry: Entry = {"name": _name(key), "description": record.get("description")}
        entry |= {name: block.exact(record[tag]) for tag, name in _SETTINGS.items() if tag in record}
        entry["automatic"] = [name for name in _PLATFORMS if record.get(name, "").lower() in _TICKS]
        if "versionkey" in key.tags:
            entry["version_key"] = key.holding("Y")
        if set(key.tags) - {"versionkey", "actionkey"}:
            block.refuse(key, f"{key}: a key's tag is #versionKey or #action_key")
        entries.append((record, entry))
    return entries


def _mark_encrypted(block: Block, fields: dict[str, Entry]) -> None:
    for record in block.records(["key"]):
        if (name := _name(record["key"])) in fields:
            fields[name]["encrypt"] = name.holding("Y")
        else:
            block.refuse(name, f"there is no field {name} to encrypt: {suggestion(name, fields)}")


def _name(key: Cell) -> Cell:
    return key.holding(TAG.sub("", key).strip())
