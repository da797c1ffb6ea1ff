"""Converting a field from one unit to another."""

from functools import cache
from math import isclose
from typing import Annotated

import polars as pl
from astropy import units
from msgspec import Meta, field

from rowmill.config.document import Setting
from rowmill.config.options import Options, parse_options
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Step
from rowmill.model.reject import Fault
from rowmill.model.schema import Constraints, Field, Schema
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells
from rowmill.schema.numbers import FLOAT_DIGITS
from rowmill.steps.fields import FieldStep

_EVERYDAY = {"degC": "deg_C", "°C": "deg_C", "celsius": "deg_C", "degF": "deg_F", "°F": "deg_F"}
_EVERYDAY |= {"fahrenheit": "deg_F", "mph": "mi/h", "kph": "km/h", "in": "inch", "lbs": "lb", "kWh": "kW h"}


class ConvertOptions(Options, frozen=True):
    field_name: Annotated[str, Meta(description="The field to convert.")] = field(name="field")
    to: Annotated[str, Meta(description="The new unit.")]
    unit: Annotated[str | None, Meta(description="Default: the schema's unit.")] = field(
        name="from", default=None
    )


class Convert(FieldStep):
    """Converts a field of numbers to another unit."""

    Options = ConvertOptions

    def __init__(self, name: str, to: str, unit: str | None = None) -> None:
        super().__init__("convert", [name])
        self._to, self._from = to, unit
        _conversion(unit or to, to)

    @classmethod
    def from_file(cls, setting: Setting) -> "Convert":
        chosen = parse_options(ConvertOptions, setting.mapping(), "convert")
        return cls(chosen.field_name, chosen.to, chosen.unit)

    def definition(self) -> tuple[object, ...]:
        return "convert", self._names, self._to, self._from

    def prepare(self) -> None:
        super().prepare()
        self._caster = Caster()

    def process(self, batch: Batch) -> Batch:
        (name,) = self.find(batch).values()
        known = batch.schema and batch.schema.field(name)
        if not (unit := self._from or (known and known.unit)):
            raise RowmillError(
                Public(f"{self.label}: {name} has no unit: give one with from, or in the schema")
            )
        cells = Cells.of_column(batch.series([name])[name])
        numbers, faults = self._caster.cast(Field(name, "number", float_number=True), cells, batch.warn)
        scale, offset = _conversion(unit, self._to)
        # The factors are inexact in their last digit: unrounded, 212 °F would be 100.00000000000006 °C.
        result = ((numbers * scale + offset).round(10) if offset else numbers * scale).round_sig_figs(
            FLOAT_DIGITS
        )
        result = pl.select(pl.when(numbers.is_finite()).then(result + 0.0).otherwise(numbers)).to_series()
        overflow = (numbers.is_finite() & ~result.is_finite()).arg_true()
        batch.put({name: result})
        batch.reject(faults | dict.fromkeys(overflow, Fault(f"too large in {self._to}", name)))
        if batch.schema and known:
            changed = Field(
                name, "number", unit=self._to, constraints=Constraints(known.constraints.required)
            )
            fields = tuple(changed if each is known else each for each in batch.schema.fields)
            batch.schema = Schema(fields, batch.schema.primary_key)
        return batch


@cache
def _conversion(old: str, new: str) -> tuple[float, float]:
    """A scale and an offset."""
    with units.imperial.enable():
        try:
            source, target = (units.Unit(_EVERYDAY.get(name, name)) for name in (old, new))
        except ValueError as error:
            hint = str(error).partition("Did you mean")[2].partition("?")[0]
            names = old if old == new else f"{old} or {new}"
            advice = f": did you mean{hint}?" if hint else ""
            raise UsageError(Public(f"{names} is not a unit{advice}")) from None
        try:
            zero, one, far = (
                float(source.to(target, value, units.temperature())) for value in (0.0, 1.0, 1e9)
            )
        except units.UnitsError:
            raise UsageError(
                Public(f"cannot convert {old} to {new}: they measure different things")
            ) from None
    scale = (far - zero) / 1e9 if zero else one
    if not isclose(zero + scale, one, rel_tol=1e-9) or not isclose(zero + scale * 1e9, far, rel_tol=1e-9):
        raise UsageError(
            Public(f"cannot convert {old} to {new}: rowmill converts only by a factor and an offset")
        )
    return scale, zero


def convert(field: str, *, to: str, unit: str | None = None) -> Step:
    """Return the step that converts a field from `unit`, by default its schema's, to another."""
    return Convert(field, to, unit)
