"""The order of an import: tables are made, sources are read, and scripts run between."""

from __future__ import annotations

from collections.abc import Sequence

from rowmill.descriptors import vocabulary
from rowmill.descriptors.data import Data, Make
from rowmill.descriptors.dbapi.script_session import script_session
from rowmill.descriptors.descriptor import Descriptor
from rowmill.descriptors.document import DescriptorError
from rowmill.descriptors.failures import failure
from rowmill.descriptors.feeding import Batches, Feeder, batches
from rowmill.descriptors.grammars.base import Warn
from rowmill.descriptors.repeats import Repeats
from rowmill.descriptors.scripts import NOT_RUN
from rowmill.descriptors.sources import find_sources, skips_stored, without_stored
from rowmill.descriptors.tables import TableDef
from rowmill.descriptors.targets import Block, Target
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.tables import Session, Table


def chosen(rd: Descriptor, ids: Sequence[str]) -> list[Data]:
    """The data that are named, or else all that are not `auto="False"`; then those that they recreate."""
    vocabulary.check(rd.node)
    named = {data.id: data for data in rd.dds if data.id}
    for name in ids:
        if name not in named:
            raise UsageError(f"{rd.node.place.file} has no data {name}: {suggestion(name, named)}", "data")
    found = [named[name] for name in dict.fromkeys(ids)] or [
        data for data in rd.dds if data.node.flag("auto", True)
    ]
    if not found:
        hint = f"name one of {', '.join(named)}" if named else "it has no <data>"
        raise UsageError(f"{rd.node.place.file} imports nothing by itself: {hint}", "data")
    for data in found:
        for after in data.node.all("recreateAfter"):
            reference = after.text.strip()
            if not reference.startswith(("//", "__system__/")):  # those only publish
                later = rd.element(data.rd.find(reference, after.place))
                if not isinstance(later, Data):
                    raise after.error(f"{reference} is not a <data>")
                found += [] if later in found else [later]
    return found


class Import:
    """Making one compiles all that it needs, and finds the sources."""

    def __init__(self, plan: Sequence[Data], warn: Warn, redacts: bool, limit: int | None) -> None:
        """With a `limit`, each data reads only so many records of its sources."""
        self._plan, self.warn, self.redacts, self.limit = plan, warn, redacts, limit
        if limit and any(data.sources and skips_stored(data.sources) for data in plan):
            raise UsageError(
                "--limit may load a part of a source, and ignoreSources would then skip the rest for good: "
                "leave out --limit",
                "limit",
            )
        self._definitions: dict[str, TableDef] = {}
        self.tables: dict[str, Table] = {}
        for data in plan:
            for make in data.makes:
                self._declare(make)
        try:
            self.sources = [
                find_sources(data.sources, data.rd, warn) if data.sources else [] for data in plan
            ]
        except DescriptorError as error:  # the descriptor may be right, and the files missing
            raise RowmillError(str(error)) from None
        self.done = 0
        """Sources that have been read."""
        self.repeats: dict[str, Repeats] = {}
        """For each table that has been made."""

    def _declare(self, make: Make) -> None:
        definition = make.table
        if self._definitions.setdefault(definition.id, definition) is not definition:
            raise make.node.error(f"two tables of one import are called {definition.id}: import them apart")
        if definition.id not in self.tables:
            if not definition.columns and definition.viewStatement is None:
                raise definition.node.error(f"{definition.id} has no columns")
            self.tables[definition.id] = table = definition.declared()
            table.params = {param.name: param.value for param in definition.params}

    def run(self) -> Batches:
        for number, data in enumerate(self._plan):
            yield from _DataImport(self, data, self._plan[number + 1 :]).run(self.sources[number])


