"""Any descriptor is described, or refused with a message; and what is found has a line that exists."""

import re
import warnings
from pathlib import Path

from rowmill.descriptors.survey import survey
from rowmill.model.errors import RowmillError

SEEDS = [path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("descriptors/cases/*/*.rd"))]
_TEXT = b"".join(SEEDS)
WORDS = sorted(
    {
        *(b"<%s/>" % tag for tag in re.findall(rb"<(\w+)", _TEXT)),
        *re.findall(rb' \w+="[^"]{0,24}"|\\\w\w+', _TEXT),
        *(b' %s=""' % name for name in re.findall(rb' (\w+)="', _TEXT)),
    }
)

_PARTS = [
    rb'(?<==")[^"]*(?=")',
    rb' \w+="[^"]*"',
    rb"<\w[^<>]*/>|<(\w+)[^<>]*>[^<]*</\1>",
    rb"(?<=>)[^<>]+(?=</)",
]
_ODD = [
    b"",
    b"-1",
    b"0",
    b"9" * 30,
    b"(",
    b"\\x",
    b"a,,b",
    b"*",
    b"#",
    b"x.y.z",
    b"__NULL__",
    "\u00b2".encode(),
]
_SPARES = {part: sorted({found[0] for found in re.finditer(part, _TEXT)}) for part in _PARTS}


def mutated(data, chance):
    """Still XML: a value, an attribute, an element or a text is replaced by another, or joined by it."""
    if not (places := list(re.finditer(part := chance.choice(_PARTS), data))):
        return data
    place, new = chance.choice(places), chance.choice(chance.choice([_SPARES[part], _ODD]))
    return data[: chance.choice(place.span())] + new + data[place.end() :]


def check(data):
    Path("site").mkdir(exist_ok=True)
    Path("site/q.rd").write_bytes(data)
    try:
        with warnings.catch_warnings(action="ignore"):  # about the descriptor's own Python
            found = survey("site/q.rd")
    except RowmillError:
        return
    lines = [each.place.line for each in found.tables + found.data if each.place.file == found.file]
    assert all(1 <= line <= len(data.splitlines()) for line in lines)
