"""Steps that take JSON apart by column give just what they give when each value is decoded in Python."""

import json
import random

import pytest

import rowmill
from rowmill.model import batch as batches
from rowmill.model import frames, json_columns, json_members, json_objects
from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Layout
from rowmill.schema import json_parts
from rowmill.support.keys import KeyRing
from tests.model.test_json_records import KEYS, Writer, described

RING = KeyRing([bytes(range(64))])


def nested_lines(chance):
    """Returns lines whose `who` is an object, and some keys that are in it and in its member `p`."""
    writer = Writer(chance)
    outer, inner = chance.sample([*KEYS, "p.id"], 2), chance.sample(KEYS, 2)
    home = writer.objects({name: writer.values(1) for name in inner})
    members = {name: writer.values(1) for name in outer}
    members["p"] = lambda: writer.values(1)() if writer.is_odd() else home()
    quoted = json.dumps(json.dumps({inner[0]: "x"}))
    members["note"] = lambda: quoted if writer.is_odd() else '"plain"'
    item = writer.values(1)

    def tags():
        return f"[{writer.comma.join(item() for _ in range(chance.randrange(3)))}]"

    writer.line = writer.objects(
        {"id": writer.values(0), "who": writer.objects(members), "tags": tags, "z": writer.values(0)}
    )
    return writer.lines(60), outer[0] or "p", inner[0] or "id"


def outcome(lines, step):
    batch = Batch(Origin("in", Layout("jsonl"), lines, len(lines)), range(len(lines)), lines=list(lines))
    step.prepare()
    try:
        batch = step.process(batch)
    except RowmillError as error:
        return [str(error)]
    text, fields = batch.part().json_text(), described(batch.part().fields())
    return [repr(each) for each in (text, fields, batch.dicts(), list(batch.rows), batch.rejects)]


STEPS = {
    "flatten": lambda outer, inner: rowmill.flatten("who"),
    "explode": lambda outer, inner: rowmill.explode("tags"),
    "member": lambda outer, inner: rowmill.select("id", f"who.{outer}"),
    "deep member": lambda outer, inner: rowmill.select("id", f"who.p.{inner}", "who.P.id"),
    "encrypt": lambda outer, inner: rowmill.encrypt(["z", inner], key_file=RING, allow_missing=True),
    "encrypt beside": lambda outer, inner: rowmill.encrypt("z", key_file=RING, allow_missing=True),
}


@pytest.mark.parametrize("name", STEPS)
def test_columns_give_what_decoded_values_give(name, monkeypatch):
    monkeypatch.setattr(json_columns, "FIRST_SAMPLE", 2)
    monkeypatch.setattr(json_members, "SAMPLE_LINES", 8)
    for seed in range(25):
        lines, outer, inner = nested_lines(random.Random(seed))
        outcomes = []
        for least in (1000, 1):
            monkeypatch.setattr(batches, "MIN_LINES_AS_COLUMNS", least)
            monkeypatch.setattr(json_objects, "MIN_OBJECTS", least)
            monkeypatch.setattr(json_parts, "MIN_VECTORISED", least)
            outcomes.append(outcome(lines, STEPS[name](outer, inner)))
        for exact, found in zip(*outcomes, strict=True):
            assert found == exact, f"seed {seed}"


def test_ordinary_objects_are_taken_apart_by_column():
    objects = [{"id": n, "home": {"city": "Oslo"}} if n % 5 else None for n in range(2000)]
    members = json_objects.members_of(frames.json_of(objects))
    assert members["id"].values.to_list() == members["id"].indexes == [n for n in range(2000) if n % 5]
