"""The Python shuttle beside pydantic: build an event of 10 header and 6 body fields, and format its line."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from rowmill.shuttle.generation import generate_shuttle
from rowmill.shuttle.loading import load_log_schema

STRINGS = ["log_time", "page_id", "action_id", "device_id", "os_name", "os_version", "app_version"]
SCHEMA = {
    "id": "Shop",
    "version": "26.12.01",
    "log_key": ["page_id", "action_id"],
    "header": [
        {"name": "log_version", "type": "string", "version_key": True},
        *({"name": name, "type": "string"} for name in STRINGS),
        {"name": "session_id", "type": "long"},
        {"name": "screen_width", "type": "long"},
    ],
    "body": [
        {"name": "product_id", "type": "long"},
        {"name": "title", "type": "string"},
        {"name": "price", "type": "double"},
        {"name": "position", "type": "long"},
        {"name": "keyword", "type": "string"},
        {"name": "tags", "type": "list<string>"},
    ],
}
SCHEMA["events"] = [{"key": ["/search", "tap"], "body": [field["name"] for field in SCHEMA["body"]]}]

SHUTTLE = """
from shop_sentinel_shuttle import ShopSentinelShuttle

def line(n, time, device, title, price, tags):
    return (
        ShopSentinelShuttle()
        .log_time(time).device_id(device).os_name("Android").os_version("15").app_version("4.2.0")
        .session_id(n).screen_width(1080)
        .setBodyOf_search__tap(n, title, price, 3, "green tea", tags)
        .toString()
    )
"""
# The body is given as a dict, so that one call validates everything.
PYDANTIC = r"""
from pydantic import BaseModel, ConfigDict

ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF)}
ESCAPES.update({9: "\\t", 10: "\\n", 13: "\\r", 92: "\\\\"})

class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    product_id: int | None = None
    title: str | None = None
    price: float | None = None
    position: int | None = None
    keyword: str | None = None
    tags: list[str] | None = None

class Log(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    log_version: str = "LOG_VERSION"
    log_time: str = ""
    page_id: str = ""
    action_id: str = ""
    device_id: str = ""
    os_name: str = ""
    os_version: str = ""
    app_version: str = ""
    session_id: int | None = None
    screen_width: int | None = None
    body: Body

    def line(self):
        cells = [
            self.log_version, self.log_time, self.page_id, self.action_id, self.device_id, self.os_name,
            self.os_version, self.app_version,
            "" if self.session_id is None else str(self.session_id),
            "" if self.screen_width is None else str(self.screen_width),
        ]
        text = "".join(cells)
        if "\\" in text or not text.isprintable():
            cells = [cell.translate(ESCAPES) for cell in cells]
        cells.append(self.body.model_dump_json(exclude_none=True))
        return "\t".join(cells)

def line(n, time, device, title, price, tags):
    return Log(
        log_time=time, page_id="/search", action_id="tap", device_id=device, os_name="Android",
        os_version="15", app_version="4.2.0", session_id=n, screen_width=1080,
        body={
            "product_id": n, "title": title, "price": price, "position": 3, "keyword": "green tea",
            "tags": tags,
        },
    ).line()
"""
# No price is whole, since pydantic would write 2.0 for 2.
LOOP = r"""
import sys

events = [
    (n * 7919, f"2026120114{n:07}", f"device-{n}" + "\t" * (n % 100 == 0),
     f'Tea "No. {n}"' if n % 10 else "녹차", n + 0.25, ["tea", "sale", f"tag{n}"][: 1 + n % 3])
    for n in range(1000)
]
for _ in range(int(sys.argv[1]) // len(events)):
    lines = [line(*event) for event in events]
with open(sys.argv[2], "w", encoding="utf-8") as file:
    file.write("\n".join(lines))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    measure.describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        generate_shuttle(SCHEMA, "python", folder)
        version = load_log_schema(SCHEMA).log_version
        contenders = {}
        for name, source in {
            "rowmill": SHUTTLE,
            "pydantic": PYDANTIC.replace("LOG_VERSION", version),
        }.items():
            (folder / f"with_{name}.py").write_text(source + LOOP, "utf-8")
            command = (sys.executable, f"with_{name}.py", given.events, f"{name}.tsv")
            contenders[name] = measure.writing(folder, f"{name}.tsv", *command)
        figures = measure.side_by_side(f"{given.events:,} events", contenders, given.rounds)
        measure.agree("the lines", *(measure.digest(folder / f"{name}.tsv") for name in contenders))
    speed = figures["pydantic"].cpu / figures["rowmill"].cpu
    measure.ratio("events per CPU second, rowmill / pydantic", speed)


if __name__ == "__main__":
    main()
