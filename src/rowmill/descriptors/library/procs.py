"""What the procedures of `//procs` call: lists of spellings, look-ups in the database, and runs of dates."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from quopri import decodestring
from typing import Any

from rowmill.descriptors.dbapi.script_session import ScriptSession
from rowmill.descriptors.library.signals import ValidationError
from rowmill.descriptors.library.times import parseISODT
from rowmill.descriptors.site import Site


def read_spellings(site: Site, name: str) -> dict[str, str]:
    """Each line is a target, a tab, and the target's spellings. In those, `=20` is a blank."""
    targets: dict[str, str] = {}
    with open(os.path.join(site.inputs, name), encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.startswith("#") or not line.strip():
                continue
            target, tab, spellings = line.partition("\t")
            if not tab:
                raise ValueError(f"{name}, line {number}: a tab must follow the target")
            targets |= {decodestring(each.encode()).decode().lower(): target for each in spellings.split()}
    return targets


def selection(assignments: str, table: str, column: str) -> str:
    """`assignments` is like `db_column:key other:key2`. The names are the descriptor's own SQL."""
    pairs = [each.partition(":") for each in assignments.replace(",", " ").split()]
    if not pairs or not all(source and key for source, _, key in pairs):
        raise ValueError(f"assignments is written as 'column:key column:key', not {assignments!r}")
    wanted = ", ".join(f'{source} AS "{key}"' for source, _, key in pairs)
    return f"SELECT {wanted} FROM {table} WHERE {column} = %(val)s LIMIT 1"


def first_row(
    session: ScriptSession, query: str, known: Mapping[str, Any], blamed: str | None
) -> dict[str, Any]:
    parameters = {name: known[name] for name in re.findall(r"%\((\w+)\)s", query)}
    names, rows = session.query(query, parameters or None)
    if not rows:
        given = "".join(f", with {name} = {value!r}" for name, value in parameters.items())
        raise ValidationError(f"no row answers {' '.join(query.split())}{given}", blamed)
    return dict(zip(names, rows[0], strict=True))


def moments(row: Mapping[str, Any], start: date | str, end: date | str, hours: Any) -> Iterator[datetime]:
    """Both bounds count. Each is a date or a timestamp, or the key under which `row` has one."""
    first, last = (_moment(row[bound] if isinstance(bound, str) else bound) for bound in (start, end))
    step = timedelta(hours=float(hours))
    if step <= timedelta(0):
        raise ValidationError(f"{hours!r} is not above 0", "hrInterval")
    return (first + count * step for count in range((last - first) // step + 1))


def _moment(value: Any) -> datetime:
    return datetime.combine(value, time()) if type(value) is date else parseISODT(value)
