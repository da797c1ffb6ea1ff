"""A run's records. Each is known by its id, wherever it ends up."""

import csv
import io
import json
import re

ID = re.compile(r"r\d{6}")
SCHEMA = {
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "amount", "type": "integer"},
        {"name": "side", "type": "string"},
        {"name": "note", "type": "string"},
    ]
}


def make(count, random):
    return [
        {
            "id": f"r{number:06}",
            "amount": "none" if random.random() < 0.04 else random.randrange(10**6),
            "side": random.choice(["north", "south"]),
            "note": f'Zoë, "{random.randbytes(random.randrange(60)).hex()}"',
        }
        for number in range(1, count + 1)
    ]


def is_good(record):
    return record["amount"] != "none"


def as_jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def as_csv(records):
    writer = csv.DictWriter(text := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def from_jsonl(content):
    return [json.loads(line) for line in content.splitlines()]


def from_csv(content):
    return [row | {"amount": int(row["amount"])} for row in csv.DictReader(io.StringIO(content.decode()))]
