"""Lines of JSON that are held as columns give just what they give when each is decoded in Python."""

import json
import pickle
import random

import polars as pl
import pytest

from rowmill.model import batch as batches
from rowmill.model import frames, json_columns, json_members
from rowmill.model.batch import Batch, Origin
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.json_records import JsonRecords
from rowmill.model.reject import Layout

KEYS = ["id", "ID", "p", "paid", "price", "", "*", "^a$", 'q"', "stra\xdfe", "a,b", "a b", "rowmill json"]
INTEGERS = ["0", "7", "-12", "4096", "-0", "9007199254740993", "8223372036854775807", "9223372036854775808"]
FLOATS = ["2.5", "0.0", "-0.0", "1.10", "1e3", "1E-7", "0.00001", "0.1234567890123456", "1e+16", "1e999"]
FLOATS += ["12345678901234567.89", "0.30000000000000004", "10000000000000000.0", "123456.789012345", "9" * 45]
STRINGS = ["", "x", "null", 'a,"b":', "a, b: c", "{[", "\\", '"', "\n\x00\x7f", "\xe9\U0001f600\u2028", "-0]"]
DAMAGE = [*'{}[],:" \\0-.e\t\r', "null", "\\u00", "\\ud800", "\\u003a", "\\/", '"id":1,', "1" * 5000, "\x01"]


class Writer:
    """Makes lines of one shape, with exceptions at the rate `noise`."""

    def __init__(self, chance):
        self.chance = chance
        self.noise = chance.choice([0, 0, 0.003, 0.03])
        self.absence = chance.choice([0, 0, 0.3])
        self.shuffles, self.is_ascii = chance.random() < 0.2, chance.random() < 0.5
        self.pad, self.colon, self.comma = chance.choice(
            [("", ":", ","), ("", ": ", ", "), (" ", " : ", ", ")]
        )
        names = chance.sample(KEYS, chance.randint(1, 6)) + [
            f"c{n}" for n in range(chance.choice([0, 0, 30]))
        ]
        self.line = self.objects({name: self.values(2) for name in names})

    def is_odd(self):
        return self.chance.random() < self.noise

    def values(self, depth):
        chance = self.chance
        kind = chance.choice(["int", "float", "number", "text", "bool", *(["list", "object"] * (depth > 0))])
        if kind == "object":
            usual = self.objects({name: self.values(depth - 1) for name in chance.sample(KEYS, 3)})
        elif kind == "list":
            item = self.values(depth - 1)
            usual = lambda: f"[{self.comma.join(item() for _ in range(chance.randrange(3)))}]"  # noqa: E731
        else:
            texts = [json.dumps(text, ensure_ascii=self.is_ascii) for text in STRINGS]
            pool = {"int": INTEGERS, "float": FLOATS, "number": INTEGERS + FLOATS, "text": texts}.get(kind)
            pool = chance.sample(pool, chance.randint(1, 3)) if pool else ["true", "false"]
            usual = lambda: chance.choice(pool)  # noqa: E731
        nulls = chance.choice([0, 0.2, 0.9])
        return lambda: self.values(1)() if self.is_odd() else "null" if chance.random() < nulls else usual()

    def objects(self, members):
        def write():
            names = [name for name in members if self.chance.random() >= self.absence]
            pairs = [(name, members[name]()) for name in names]
            if self.is_odd():
                name = self.chance.choice([*KEYS, *members])
                pairs += [self.chance.choice([(name, self.values(1)()), *pairs[:1]])]
            if self.shuffles or self.is_odd():
                self.chance.shuffle(pairs)
            texts = (json.dumps(key, ensure_ascii=self.is_ascii) + self.colon + text for key, text in pairs)
            return f"{{{self.pad}{self.comma.join(texts)}{self.pad}}}"

        return write

    def lines(self, count):
        return [self.damaged(self.line()).encode() for _ in range(count)]

    def damaged(self, line):
        if not (self.is_odd() or self.is_odd()):
            return line
        at = self.chance.randrange(len(line))
        return (line[:at] + self.chance.choice(["", *DAMAGE]) + line[at + self.chance.randrange(2) :]).strip()


