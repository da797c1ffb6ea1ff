"""A `data` element: its sources, its grammar, and the makes that turn records into rows."""

from __future__ import annotations

import ast
from functools import cached_property

from rowmill.config import registry
from rowmill.descriptors import scopes, vocabulary
from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.grammars.base import Grammar
from rowmill.descriptors.grammars.embedded import CodeGrammar
from rowmill.descriptors.key_use import KeyUse
from rowmill.descriptors.procedures import Procedure
from rowmill.descriptors.rowmaker import Rowmaker
from rowmill.descriptors.scripts import Script
from rowmill.descriptors.sources import check_sources
from rowmill.descriptors.tables import TableDef
from rowmill.descriptors.triggers import trigger

GRAMMARS = {
    "columnGrammar": "columns:ColumnGrammar",
    "csvGrammar": "csv:CsvGrammar",
    "customGrammar": "embedded:CustomGrammar",
    "embeddedGrammar": "embedded:EmbeddedGrammar",
    "fitsProdGrammar": "fits:FitsProdGrammar",
    "fitsTableGrammar": "fits:FitsTableGrammar",
    "freeREGrammar": "patterns:FreeReGrammar",
    "keyValueGrammar": "key_value:KeyValueGrammar",
    "nullGrammar": "embedded:NullGrammar",
    "reGrammar": "patterns:ReGrammar",
    "voTableGrammar": "votable:VoTableGrammar",
}


class Data(Element):
    """Each part is compiled when it is first asked for. Users' code has it as `data.dd`."""

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.dd = self
        self.label = self.id or f"at {node.place}"
        self.use = KeyUse()

    @property
    def updating(self) -> bool:
        return self.node.flag("updating")

    @cached_property
    def sources(self) -> Node | None:
        vocabulary.check(self.node)
        if (node := self.node.one("sources")) is not None:
            if node.broken:
                raise node.broken
            check_sources(node)
        return node

    @cached_property
    def parsing(self) -> Parsing | None:
        """None if there is nothing to read."""
        if self.sources is None:
            return None
        if not (grammars := [child for child in self.node.children if vocabulary.is_grammar(child)]):
            raise self.node.error("<data> has sources, and no grammar to read them")
        return Parsing(grammars[-1], self)

    @cached_property
    def makes(self) -> list[Make]:
        reads = self.parsing is not None
        return [Make(node, self, reads) for node in self.node.all("make")]


class Parsing:
    """A grammar, with what every grammar may hold."""

    def __init__(self, node: Node, data: Data) -> None:
        rd, use = data.rd, data.use
        if node.tag not in GRAMMARS:
            raise node.error(f"<{node.tag}> is not supported; an <embeddedGrammar> can read any source")
        module, _, name = GRAMMARS[node.tag].partition(":")
        kind = registry.import_part(f"descriptors.grammars.{module}", name, f"<{node.tag}>")
        vocabulary.check(node, vocabulary.COMMON_TO_GRAMMARS | kind.attributes)
        macros = scopes.of_grammar(rd, data)
        self.grammar: Grammar = kind(node, rd)
        self.grammar.parent = data
        self.filters = [Procedure(each, rd, macros) for each in node.all("rowfilter")]
        for procedure in self.filters:
            if not (procedure.yields or procedure.returns):
                raise procedure.place.error(f"the {procedure.label} never yields: end it with `yield row`")
            procedure.record_key_use(use)
        ignore, fields = node.one("ignoreOn"), node.one("sourceFields")
        self.ignores = trigger(ignore, use) if ignore else None
        self.source_fields = Procedure(fields, rd, macros) if fields else None
        self.procedures = self.filters + ([self.source_fields] if self.source_fields else [])
        if self.source_fields:
            dicts = (each for each in ast.walk(self.source_fields.trees[-1]) if isinstance(each, ast.Dict))
            use.writes(str(key.value) for each in dicts for key in each.keys if isinstance(key, ast.Constant))
        if isinstance(self.grammar, CodeGrammar):
            self.grammar.compile(macros)
            self.procedures += self.grammar.procedures


class Make:
    """`reads` is False where there are no records, so that its rowmaker is never needed."""

    def __init__(self, node: Node, data: Data, reads: bool) -> None:
        vocabulary.check(node)
        if "table" not in node.links:
            raise node.error("<make> needs a table")
        self.node, rd = node, data.rd
        self.table: TableDef = rd.table(node.links["table"])
        self.role = node.get("role")
        if (origin := node.get("rowSource", "rows")) not in ("rows", "parameters"):
            raise node.error(f"rowSource is rows or parameters, not {origin}")
        self.takes_parameters = origin == "parameters"
        self.scripts = [
            Script(each, self.table) for each in (*self.table.node.all("script"), *node.all("script"))
        ]
        for script in self.scripts:
            if script.tree:
                data.use.runs(script.tree, None)
        self.rowmaker = self.parmaker = None
        if reads and self.table.viewStatement is None:
            maker = node.links.get("rowmaker") or Node("rowmaker", node.place, {"idmaps": "*"})
            if maker.tag != "rowmaker":
                raise node.error(f"{node.get('rowmaker')} is a <{maker.tag}>, not a <rowmaker>")
            self.rowmaker = Rowmaker(maker, rd, self.table, data.use)
            self.rowmaker.check_complete()
        if reads and "parmaker" in node.links:
            self.parmaker = Rowmaker(node.links["parmaker"], rd, self.table, KeyUse())
