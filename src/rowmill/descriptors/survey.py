"""What a descriptor holds, and what is wrong with it. None of its Python is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, structs

from rowmill.descriptors import python, vocabulary
from rowmill.descriptors.data import Data, Make
from rowmill.descriptors.descriptor import Descriptor, load
from rowmill.descriptors.document import DescriptorError, Node, NotDefined, Place
from rowmill.descriptors.grammars.embedded import CustomGrammar
from rowmill.descriptors.jobs import Job
from rowmill.descriptors.macros import Macros
from rowmill.descriptors.sources import find_sources
from rowmill.model.errors import RowmillError

_SKIPPED_ALONE = ("metaMaker", "dataFunction", "descriptorGenerator", "dataFormatter")


class Finding(Struct, frozen=True, order=True):
    place: Place
    text: str


class Survey:
    def __init__(self, rd: Descriptor) -> None:
        self._rd = rd
        self.tables: list[Finding] = []
        self.data: list[Finding] = []
        self.jobs: list[Finding] = []
        self.skipped: list[Finding] = []
        self.notes: list[Finding] = []
        self._problems: dict[Place, Finding] = {}
        with self._collecting_mistakes(rd.node):
            vocabulary.check(rd.node)
        self._look_at(rd.node, publishes=False)
        for place in rd.loader.loops_not_run:
            self.notes.append(Finding(place, "codeItems was not run, so what its LOOP makes is not checked"))
        self.file = rd.node.place.file
        self.problems = sorted(self._problems.values())
        self.sections = {
            "tables": self.tables,
            "data": self.data,
            "jobs": self.jobs,
            "skipped, as it only publishes": self.skipped,
            "notes": sorted(set(self.notes)),
            "problems": self.problems,
        }

    @contextmanager
    def _collecting_mistakes(self, node: Node) -> Iterator[None]:
        try:
            yield
        except RowmillError as error:
            place = getattr(error, "place", None) or node.place
            text = str(error).removeprefix(f"{place}: ")
            if isinstance(error, NotDefined) and self._rd.loader.loops_not_run:
                self.notes.append(Finding(place, f"unless codeItems makes it, {text}"))
            else:
                place = node.place if place.is_built_in else place
                self._problems.setdefault(place, Finding(place, text))

    def _look_at(self, node: Node, publishes: bool, in_setup: bool = False) -> None:
        """Each element is looked at by itself too, so that one mistake does not hide the next."""
        if node.place.is_built_in or node.tag == "meta":
            return
        if vocabulary.is_publication(node) or node.tag in _SKIPPED_ALONE:
            if not publishes or node.tag in _SKIPPED_ALONE:
                self.skipped.append(Finding(node.place, f"{node.tag} {node.attrs.get('id', '')}".strip()))
            publishes = True
        with self._collecting_mistakes(node):
            if not publishes:
                self._describe(node)
        with self._collecting_mistakes(node):
            self._compile(node, publishes, in_setup)
        if node.tag not in ("mixinDef", "mapKeys"):
            for child in node.children:
                self._look_at(child, publishes, node.tag == "setup")

    def _describe(self, node: Node) -> None:
        if node.broken:
            raise node.broken
        if node.tag == "table" and vocabulary.knows(node):
            table = self._rd.table(node)
            facts = [_counted(len(table.columns), "column")]
            facts += [f"primary {', '.join(table.primary)}"] * bool(table.primary)
            facts += ["a view, made only in a database"] * (table.viewStatement is not None)
            self.tables.append(Finding(node.place, f"{table.id}: {'; '.join(facts)}"))
            table.declared()
        elif node.tag == "data":
            self._describe_data(self._rd.element(node))
        elif node.tag == "execute":
            job = Job(node, self._rd)
            when = next(f"{name} {node.get(name)}" for name in ("every", "at", "on") if node.get(name))
            self.jobs.append(Finding(node.place, f"{job.id or job.title}: {when}"))
            self._find_missing(job.procedure.trees, node.place.file)
        elif node.tag == "column":
            self._rd.element(node)
        elif vocabulary.knows(node):
            vocabulary.check(node)

    def _describe_data(self, data: Data) -> None:
        node = data.node
        grammar = next(
            (each.tag for each in reversed(node.children) if vocabulary.is_grammar(each)), "no grammar"
        )
        tables = [each.links["table"].get("id", "") for each in node.all("make") if "table" in each.links]
        facts = [f"{grammar} -> {', '.join(tables) or 'no table'}"]
        facts += ["updating"] * data.updating + ["only when named"] * (not node.flag("auto", True))
        trees: list[ast.AST] = []
        with self._collecting_mistakes(node):
            if data.sources is not None:
                try:
                    facts.insert(
                        1, _counted(len(find_sources(data.sources, data.rd, lambda *_: None)), "source")
                    )
                except RowmillError as error:  # descriptors are often checked far from their data
                    place = getattr(error, "place", None) or data.sources.place
                    self.notes.append(Finding(place, str(error).removeprefix(f"{place}: ")))
            if data.parsing:
                trees += [tree for code in data.parsing.procedures for tree in code.trees]
                if isinstance(data.parsing.grammar, CustomGrammar):
                    self._check_module(data.parsing.grammar.path)
        self.data.append(Finding(node.place, f"{data.id or '(no id)'}: {'; '.join(facts)}"))
        for part in node.all("make"):
            with self._collecting_mistakes(part):
                make = Make(part, data, node.one("sources") is not None)
                trees += [tree for maker in (make.rowmaker, make.parmaker) if maker for tree in maker.trees]
                trees += [script.tree for script in make.scripts if script.tree]
        self._find_missing(trees, node.place.file)

    def _check_module(self, path: str) -> None:
        shown = self._rd.site.shown(path)
        try:
            with open(path, "rb") as file:
                self._find_missing([ast.parse(file.read())], shown)
        except (SyntaxError, ValueError, OSError) as error:
            why = getattr(error, "msg", error)
            raise Place(shown, getattr(error, "lineno", 1) or 1).error(f"not Python: {why}") from None

    def _compile(self, node: Node, publishes: bool, in_setup: bool) -> None:
        """Macros that depend on where the code is used stand for any name."""
        macros = Macros({}, self._rd.macros, lambda name: f"macro_{name}")
        node = _without_arguments(node, self._rd.macros)
        is_python = node.tag == "code" or (node.tag == "script" and node.get("lang") == "python")
        if is_python and in_setup:
            python.compiled(python.statements(node, macros, "vars"), node.place)
        elif is_python or (publishes and node.tag == "codeItems"):
            python.compiled(ast.Module([python.function(node, macros, "vars", [])], []), node.place)
        elif node.tag in ("var", "map", "bind", "par") and node.text.strip() and not node.children:
            python.expression(node, macros, "vars")

    def _find_missing(self, trees: Sequence[ast.AST], file: str) -> None:
        library = self._rd.loader.library
        meanings = dict(pair for tree in trees for node in ast.walk(tree) for pair in _imported(node))
        for tree in trees:
            nodes = list(ast.walk(tree))
            assigned = {
                each.id for each in nodes if isinstance(each, ast.Name) and type(each.ctx) is ast.Store
            }
            for node in nodes:
                if isinstance(node, ast.Attribute | ast.Name) and re.fullmatch(
                    r"[\w.]+", name := ast.unparse(node)
                ):
                    first, dot, rest = name.partition(".")
                    dotted = meanings.get(first, first) + dot + rest
                    if first not in assigned and library.missing(dotted):
                        place = Place(file, getattr(node, "lineno", 1))
                        self._problems.setdefault(place, Finding(place, f"{dotted} is not supported"))


def survey(path: str, inputs: str | None = None, authority: str = "example.org") -> Survey:
    try:
        return Survey(load(path, inputs, authority, runs_code=False))
    except DescriptorError as error:  # that it cannot be read is the answer, and no mistake of usage
        raise RowmillError(str(error)) from None


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.ImportFrom | ast.Import):
        package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            if alias.asname or package:
                yield alias.asname or alias.name, package + alias.name


def _without_arguments(node: Node, macros: Macros) -> Node:
    """Remove from a node's text the arguments of the macros that are not known here."""

    def shortened(call: re.Match[str]) -> str:
        return call[0] if call[1] in macros.own else f"\\{call[1]}"

    return structs.replace(node, text=re.sub(r"\\(\w\w+)(?:\{[^{}\n]*\})+", shortened, node.text))


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
