"""Polars takes objects and arrays apart as Python does."""

import json
import random

import polars as pl
import pytest

from rowmill.model import frames
from rowmill.model.schema import Field
from rowmill.schema import json_parts
from rowmill.schema.caster import no_note
from rowmill.schema.casts import Cells
from rowmill.schema.children import FieldChecker

HOME = Field("home", "object", fields=(Field("city", "string"), Field("since", "date")))
TAGS = Field("tags", "array", array_item=Field("tags", "any"))
WHO = Field("who", "object", fields=(Field("id", "integer"), HOME, TAGS, Field("never", "number")))
ODD = [None, "x", 1.5, 'a,]"é', [], {}, [[1, "]"], {"a": None}], "[1]", '{"city": "Rome"}']


def person(chance, odd):
    def some(value):
        return chance.choice(odd) if chance.random() < 0.1 else value

    home = {"city": some("Oslo"), "since": some("2024-01-31"), "floor": 3}
    tags = [some(number) for number in range(chance.randrange(3))]
    members = {"id": some(7), "home": some(home), "tags": some(tags), "other": 1}
    return some({key: value for key, value in members.items() if chance.random() < 0.9})


@pytest.mark.parametrize(
    "odd", [ODD, [{"ID": 1}, {"id": 2}], [[[[[[[1]]]]]]]], ids=["odd", "respelt", "deep"]
)
def test_children_are_checked_alike_in_a_batch_of_any_size(odd, monkeypatch):
    chance = random.Random(1)
    people = [person(chance, odd) for _ in range(600)]
    people = [each for each in people if not isinstance(each, str)]
    quick = FieldChecker(WHO).check(Cells.of_column(frames.json_of(people)), no_note)
    monkeypatch.setattr(json_parts, "MIN_VECTORISED", 10**6)
    texts = pl.Series([None if each is None else json.dumps(each) for each in people])
    slow = FieldChecker(WHO).check(Cells(texts), no_note)
    assert frames.to_values(quick.values) == frames.to_values(slow.values)
    assert quick.extras == slow.extras
    assert {at: fault.kind for at, fault in quick.faults.items()} == {
        at: fault.kind for at, fault in slow.faults.items()
    }
