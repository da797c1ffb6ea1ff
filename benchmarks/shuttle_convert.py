"""`shuttle convert` of client logs, with rules, beside DuckDB, which checks none; and with encryption."""

import json
import random
import sys
import tempfile
from pathlib import Path

import polars as pl
import yaml

from benchmarks.measure import ROWMILL, agree, describe_machine, digest, ratio, run, side_by_side, writing

SCHEMA = """
id: Shop
version: "26.12.01"
log_key: [page_id, action_id]
header:
  - {name: log_time, type: string, rule: "df(yyyyMMddHHmmssSSS)"}
  - {name: log_version, type: string, version_key: true}
  - {name: page_id, type: string}
  - {name: action_id, type: string, nullable: true}
  - {name: device_id, type: string, length: "8~40"}
  - {name: platform, type: string, rule: "code(platform)"}
  - {name: app_version, type: string, rule: 'regex(\\d+\\.\\d+\\.\\d+)'}
  - {name: screen_width, type: long, rule: ">0"}
  - {name: user_id, type: string, nullable: true}
  - {name: referrer, type: string, nullable: true}
body:
  - {name: keyword, type: string, length: "~100"}
  - {name: product_id, type: long, rule: ">0"}
  - {name: price, type: double, rule: ">=0"}
  - {name: currency, type: string, rule: "in(EUR,KRW,USD)"}
  - {name: quantity, type: long}
  - {name: tags, type: "list<string>", nullable: true}
events:
  - {key: [/search, ""], body: [keyword]}
  - {key: [/search, tap.product], body: [keyword, product_id, tags]}
  - {key: [/cart, purchase], body: [keyword, product_id, price, currency, quantity, tags]}
codes:
  platform: [android, ios, web]
"""
HEADER = [each["name"] for each in yaml.safe_load(SCHEMA)["header"]]
MARKED = SCHEMA.replace('"8~40"}', '"8~40", encrypt: true}').replace('"~100"}', '"~100", encrypt: true}')
BODY = "STRUCT(keyword TEXT, product_id BIGINT, price DOUBLE, currency TEXT, quantity BIGINT, tags TEXT[])"


def duckdb(folder, output, body_type, options):
    """A contender that is given every type, and takes the header and the body out of each log."""
    types = dict.fromkeys(HEADER, "TEXT") | {"screen_width": "BIGINT", "_$body": body_type}
    copy = f"COPY (FROM read_ndjson('in.jsonl', columns = {types})) TO '{output}' ({options})"
    code = f"import duckdb; duckdb.execute({'SET enable_progress_bar = false; ' + copy!r})"
    return writing(folder, output, sys.executable, "-c", code)


def write_logs(path, count):
    dice = random.Random(7)
    meta = {"_$schemaId": "Shop", "_$projectId": "", "_$encryptionFields": []}
    meta["_$fieldOrder"] = {name: place for place, name in enumerate([*HEADER, "_$body"])}
    events = [("/search", "", 1), ("/search", "tap.product", 2), ("/cart", "purchase", 5)]
    with open(path, "w", encoding="utf-8") as file:
        for number in range(count):
            page, action, size = dice.choice(events)
            body = {
                "keyword": dice.choice(["running shoes", "운동화", "café table", "usb-c cable 2 m"]),
                "product_id": dice.randrange(1, 10**7),
                "price": dice.randrange(1000) + 0.25,
                "currency": dice.choice(["EUR", "KRW", "USD"]),
                "quantity": dice.randrange(1, 9),
            }
            body = dict(list(body.items())[:size]) | ({"tags": ["sale", "new"]} if action else {})
            header = [
                f"202612{number % 28 + 1:02}{number % 24:02}{number % 60:02}{number % 60_000:05}",
                "26.12.01:0.1.0:0",
                page,
                action,
                f"{dice.getrandbits(64):016x}",
                dice.choice(["android", "ios", "web"]),
                f"5.{number % 12}.0",
                dice.choice([390, 412, 1920]),
                dice.choice(["", f"u{number}"]),
                dice.choice(["", "/home"]),
            ]
            log = dict(zip(HEADER, header, strict=True)) | {"_$body": body, "sentinel_meta": meta}
            file.write(json.dumps(log, ensure_ascii=False, separators=(",", ":")) + "\n")


def main(folder):
    def convert(schema, logs, output, *flags):
        return writing(folder, output, ROWMILL, "shuttle", "convert", schema, logs, output, *flags)

    (folder / "shop.yaml").write_text(SCHEMA)
    (folder / "marked.yaml").write_text(MARKED)
    run([ROWMILL, "shuttle", "keygen", "shop.key"], cwd=folder)
    write_logs(folder / "in.jsonl", 1_000_000)
    write_logs(folder / "tenth.jsonl", 100_000)

    contenders = {
        "rowmill": convert("shop.yaml", "in.jsonl", "rowmill.tsv"),
        "DuckDB": duckdb(folder, "duckdb.tsv", "JSON", "HEADER false, DELIMITER '\t', QUOTE '', ESCAPE ''"),
        "rowmill, 100k logs": convert("shop.yaml", "tenth.jsonl", "tenth.tsv"),
    }
    ours, theirs, tenth = side_by_side("1M client logs of ten headers, to TSV", contenders, rounds=3).values()
    agree("rowmill, DuckDB", digest(folder / "rowmill.tsv"), digest(folder / "duckdb.tsv"))
    ratio("wall, rowmill / DuckDB", ours.wall / theirs.wall)
    ratio("memory, 1M / 100k", ours.tree_mb / tenth.tree_mb)

    contenders = {
        "rowmill": convert("shop.yaml", "in.jsonl", "clear.parquet"),
        "rowmill, 2 fields encrypted": convert(
            "marked.yaml", "in.jsonl", "marked.parquet", "--key-file", "shop.key"
        ),
        "DuckDB": duckdb(folder, "duckdb.parquet", BODY, "FORMAT parquet"),
    }
    clear, marked, theirs = side_by_side("The same logs, to Parquet", contenders, rounds=3).values()
    ids = (pl.read_parquet(folder / f"{name}.parquet")["log_time"] for name in ("clear", "marked", "duckdb"))
    agree("rowmill, DuckDB", *map(list, ids))
    ratio("wall, rowmill / DuckDB", clear.wall / theirs.wall)
    ratio("wall, encrypted / clear", marked.wall / clear.wall)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
