"""Runs a load, and compares what an output holds with the records that it should hold."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

import rowmill
from tests.parity.inputs import INPUTS, columns
from tests.parity.kinds import KINDS, to_json
from tests.parity.outputs import OUTPUTS, new_name, read_jsonl


@dataclass
class Result:
    rows: list
    rejects: list
    report: rowmill.Report


def load(inputs, sink="jsonl", server=None, **settings):
    """Loads `inputs` into a new output, checks that the report balances, and reads everything back."""
    address = OUTPUTS[sink].new_address(server)
    report = rowmill.load(inputs, address, rejects=f"{new_name()}.rejects.jsonl", **settings)
    rows = OUTPUTS[sink].read(address)
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    assert (report.delivered, report.rejected) == (len(rows), len(rejects))
    assert report.read + report.added == report.delivered + report.rejected + report.dropped
    return Result(rows, rejects, report)


def load_from(source, records, sink="jsonl", server=None, **settings):
    own = INPUTS[source].settings(records)
    steps = [*own.get("steps", ()), *settings.get("steps", ())]
    return load(INPUTS[source].make(records, new_name()), sink, server, **own | settings | {"steps": steps})


def assert_same_values(rows, expected, source, sink="jsonl"):
    """Requires the expected values in the expected order, whether the output holds them typed or as text."""
    output = OUTPUTS[sink]
    keeps_empty_text = output.has_empty_text and INPUTS[source].has_empty_text
    if not output.is_json:
        names = columns(expected)
        expected = [{name: record.get(name) for name in names} for record in expected]
    assert len(rows) == len(expected)
    for row, record in zip(rows, expected, strict=True):
        assert sorted(row) == sorted(record)
        for field, value in record.items():
            cell = row[field]
            if not keeps_empty_text and cell in (None, ""):
                assert value in (None, ""), (field, record)
            elif value is None or cell is None:
                assert cell is value, (field, record)
            elif field == "mixed":
                # As text, because True == 1 in Python.
                restored = cell if output.is_json else KINDS[field].parse(cell)
                assert _sorted_json(restored) == _sorted_json(value), (field, record)
            else:
                assert _restore(field, cell, value) == value, (field, record)


def assert_types(rows, fields, sink):
    """Requires each of `fields` to have the type that the sink has for its kind."""
    for field in fields:
        allowed = OUTPUTS[sink].types.get(field, str)
        for row in rows:
            assert row.get(field) is None or isinstance(row[field], allowed), (field, row[field])


def _sorted_json(value):
    if isinstance(value, dict):
        return {key: _sorted_json(value[key]) for key in sorted(value)}
    return [_sorted_json(item) for item in value] if isinstance(value, list) else to_json(value)


def _restore(field, cell, value):
    """Undoes the spelling that an output gave to a cell, so that it compares with `value`."""
    if isinstance(cell, str):
        return KINDS[field].parse(cell) if field in KINDS else type(value)(cell)
    if isinstance(value, float) and isinstance(cell, Decimal):
        return float(cell)
    if isinstance(value, Decimal) and isinstance(cell, float):
        return Decimal(repr(cell))
    if type(value) is date and isinstance(cell, datetime) and cell.time() == time():
        return cell.date()  # A workbook has one type for dates and timestamps.
    return cell
