"""Small files of the kinds that people have reported, each with its right result in `case.json`.

Each was written for this project after the public report that `case.json` names. The expected rows are
model-labelled. `refusal` says that a failure which names the cause is `required`, or `allowed`.
"""

import json
from pathlib import Path

import pytest

from tests.support.running import read_jsonl
from tests.support.tables import loaded, refusal

CASES = sorted(Path(__file__).with_name("field").iterdir())


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_reported_kind_of_file_gives_its_right_result(folder):
    case = json.loads((folder / "case.json").read_text())
    (given,) = folder.glob("in.*")
    arguments = case.get("args", [])
    names = [flag.removeprefix("--").replace("-", "_") for flag in arguments[::2]]
    options = dict(zip(names, arguments[1::2], strict=True))
    options["schema"] = next(folder.glob("schema.json"), None)
    if case.get("refusal") == "required":
        assert given.name in refusal(given, **options)
        return
    assert [line for line, _ in loaded(given, **options).faults] == case["rejected_lines"]
    assert read_jsonl("out.jsonl") == case["rows"]
