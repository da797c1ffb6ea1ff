"""`shuttle convert` of client logs, with rules, beside a json.loads and join loop that checks nothing."""

import json
import random
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.measure import ROWMILL, agree, describe_machine, digest, ratio, side_by_side, writing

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
PLAIN = f"""
import json

def main():
    header, encode = {HEADER}, json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    with open("in.jsonl", encoding="utf-8") as lines, open("plain.tsv", "w", encoding="utf-8") as out:
        for line in lines:
            log = json.loads(line)
            out.write("\\t".join([str(log[name]) for name in header]) + "\\t" + encode(log["_$body"]) + "\\n")

main()
"""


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
    (folder / "shop.yaml").write_text(SCHEMA)
    write_logs(folder / "in.jsonl", 1_000_000)
    write_logs(folder / "tenth.jsonl", 100_000)
    convert = [ROWMILL, "shuttle", "convert", "shop.yaml"]
    contenders = {
        "rowmill shuttle convert": writing(folder, "rowmill.tsv", *convert, "in.jsonl", "rowmill.tsv"),
        "json.loads and join": writing(folder, "plain.tsv", sys.executable, "-c", PLAIN),
        "rowmill, 100k logs": writing(folder, "tenth.tsv", *convert, "tenth.jsonl", "tenth.tsv"),
    }
    ours, plain, tenth = side_by_side("1M client logs of ten headers", contenders, rounds=5).values()
    agree("rowmill, the loop", digest(folder / "rowmill.tsv"), digest(folder / "plain.tsv"))
    ratio("logs a CPU second, rowmill / the loop", plain.cpu / ours.cpu, at_least=1.5)
    ratio("memory, 1M / 100k", ours.tree_mb / tenth.tree_mb, at_most=1.2)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
