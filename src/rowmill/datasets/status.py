"""What the server matches against, and how far its nights have come."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from sqlalchemy import func, select

from rowmill.database.population import Chain
from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.matching.index_file import StoredReference


def status(store: Store) -> list[str]:
    lines = ["people: none; rowmill population load FILE gives the server some"]
    if (people := locations.people_path(store)).exists():
        stored = StoredReference(str(people)).under(None, {})
        kinds = {name: each.kind for name, each in stored.people.columns.headings.items()}
        kinds[stored.id_column or ""] = "id"
        columns = (
            name if kinds.get(name, "other") in (name, "other") else f"{name} ({kinds[name]})"
            for name in stored.fields
        )
        lines = [f"people: {stored.size:,}, {_changed(people)}", f"columns: {', '.join(columns)}"]
    if (events := locations.events_path(store)).exists():
        count = pl.scan_parquet(events, glob=False).select(pl.len()).collect().item()
        lines.append(f"events: {count:,}, {_changed(events)}")
    else:
        lines.append("events: none")
    with store.reading() as session:
        nights = session.execute(
            select(Chain.day, func.count()).group_by(Chain.day).order_by(Chain.day)
        ).all()
    lines += [
        f"dataset-files {f'whose last night is {day}' if day else 'before their first night'}: {count:,}"
        for day, count in nights
    ]
    return lines


def _changed(path: Path) -> str:
    return f"last changed {datetime.fromtimestamp(path.stat().st_mtime, UTC):%Y-%m-%d %H:%M} UTC"