def edit(batch, chance):
    """Does to a batch what some step might."""
    names = chance.sample([*batch.names(), *KEYS[:5]], 2)
    new = dict(zip(names, chance.sample([*KEYS[:5], "new", "other", "third"], 2), strict=True))
    match chance.randrange(10):
        case 0:
            batch.rename(new)
        case 1:
            batch.select(new, keep_others=chance.random() < 0.5)
        case 2:
            value = chance.choice([1, 2.5, 1e16, "é\n", None, float("nan")])
            batch.put({names[0]: pl.Series([value] * len(batch))}, exact=chance.random() < 0.5)
        case 3:
            batch.drop(
                chance.sample(range(len(batch)), chance.choice([len(batch) // 2, max(len(batch) - 1, 0)]))
            )
        case 4:
            batch.expand(sorted(chance.choices(range(len(batch)), k=len(batch))), {})
        case 5:
            return described(batch.fields(names))
        case 6 | 7:
            indexes = batch.fields(names)[names[0]].indexes
            if indexes is None or chance.random() < 0.3:
                indexes = sorted(chance.sample(range(len(batch)), len(batch) // 2))
            batch.put({names[0]: Column(pl.Series(["x"] * len(indexes), dtype=pl.String), indexes)})
        case 8:
            indexes = batch.fields(names)[names[0]].indexes
            indexes = list(range(len(batch))) if indexes is None else indexes
            members = {"m": indexes[::2], "n": indexes[1:]}
            if members.keys().isdisjoint(batch.names()):
                columns = [(key, Column(pl.Series(own, dtype=pl.Int64), own)) for key, own in members.items()]
                batch.unnest(names[0], columns)
    return None


def described(columns):
    return [
        (
            name,
            each.indexes and list(each.indexes),
            frames.comparable(frames.to_json(each.values)).to_list(),
            each.data_type(),
        )
        for name, each in columns.items()
    ]


def outcome(lines, seed):
    chance = random.Random(seed)
    batch = Batch(Origin("in", Layout("jsonl"), lines, len(lines)), range(len(lines)), lines=list(lines))
    names, is_columnar = batch.names(), isinstance(batch._records, JsonRecords)
    seen = [edit(batch, chance) for _ in range(chance.randrange(4))]
    batch = pickle.loads(pickle.dumps(batch)) if chance.random() < 0.2 else batch
    text, fields = batch.part().json_text(), batch.part().fields()
    table = {name: repr(convert(each, each.data_type()).to_list()) for name, each in fields.items()}
    written = batch.json_lines()
    rejects = [(each.line, each.fault) for each in batch.rejects]
    # Unlike ==, repr sees the order of a struct's fields and of a dict's keys.
    found = names, seen, text, described(fields), table, written, batch.dicts(), list(batch.rows), rejects
    return is_columnar, [repr(each) for each in found]


@pytest.mark.parametrize("first_seed", range(0, 90, 30))
def test_columns_give_what_decoded_rows_give(first_seed, monkeypatch):
    monkeypatch.setattr(json_columns, "FIRST_SAMPLE", 2)
    monkeypatch.setattr(json_members, "SAMPLE_LINES", 8)
    monkeypatch.setattr(json_members, "MIN_LINES_A_LAYOUT", 3)
    columnar = 0
    for seed in range(first_seed, first_seed + 30):
        lines = Writer(random.Random(seed)).lines(60)
        monkeypatch.setattr(batches, "MIN_LINES_AS_COLUMNS", 1000)
        _, exact = outcome(lines, seed)
        monkeypatch.setattr(batches, "MIN_LINES_AS_COLUMNS", 1)
        is_columnar, found = outcome(lines, seed)
        for ours, theirs in zip(found, exact, strict=True):
            assert ours == theirs, f"seed {seed}"
        columnar += is_columnar
    assert columnar >= 15


@pytest.mark.parametrize("spacing", [(",", ":"), (", ", ": ")])
def test_ordinary_lines_are_all_proven(spacing):
    chance = random.Random(1)
    wide = [{f"k{n}": n for n in range(40) if chance.random() < 0.7} for _ in range(300)]
    mixed = [{"ß": 'é"', "n": 1.5, "who": {"tags": [{"a": "]"}]}, "z": None}] * 300
    shuffled = [dict(chance.sample(list(each.items()), 4)) for each in mixed]
    for records in wide, mixed, shuffled:
        lines = pl.Series([json.dumps(each, separators=spacing) for each in records])
        assert json_members.cut(lines).left.to_list() == []
