"""The records of one data element, through its rowfilters and makes, to batches."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from rowmill.connectors.files.unchanged import Unchanged
from rowmill.descriptors.data import Data, Make
from rowmill.descriptors.failures import failure, fault_of, placed
from rowmill.descriptors.grammars.base import Item, Reading, Warn, WarningCounter
from rowmill.descriptors.grammars.embedded import CodeGrammar
from rowmill.descriptors.library.signals import IgnoreThisRow, SkipThis
from rowmill.descriptors.rowmaker import Rowmaker
from rowmill.descriptors.site import Unsupported
from rowmill.descriptors.targets import Block, Detached, Target
from rowmill.descriptors.triggers import Bailed, Record
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.reject import Fault, Layout
from rowmill.steps.row_spill import RowSpill

Filter = Callable[[Record, Any], Iterable[Record]]
Batches = Iterator[Batch | None]
"""None has the sinks take all that came before, so that a script finds it in the database."""

FIRST_BLOCK, MAX_BLOCK = 64, 8192
BLOCK_BYTES = 4 << 20
MAX_HELD_ROWS = 8192
"""How many of the rows that rowfilters make of one record may wait in memory."""


class _Lane(Struct, eq=False):
    """One make."""

    make: Callable[[Record], tuple[Any, ...]]
    maker: Rowmaker
    target: Target


class Feeder:
    """A sourceDone script has it as `feeder`."""

    def __init__(
        self,
        data: Data,
        targets: dict[str, Target],
        block: Block,
        warn: Warn,
        *,
        redacts: bool,
        limit: int | None,
    ) -> None:
        assert data.parsing
        self._redacts = redacts
        self._left = limit
        """How many more records may be read."""
        self._data, self._parsing, self._grammar = data, data.parsing, data.parsing.grammar
        self._targets, self._block, self._warn = targets, block, warn
        self._size, self._keys = FIRST_BLOCK, data.use.keys()
        self._seen: set[str] = set()
        self._warning_counter = WarningCounter(warn)
        if isinstance(self._grammar, CodeGrammar):
            self._grammar.start()
        self._filter = _chained([each.start(self._grammar) for each in self._parsing.filters])
        self._get_fields = self._parsing.source_fields and self._parsing.source_fields.start(self._grammar)
        lanes = [(make, self._lane(make, make.rowmaker)) for make in data.makes if make.rowmaker]
        self._lanes = [lane for make, lane in lanes if not make.takes_parameters]
        self._parameter_lanes = [lane for make, lane in lanes if make.takes_parameters]
        self._roles: dict[Any, list[_Lane]] = {}
        for make, lane in lanes:
            if not make.takes_parameters:
                self._roles.setdefault(make.role, []).append(lane)
        self._parmakers = [self._lane(make, make.parmaker) for make in data.makes if make.parmaker]
        self._watchful = [lane.maker for lane in self._lanes[1:] if lane.maker.ignores]
        fed = self._lanes if self._grammar.sources_name_keys else []
        self._expected = {key for lane in fed for key in lane.target.unfed.values()}
        self._lacking: dict[str, tuple[int, str]] = {}
        """For each of those keys, how many sources have lacked it, and the first of them."""

    def _lane(self, make: Make, maker: Rowmaker) -> _Lane:
        target = self._targets[make.table.id]
        alone = sum(each.table is make.table for each in self._data.makes) == 1
        function, deferred = maker.start(target, alone and "addRow" not in self._data.use.names)
        if maker is make.rowmaker:
            target.maker, target.deferred = maker, deferred
            sources = {name: rule.source for name, rule in maker.rules.items() if rule.source and alone}
            target.unfed = {name: key for name, key in sources.items() if key not in self._data.use.written}
        return _Lane(function, maker, target)

    @property
    def is_at_limit(self) -> bool:
        return self._left == 0

    def _within_limit(self, records: Iterator[Item]) -> Iterator[Item]:
        assert self._left is not None
        for item in islice(records, self._left):
            self._left -= 1
            yield item

    def read(self, token: Any, name: str) -> Batches:
        """One source."""
        reading = Reading(self._grammar, token, name, self._keys, self._warning_counter)
        self._block.begin(name)
        self._line = 0
        try:
            yield from self._run_scripts("newSource", token)
            # A token is a path, or any other thing that the descriptor lists.
            with Unchanged.since_now(name, str(token)).reading():
                was_read = yield from self._read(reading)
            if was_read and not self.is_at_limit:
                yield from self._run_scripts("sourceDone", token, self)
        except SkipThis as skip:
            where = f"{name} from line {self._line:,}" if self._line else name
            self._warn("skipped by SkipThis", [f"{where} ({skip})" if str(skip) else where])

    def _read(self, reading: Reading) -> Generator[Batch | None, None, bool]:
        """False if the source as a whole is rejected."""
        grammar, name = self._grammar, reading.source_name
        all_records = grammar.records(reading)
        records = all_records if self._left is None else self._within_limit(all_records)
        try:
            self._parser = grammar.iterator(reading) if isinstance(grammar, CodeGrammar) else reading
            self._fields = dict(self._get_fields(reading.sourceToken, self._data)) if self._get_fields else {}
            parameters = grammar.parameters(reading) | self._fields | {"parser_": self._parser}
            first = next(records, None)
        except Unsupported as error:
            raise failure(error, grammar.place_of(error), f"reading {name}") from error
        except (SkipThis, RowmillError):
            raise
        except Exception as error:
            fault = fault_of(error, grammar.place_of(error))
            row = self._block.add({"source": name}, 1)
            for target in {lane.target: None for lane in [*self._lanes, *self._parameter_lanes]}:
                reason = f"the source cannot be read: {fault.reason}"
                target.faults.append(
                    (row, Fault(reason, None, fault.detail, has_secret_reason=fault.has_secret_reason))
                )
            return False
        try:
            yield from self._use_parameters(parameters)
            if first is not None and not self._lanes:
                yield from self._drop_all(chain([first], records), reading)
            elif first is not None:
                yield from self._lay_out(reading.layout)
                yield from self._feed(first, records, reading)
        except Exception as error:  # the rest of the source is out of reach, so it cannot be set aside
            if isinstance(error, SkipThis | RowmillError) and not isinstance(error, Unsupported):
                raise
            what = f"reading {name} past record {self._line:,}"
            raise failure(error, grammar.place_of(error), what) from error
        finally:
            if isinstance(all_records, Generator):
                all_records.close()
        return True

    def _use_parameters(self, parameters: Record) -> Batches:
        for lane in (*self._lanes, *self._parameter_lanes, *self._parmakers):
            lane.maker.parameters = parameters
        if not (self._parmakers or self._parameter_lanes):
            return
        row = self._block.add(dict(parameters), 1)
        for lane in self._parmakers:
            try:
                for name, value in dict(lane.make(parameters)).items():
                    lane.target.setParams({name: value}, raiseOnBadKeys=False)
            except IgnoreThisRow:
                pass
            except SkipThis:
                raise
            except Exception as error:
                lane.target.faults.append((row, lane.maker.fault(error)[0]))
        self._seen.update(parameters)
        self._offer(parameters, row, self._parameter_lanes)
        if len(self._block.raws) >= self._size:
            yield from self.flush()

    def _lay_out(self, layout: Layout) -> Batches:
        if layout != self._block.layout:
            yield from self.flush()
            self._block.layout = layout

    def _drop_all(self, records: Iterator[Item], reading: Reading) -> Batches:
        """No make takes rows, as where a source is read only for its parameters."""
        count, targets = 0, list(self._targets.values())[:1]
        for self._line, raw, _ in records:
            count += 1
            for target in targets:
                target.dropped.append(self._block.add(raw, self._line))
            if len(self._block.raws) >= self._size:
                yield from self.flush()
        self._warn("records that no make takes", [f"{count:,} of {reading.source_name}"])

    def _feed(self, first: Item, records: Iterator[Item], reading: Reading) -> Batches:
        raws, lines, parser, fields = self._block.raws, self._block.lines, self._parser, self._fields
        filtered, ignores, offer = self._filter, self._parsing.ignores, self._offer
        dispatches, lanes, count, looks = self._grammar.isDispatching, self._lanes, 0, True
        for reading.recNo, (self._line, raw, record) in enumerate(chain([first], records)):
            if count >= self._size or len(raws) >= self._size:
                yield from self.flush()
                count = 0
            row = len(raws)
            raws.append(raw)
            lines.append(self._line)
            if type(record) is Fault:
                self._reject(row, record, self._lanes)
                continue
            if dispatches:
                role, record = record
                if (lanes := self._roles.get(role)) is None:  # type: ignore[assignment]
                    fault = placed("no make has its role", None, repr(role), self._data.node.place)
                    self._reject(row, fault, self._lanes[:1])
                    continue
            before, spill = count, None
            try:
                for made in filtered(record, parser) if filtered else (record,):
                    if ignores and ignores(made):
                        continue
                    count += 1
                    made["parser_"] = parser
                    if fields:
                        made.update(fields)
                    if looks:
                        self._look_at(made, reading.source_name)
                        looks = dispatches
                    offer(made, row, lanes)
                    if filtered and (count - before) % MAX_HELD_ROWS == 0:  # the record may yet fail
                        spill = spill or RowSpill[Detached](encrypted=self._redacts)
                        spill.add(self._detach(row))
            except Exception as error:
                if not isinstance(error, IgnoreThisRow):
                    if spill and isinstance(error, SkipThis):
                        yield from self._release(spill, row)
                    elif spill:
                        spill.close()
                    self._filter_failed(error, row, lanes, count > before, reading)
                    continue
            if spill:
                yield from self._release(spill, row)
            if count == before:
                for target in {lane.target: None for lane in lanes}:
                    target.dropped.append(row)

    def _detach(self, row: int) -> list[Detached]:
        return [target.detach(row) for target in self._targets.values()]

    def _release(self, spill: RowSpill[Detached], row: int) -> Batches:
        """Passes on, block by block, the rows of a record that has come through its rowfilters."""
        raw, last = self._block.raws[row], self._detach(row)
        with closing(spill):
            for number, block in enumerate(chain(spill, [last])):
                if number:  # the record has been counted as read
                    row = self._block.add(raw, self._line, made=True)
                for target, own in zip(self._targets.values(), block, strict=True):
                    target.attach(row, own)
                yield from self.flush()

    def _look_at(self, record: Record, source: str) -> None:
        self._seen.update(record)
        for key in self._expected.difference(record) if self._expected else ():
            count, first = self._lacking.get(key, (0, source))
            self._lacking[key] = count + 1, first

    def _offer(self, record: Record, row: int, lanes: Sequence[_Lane]) -> None:
        if self._watchful:
            given = set(record)
            for maker in self._watchful:
                maker.given = given
        for lane in lanes:
            target = lane.target
            try:
                target.waiting.append(lane.make(record))
                target.rows.append(row)
            except IgnoreThisRow:
                target.dropped.append(row)
            except SkipThis:
                for later in lanes[lanes.index(lane) :]:
                    later.target.dropped.append(row)
                raise
            except Bailed:
                raise
            except Exception as error:
                fault, spoils_vars = lane.maker.fault(error)
                self._reject(row, fault, lanes[lanes.index(lane) :] if spoils_vars else [lane])
                if spoils_vars:
                    return

    def _filter_failed(
        self, error: Exception, row: int, lanes: Sequence[_Lane], has_rows: bool, reading: Reading
    ) -> None:
        if isinstance(error, SkipThis):
            for target in () if has_rows else {lane.target: None for lane in lanes}:
                target.dropped.append(row)
            raise error
        if isinstance(error, RowmillError):
            raise RowmillError(
                Message("{}, line {}: {}", Public(reading.source_name), Public(f"{self._line:,}"), error),
                error.traceback,
            ) from error
        place = next((each.place for each in self._parsing.filters), self._grammar.node.place)
        if isinstance(error, TypeError) and error.__traceback__ and not error.__traceback__.tb_next:
            fault = placed("a rowfilter must yield dicts", None, "", place)
        else:
            fault = fault_of(error, place)
        for lane in lanes:
            lane.target.forget(row)
        self._reject(row, fault, lanes)

    def _reject(self, row: int, fault: Fault, lanes: Sequence[_Lane]) -> None:
        for target in {lane.target: None for lane in lanes}:
            target.faults.append((row, fault))

    def _run_scripts(self, moment: str, *arguments: Any) -> Batches:
        for make in self._data.makes:
            for script in make.scripts:
                if script.moment == moment:
                    if self._data.rd.site.sessions:
                        yield from self.flush()
                        yield None
                    script.run(self._targets[make.table.id], self._warn, *arguments)

    def add(self, data: Record) -> None:
        row = self._block.add(dict(data), self._line, made=True)
        self._offer({"parser_": self._parser, **data}, row, self._lanes)

    def flush(self) -> Batches:
        rows = max(len(self._block.raws), *(len(target.rows) for target in self._targets.values()), 1)
        size = self._block.bytes_each() * len(self._block.raws)
        for batch in batches(self._block, self._targets.values()):
            size += batch.frame.estimated_size()  # type: ignore[assignment]
            yield batch
        self._size = max(min(BLOCK_BYTES * rows // max(size, 1), MAX_BLOCK, 8 * self._size), 1)

    def finish(self) -> Batches:
        yield from self.flush()
        for target in self._targets.values():
            unfed = [
                name for name, key in target.unfed.items() if key not in self._seen and target.has_had_rows
            ]
            self._warn(Public(f"columns of {target.declared.name} that no input key feeds"), unfed)
        for key in sorted(self._seen.intersection(self._lacking)):
            count, first = self._lacking[key]
            others = f" and {count - 1:,} more" * (count > 1)
            self._warn("keys that only some sources have", [f"{key} (not in {first}{others})"])
        self._warning_counter.report()


def batches(block: Block, targets: Iterable[Target]) -> list[Batch]:
    origin, made = block.take()
    return [batch for target in targets if (batch := target.batch(origin, made)) is not None]


def _chained(filters: Sequence[Filter]) -> Filter | None:
    if len(filters) <= 1:
        return filters[0] if filters else None
    first, rest = filters[0], _chained(filters[1:])
    assert rest

    def both(record: Record, parser: Any) -> Iterator[Record]:
        for made in first(record, parser):
            try:  # noqa: SIM105  # this costs nothing, unlike `suppress`
                yield from rest(made, parser)
            except IgnoreThisRow:
                pass

    return both
