"""Delta tables as other programs write and read them."""

import json
import os
from pathlib import Path
from urllib.parse import unquote

import polars as pl
from deltalake import DeltaTable


def s3_options(endpoint):
    """Every setting is given, so that the client looks for none."""
    return {
        "aws_endpoint_url": endpoint,
        "aws_region": "us-east-1",
        "aws_access_key_id": "test",
        "aws_secret_access_key": "test",
        "aws_allow_http": "true",
    }


def read_delta(uri, options=None):
    """Return a table's frame, which is empty if there is no table."""
    if not ((options or os.path.exists(uri)) and DeltaTable.is_deltatable(str(uri), options)):
        return pl.DataFrame()
    return pl.DataFrame(DeltaTable(uri, storage_options=options).scan())


def commits(folder):
    """Return the actions of each commit in a local table's log."""
    paths = sorted(Path(folder, "_delta_log").glob("*.json"))
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]


def stray_files(folder):
    """Return the files that no commit names."""
    actions = [action for commit in commits(folder) for action in commit]
    named = {unquote(action["add"]["path"]) for action in actions if "add" in action}
    named |= {f"_rowmill/{each['txn']['version']:020}.sqlite" for each in actions if "txn" in each}
    found = {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}
    return sorted(name for name in found - named if not name.startswith("_delta_log/"))
