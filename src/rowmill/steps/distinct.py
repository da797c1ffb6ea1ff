"""The step that keeps the first record of each key."""

import json
from collections import Counter
from collections.abc import Sequence
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

import polars as pl

from rowmill.config.document import Setting
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.report import Report
from rowmill.schema import cells
from rowmill.steps.fields import FieldStep
from rowmill.steps.key_index import KeyIndex

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_CANONICAL = r'^(?:0|-?[1-9][0-9]{0,18}|"[^\\]*"|true|false)$'


class Distinct(FieldStep):
    """Drops each record whose key an earlier record has. A record whose key is all empty repeats no other."""

    Options = list[str]
    spec = StepSpec(ordered="must see every record to find those that repeat", replays=True)

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__("distinct", dict.fromkeys(names))
        if not names:
            raise UsageError("distinct needs at least one field")

    @classmethod
    def from_file(cls, setting: Setting) -> "Distinct":
        return cls(setting.texts(list[str]))

    def definition(self) -> tuple[object, ...]:
        return "distinct", self._names

    def prepare(self) -> None:
        self._seen = KeyIndex(encrypted=True)

    def process(self, batch: Batch) -> Batch:
        with batch.looking():
            keys = self._keys(batch)
        if keyless := keys.null_count():
            batch.stats["keyless"] += keyless
        batch.drop((~self._seen.add_new(keys)).arg_true().to_list())
        return batch

    def summarise(self, stats: Counter[str], report: Report) -> None:
        super().summarise(stats, report)
        if stats["keyless"]:
            names = ", ".join(self._names)
            report.findings.append(
                Public(f"distinct: kept all {stats['keyless']:,} records that have no {names}")
            )

    def _keys(self, batch: Batch) -> pl.Series:
        """Return each record's key, which is null if every part of it is empty."""
        batch.series(self._names)  # it may reject, which must not happen between two parts
        paths = {name: column for name in self._names if (column := self.path_in(batch, name)) is not None}
        self.find(batch, plain := [name for name in self._names if name not in paths])
        columns = [
            *batch.series(plain).values(),
            *(each.spread(len(batch)).values for each in paths.values()),
        ]
        if len(columns) == 1:
            return _comparable(columns[0])
        parts = frames.frame_of({str(number): _comparable(column) for number, column in enumerate(columns)})
        joined = pl.concat_str(pl.all().cast(pl.String).fill_null("null"), separator=",")
        return parts.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined)).to_series()


def _comparable(column: pl.Series) -> pl.Series:
    """Return a key that is equal for equal values, whatever type the batch holds them in. Null if empty."""
    if column.dtype == pl.Int64:
        return column
    texts = frames.comparable(frames.to_json(column))
    if column.dtype != pl.String and len(indexes := (~texts.str.contains(_CANONICAL)).arg_true()):
        found, codes = cells.distinct(texts.gather(indexes))
        decoded = (json.loads(text, parse_float=Decimal, parse_int=Decimal) for text in found.to_list())
        texts = texts.clone().scatter(indexes, pl.Series(list(map(_canonical, decoded))).gather(codes))
    return cells.only((texts != "null") & (texts != '""'), texts)


def _canonical(value: Any) -> str:
    """Return JSON in which 1.0 is 1, and an object's keys are sorted."""
    if isinstance(value, Decimal):
        if value.is_zero() or (value == value.to_integral_value() and value.adjusted() < 40):
            return str(int(value))
        return str(value.normalize(_EXACT))
    if isinstance(value, list):
        return f"[{','.join(map(_canonical, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_canonical(key)}:{_canonical(value[key])}" for key in sorted(value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def distinct(*names: str | Sequence[str]) -> Step:
    """The step that keeps the first record of each key, and counts the others as dropped."""
    return Distinct([name for each in names for name in ([each] if isinstance(each, str) else each)])
