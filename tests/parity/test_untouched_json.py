"""What no step changes in JSON Lines stays as it was written."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from tests.parity.kinds import quick
from tests.parity.outputs import new_name
from tests.parity.steps import STEPS
from tests.support import running

NUMBERS = ["1.10", "1.0", "1E3", "1e-07", "-0.0", "12345678901234567.89", "0.1000000000000000055", "9" * 45]
OTHERS = ['"\\u00e9\\/\\ud83d\\ude00"', '"é"', "null", "[ 1.50 ,{ } ]", '{"b":1,"a":2.50,"b":3}']


@st.composite
def lines(draw):
    """Lines whose `id` counts from 0, with every spelling above, and any spacing and order of keys."""
    shuffler = draw(st.randoms(use_true_random=True))
    result = []
    for number, value in enumerate(draw(st.permutations(NUMBERS + OTHERS))):
        space = shuffler.choice(["", " ", "\t", "  "])
        members = [f'"id"{space}:{number}', f'"v":{space}{value}', f'"\\u006b{number}":true']
        shuffler.shuffle(members)
        result.append(("{" + space + f"{space},".join(members) + "}").encode())
    return result


def delivered_lines(given_lines, steps):
    source, output = f"{new_name()}.jsonl", f"{new_name()}.jsonl"
    running.write(source, given_lines)
    assert rowmill.load(source, output, steps=steps).rejected == 0
    return Path(output).read_bytes().split(b"\n")[:-1]


@quick
@given(lines())
def test_a_line_is_delivered_byte_for_byte(given_lines):
    assert delivered_lines(given_lines, []) == given_lines


@quick
@given(lines())
def test_a_line_that_a_filter_keeps_is_delivered_byte_for_byte(given_lines):
    assert delivered_lines(given_lines, [rowmill.filter("id % 2 = 0")]) == given_lines[::2]
    assert delivered_lines(given_lines, [rowmill.filter("id % 2 = 1")]) == given_lines[1::2]


@pytest.mark.parametrize("step", STEPS)
def test_untouched_numbers_keep_their_digits_and_absent_keys_stay_absent(step):
    start = '{"id": 1, "city": "Oslo", "amount": 1'
    values = [*NUMBERS, *(f'{{"deep":[{number}]}}' for number in NUMBERS), "null"]
    given_lines = [f'{start}, "code": {value}}}'.encode() for value in values] + [f"{start}}}".encode()]

    *with_key, without_key = delivered_lines(given_lines, STEPS[step].steps())

    for line, value in zip(with_key, values, strict=True):
        compact = line.decode().replace(" ", "")
        assert f'"code":{value},' in compact or f'"code":{value}}}' in compact
    assert b"code" not in without_key


def test_move_does_not_import_polars():
    running.write("in.jsonl", running.records(3))
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}

    result = running.rowmill("move", "--input-url", "in.jsonl", "--output-url", "out.jsonl", env=environment)

    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert Path("out.jsonl").read_bytes() == Path("in.jsonl").read_bytes()
    assert "msgspec" in imported
    assert "polars" not in imported
