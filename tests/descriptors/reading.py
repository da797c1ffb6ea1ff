"""One grammar run on one file, with no rowmaker behind it."""

from types import SimpleNamespace

from rowmill.descriptors.descriptor import Descriptor, Loader
from rowmill.descriptors.document import parse_xml
from rowmill.descriptors.grammars.base import Reading, WarningCounter
from rowmill.descriptors.key_use import Keys
from rowmill.descriptors.site import Site
from rowmill.model.reject import Fault


class Notes(dict):
    def add(self, topic, items):
        for item in items:
            self.setdefault(topic, []).append(item)

    def under(self, word):
        return [item for topic, items in self.items() if word in topic for item in items]


def descriptor_in(folder):
    root = parse_xml(b'<resource schema="s" resdir="."/>', "q.rd")
    return Descriptor(root, str(folder / "q.rd"), f"{folder.name}/q", Loader(Site(str(folder.parent)), True))


def opened(folder, kind, data, attributes="", children="", wanted=(), mentioned=(), computed=False):
    (folder / "in").write_bytes(data.encode() if isinstance(data, str) else data)
    node = parse_xml(f"<grammar {attributes}>{children}</grammar>".encode(), "q.rd")
    grammar, notes = kind(node, descriptor_in(folder)), Notes()
    keys = Keys(frozenset(wanted), frozenset([*wanted, *mentioned]), computed)
    notes.counter = WarningCounter(notes.add)
    reading = Reading(grammar, str(folder / "in"), "in", keys, notes.counter)
    return grammar.records(reading), reading, notes


def read(*arguments, **options):
    records, reading, notes = opened(*arguments, **options)
    items = list(records)
    notes.counter.report()
    return SimpleNamespace(
        items=items,
        rows=[record for _, _, record in items if not isinstance(record, Fault)],
        lines=[line for line, _, record in items if not isinstance(record, Fault)],
        faults={line: str(record) for line, _, record in items if isinstance(record, Fault)},
        notes=notes,
        layout=reading.layout,
    )
