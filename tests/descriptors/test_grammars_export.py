from pathlib import Path

import pytest

from rowmill.engine.repair import export_rejects
from tests.descriptors.support import columns, imported


@pytest.mark.parametrize(
    ("grammar", "data", "encoding", "name"),
    [
        ('csvGrammar delimiter=";" topIgnoredLines="1"', 'title\na;b\n1;x\nbad;"é\ny"\n', "cp1252", "in.csv"),
        ("csvGrammar", "a,b\r\n1,x\r\nbad,é\r\n", "utf-16", "in.csv"),
        ('reGrammar names="a,b" recordSep=";" topIgnoredLines="1"', "title\n1 x;bad é;", "utf-8", "in.txt"),
        ('columnGrammar colDefs="a:1-3 b:4"', "  1x\nbadé\n", "utf-8", "in.txt"),
    ],
)
def test_exported_rejects_can_be_mended_and_read_by_the_same_grammar(grammar, data, encoding, name):
    text = (
        f'<table id="t">{columns("a:integer b")}</table>'
        f'<data id="d"><sources>{name}</sources><{grammar} enc="{encoding}"/><make table="t"/></data>'
    )
    export_rejects(imported(text, {name: data.encode(encoding)}).report.reject_file, name)
    mended = Path(name).read_text(encoding).replace("bad", "  2").encode(encoding)
    assert [(row["a"], row["b"][0]) for row in imported(text, {name: mended}).rows["t"]] == [(2, "é")]
