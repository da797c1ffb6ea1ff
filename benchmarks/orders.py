"""A made-up CSV file of orders: ten columns, about 85 bytes a row."""

import json
import random
from datetime import date, datetime, timedelta

FIELDS = [
    {"name": "id", "type": "integer"},
    {"name": "name", "type": "string"},
    {"name": "city", "type": "string"},
    {"name": "postcode", "type": "string"},
    {"name": "quantity", "type": "integer"},
    {"name": "price", "type": "number"},
    {"name": "paid", "type": "boolean"},
    {"name": "due", "type": "date"},
    {"name": "placed", "type": "datetime"},
    {"name": "note", "type": "string"},
]
NAMES = ["Bakery", "Cycles", "Tools", "Dairy", "Music", "Paints", "Café", '"Seeds, Inc"']
CITIES = ["Las Vegas", "Portland", "Austin", "Madison", "Boise"]
BAD_CELLS = {4: "many", 5: "12.x", 6: "perhaps", 7: "2026-02-30", 8: "yesterday"}


def write(folder, count):
    """Writes in.csv and schema.json. 1% of rows have a bad cell, 0.1% are ragged, 0.2% span two lines."""
    chance = random.Random(2)
    rows = [_cells(chance) for _ in range(100_003)]
    plain = [",".join(cells[1:]) for cells in rows]
    (folder / "schema.json").write_text(json.dumps({"fields": FIELDS}))
    with open(folder / "in.csv", "w", encoding="utf-8", newline="") as file:
        file.write(",".join(field["name"] for field in FIELDS) + "\n")
        for number in range(count):
            roll = chance.random()
            if roll > 0.013:
                text = f"{number},{plain[number % len(rows)]}\n"
            else:
                cells = [str(number), *rows[number % len(rows)][1:]]
                if roll < 0.010:
                    column = chance.choice(list(BAD_CELLS))
                    cells[column] = BAD_CELLS[column]
                elif roll < 0.011:
                    cells = cells[:-2] if number % 2 else [*cells, "extra"]
                else:
                    cells[9] = '"leave at\nthe door"'
                text = ",".join(cells) + "\n"
            file.write(text)


def _cells(chance):
    return [
        "",
        chance.choice(NAMES),
        chance.choice(CITIES),
        f"{chance.randrange(99999):05}",
        str(chance.randrange(1, 500)),
        f"{chance.random() * 1000:.2f}",
        chance.choice(["true", "false"]),
        str(date(2020, 1, 1) + timedelta(chance.randrange(2000))),
        (datetime(2020, 1, 1) + timedelta(seconds=chance.randrange(170_000_000))).isoformat(),
        chance.choice(["", "gift", "call first", "fragile"]),
    ]
