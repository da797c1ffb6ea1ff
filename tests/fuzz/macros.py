"""A text expands or is refused, each line of it keeps a place, and escaping it undoes expansion."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from rowmill.descriptors.descriptor import load
from rowmill.descriptors.document import Node, Place
from rowmill.model.errors import RowmillError

DESCRIPTOR = r"""<resource schema="s" resdir=".">
<meta name="title">A \upper{title}</meta><meta name="loop">\metaString{loop}</meta>
<macDef name="two">one
two</macDef>
<table id="t"><column name="a" ucd="meta.id"/><param name="p">1</param></table>
</resource>"""
SEEDS = [
    rb"\upper{a\lower{B\}}} \two\+x \\ \d" + b"\\\n",
    rb"\reSub{(a)}{\\1\\1}{banana} \sqlquote{it's} \urlquote{a b} \quote{x}",
    rb"\metaString{title} \getParam{p}{0} \nameForUCD{meta.id} \colNames \getConfig{web}{serverURL}",
]
WORDS = [*b" ".join(SEEDS).split(), b"\\upper{" * 50, b"}" * 50, b"{loop}", b"\\metaSeq", b"{9999999999}"]


def check(data):
    text, place = data.decode(errors="replace"), Place("q.rd", 1)
    lines = list(range(1, text.count("\n") + 2))
    for macros in _scopes():
        assert macros.expand(text.replace("\\", "\\\\"), place) == text
        with suppress(RowmillError):
            node = macros.expanded(Node("code", place, text=text, text_lines=lines))
            assert len(node.text_lines) == node.text.count("\n") + 1
            assert node.text_lines == sorted(node.text_lines) and set(node.text_lines) <= set(lines)


@cache
def _scopes():
    Path("macros.rd").write_text(DESCRIPTOR)
    rd = load("macros.rd", runs_code=False)
    return rd.macros, rd.table(rd.find("t", rd.node.place)).macros