class _DataImport:
    def __init__(self, whole: Import, data: Data, later: Sequence[Data]) -> None:
        self._whole, self._data, self._warn, self._repeats = whole, data, whole.warn, whole.repeats
        self._later = {make.table.id for each in later for make in each.makes}
        self._replaced = {make.table.id: each for each in later if not each.updating for make in each.makes}
        self._sessions: list[Session] = data.rd.site.sessions
        self._block = Block(data.node.place.file)
        self._targets = {
            make.table.id: Target(make.table, whole.tables[make.table.id], self._block) for make in data.makes
        }

    def run(self, tokens: Sequence[str]) -> Batches:
        data = self._data
        yield None
        new = {name: self._prepare(target) for name, target in self._targets.items()}
        for make in data.makes:
            if new[make.table.id]:
                self._run_scripts([make], "preImport")
        if data.sources is not None:
            redacts, limit = self._whole.redacts, self._whole.limit
            feeder = Feeder(data, self._targets, self._block, self._warn, redacts=redacts, limit=limit)
            for token in without_stored(list(tokens), data.sources, data.rd, self._warn, data.updating):
                yield from self._admitted(feeder.read(token, data.rd.site.shown(token)))
                self._whole.done += 1
                if feeder.is_at_limit:
                    break
            yield from self._admitted(feeder.finish())
        yield from self._settle()
        yield from self._release()
        yield None
        for name, target in self._targets.items():
            if new[name]:
                self._run_scripts(self._makes_of(target), "preIndex")
                yield from self._settle()
                for session in self._sessions:
                    session.finish(target.declared)
                self._run_scripts(self._makes_of(target), "postCreation")
                yield from self._settle()
        yield from self._release()

    def _release(self) -> Batches:
        """Without a database to remember the keys, rows wait for later data that may replace them."""
        for name, target in self._targets.items():
            if self._sessions or name not in self._later or name in self._replaced:
                yield from self._kept(self._repeats[name].release())
                self._repeats[name] = Repeats(target.declared, self._whole.redacts)

    def _prepare(self, target: Target) -> bool:
        """True if the table is new."""
        table, makes = target.declared, self._makes_of(target)
        having = [session for session in self._sessions if session.exists(table)]
        exists = len(having) == len(self._sessions) if self._sessions else table.name in self._repeats
        keeps = self._data.updating
        if not (keeps and table.name in self._repeats):
            self._repeats[table.name] = Repeats(table, self._whole.redacts)
        if keeps and exists:
            return False
        if having and not keeps:
            self._run_scripts(makes, "beforeDrop")
            for session in having:
                session.drop(table)
        self._run_scripts(makes, "preCreation")
        for session in self._sessions:
            if not (keeps and session in having):
                session.create(table)
                self._make_view(target.tableDef, session)
        if table.is_view and not self._sessions:
            self._warn(NOT_RUN, [f"the view {table.name} ({target.tableDef.node.place})"])
        if table.temporary and not self._sessions:
            self._warn("temporary tables, whose rows only a database or a folder takes", [table.name])
        self._run_scripts(makes, "afterMeta")
        return True

    def _make_view(self, table: TableDef, session: Session) -> None:
        if (statement := table.viewStatement) is not None:
            try:
                script_session(session).run_script(table.macros.expanded(statement).text)
            except RowmillError as error:
                raise failure(error, statement.place, f"the view {table.id}") from error

    def _makes_of(self, target: Target) -> list[Make]:
        return [make for make in self._data.makes if make.table is target.tableDef]

    def _run_scripts(self, makes: Sequence[Make], moment: str) -> None:
        scripts = {script.node: (script, make) for make in makes for script in make.scripts}
        for script, make in scripts.values():
            if script.moment == moment:
                script.run(self._targets[make.table.id], self._warn)

    def _settle(self) -> Batches:
        """Delivers the rows that scripts have added."""
        if waiting := batches(self._block, self._targets.values()):
            yield from self._admitted(iter([*waiting, None]))

    def _admitted(self, made: Batches) -> Batches:
        for batch in made:
            if batch is None:
                yield None
            else:
                yield from self._kept(self._repeats[batch.origin.table or ""].admit(batch))

    def _kept(self, admitted: Batches) -> Batches:
        for batch in admitted:
            assert isinstance(batch, Batch)
            if len(batch) and (later := self._replaced.get(name := batch.origin.table or "")):
                self._warn(
                    'rows are lost to a later data that is not updating="True"',
                    [f"{later.label} rebuilds {name} after {self._data.label}"],
                )
                if not self._sessions:
                    batch.drop(range(len(batch)))
            yield batch
