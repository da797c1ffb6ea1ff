"""One event gives one line, in every language."""

import json
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from rowmill.shuttle.generation import LANGUAGES
from rowmill.shuttle.running import convert_logs
from tests.shuttle.generation import expected, harness
from tests.shuttle.generation.edges import SUITES

by_value = partial(json.loads, parse_int=Decimal, parse_float=Decimal)


@pytest.fixture(scope="module", params=[(lang, name) for lang in LANGUAGES for name in SUITES], ids="-".join)
def ran(request, tmp_path_factory):
    lang, name = request.param
    return SUITES[name], harness.results(lang, SUITES[name], tmp_path_factory.mktemp(lang))


def test_lines_are_those_of_the_wire_format(ran):
    (schema, cases), results = ran
    for case, result in zip(cases, results, strict=True):
        assert result.line == expected.line(schema, case)


def test_client_json_holds_the_same_values(ran):
    (schema, cases), results = ran
    for case, result in zip(cases, results, strict=True):
        assert by_value(result.client_json) == by_value(expected.client_json(schema, case))


def test_fields_that_held_nan_or_infinity_are_named(ran):
    (schema, cases), results = ran
    assert [result.non_finite for result in results] == [expected.non_finite(schema, case) for case in cases]


def test_client_json_is_converted_to_the_same_lines(ran):
    (schema, _), results = ran
    header, body = (tuple(replace(f, encrypt=False) for f in part) for part in (schema.header, schema.body))
    Path("logs.jsonl").write_bytes("".join(f"{result.client_json}\n" for result in results).encode())
    convert_logs(replace(schema, header=header, body=body), "logs.jsonl", "logs.tsv", max_rejects=0)
    assert Path("logs.tsv").read_bytes().decode().split("\n") == [*(result.line for result in results), ""]
