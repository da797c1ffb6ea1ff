"""Events do not depend on how the network cuts the stream, and each framing gives back what was framed."""

import gzip

from rowmill.lookups.devo.framing import Framer
from rowmill.model.errors import RowmillError

EVENT = b"<14>Jan  1 00:00:00 host my.lookup.data.t: 1,a"
WORDS = [b"\n", b"\x1f\x8b", b"5 <", b"<14>", b"99999999 <", gzip.compress(b"a\nb\n", mtime=0)]
SEEDS = [
    b"\3%s\n%d %s%s12 " % (EVENT, len(EVENT), EVENT, gzip.compress(EVENT + b"\n", mtime=0)),
    b"\0" + EVENT,
]


def check(data):
    size, stream = data[0] % 16 + 1 if data else 1, data[1:]
    assert events_of(stream, size) == events_of(stream, len(stream) + 1)
    events = [b"<" + piece for piece in stream.split(b"\n")]
    framed = b"".join(_framed(event, len(event) % 3) for event in events)
    assert events_of(framed, size) == (events, "whole")


def events_of(stream, size):
    framer, events = Framer(), []
    try:
        for start in range(0, len(stream), size):
            for event in framer.feed(stream[start : start + size]):
                events.append(event)
    except RowmillError:
        return events, "refused"
    return events, "cut short" if framer.cut_short else "whole"


def _framed(event, way):
    return [event + b"\n", b"%d %s" % (len(event), event), gzip.compress(event + b"\n", 1)][way]
