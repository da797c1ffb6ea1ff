"""Importing a descriptor in a test, and comparing rows with DaCHS's."""

import json
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import rowmill
from tests.support.running import balances, read_jsonl, write


def resource(body):
    return body if "<resource" in body else f'<resource schema="s" resdir=".">\n{body}\n</resource>'


def columns(text):
    """`a:integer b c!` gives columns; the default type is text, and ! makes one required."""
    parts = (word.partition(":") for word in text.split())
    return "".join(
        f'<column name="{name.rstrip("!")}" type="{kind.replace("_", " ") or "text"}"'
        f' required="{name.endswith("!")}"/>'
        for name, _, kind in parts
    )


def simple(fields, maker="", grammar="", table="", make="", attributes=""):
    """One table `t`, made from data/in.csv. The rowmaker's body begins on line 4."""
    return (
        f'<table id="t" onDisk="True" {attributes}>{columns(fields)}{table}</table>\n'
        f'<data id="import"><sources>data/in.csv</sources><csvGrammar>{grammar}</csvGrammar>\n'
        f'<make table="t">{make}<rowmaker idmaps="*">{maker}</rowmaker></make></data>'
    )


def lay_out(text, files=None):
    """Writes s/q.rd and its files. One text alone is data/in.csv."""
    files = {"data/in.csv": files} if isinstance(files, str | bytes) else files or {}
    for name, content in {"q.rd": resource(text), **files}.items():
        Path("s", name).parent.mkdir(parents=True, exist_ok=True)
        write(f"s/{name}", content)
    return "s/q.rd"


def imported(text, files=None, *data, **settings):
    """Rejects are allowed, so that a test can look at them."""
    return result_of(rowmill.descriptor(lay_out(text, files), *data), **{"max_rejects": "100%"} | settings)


def result_of(source, **settings):
    shutil.rmtree("out", ignore_errors=True)
    report = rowmill.load(source, "out/", **settings)
    assert all(map(balances, report.outputs))
    rejects = read_jsonl(report.reject_file) if report.reject_file else []
    return SimpleNamespace(
        report=report,
        notes="\n".join(report.notes),
        rows={path.stem: read_jsonl(path) for path in sorted(Path("out").glob("*.jsonl"))},
        params={
            path.name.removesuffix(".params.json"): json.loads(path.read_bytes())
            for path in Path("out").glob("*.params.json")
        },
        rejects=rejects,
        reasons=[f"{each['reason']} ({each.get('detail')})" for each in rejects],
    )


def same(ours, theirs):
    """Floats agree to 12 digits."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return list(ours) == list(theirs) and all(same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(ours, float) and type(theirs) in (int, float):
        return math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-300)
    return type(ours) is type(theirs) and ours == theirs
