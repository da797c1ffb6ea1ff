import os
from types import SimpleNamespace

import pytest

from rowmill.descriptors.document import DescriptorError, parse_xml
from rowmill.descriptors.sources import check_sources, find_sources, without_stored
from rowmill.model.errors import RowmillError
from tests.descriptors.reading import Notes, descriptor_in

STORED = r'<sources pattern="d/*.t"><ignoreSources %s="select path from \schema.t"/></sources>'


@pytest.fixture
def rd(tmp_path):
    folder = tmp_path / "res[1]"
    for name in ["d/b.t", "d/a.t", "d/k/e.t", "d/k/m/n.t", "d/k-1/x.t", "d/.git/h.t"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return descriptor_in(folder)


def sources(rd, xml, updating=False):
    node, notes = parse_xml(xml.encode(), "q.rd"), Notes()
    check_sources(node)
    found = without_stored(find_sources(node, rd, notes.add), node, rd, notes.add, updating)
    return [each.removeprefix(f"{rd.resdir}/") for each in found], notes


def answering(rd, answer):
    def query(statement):
        assert statement == "select path from s.t"
        if isinstance(answer, str):
            raise RowmillError(answer)
        return ["path"], answer

    rd.site.sessions.append(object())
    rd.site.session = lambda _: SimpleNamespace(query=query)


def test_items_come_first_then_patterns_then_the_text(rd):
    xml = '<sources pattern="d/*.t" items="x y">\n d/k/e.t\n<item>z</item></sources>'
    assert sources(rd, xml) == (["x y", "z", "d/a.t", "d/b.t", "d/k/e.t"], {})


def test_recursion_is_sorted_by_folder_and_survives_a_loop_of_links(rd):
    os.symlink("..", f"{rd.resdir}/d/k/up")
    found, _ = sources(rd, '<sources pattern="d/*.t" recurse="True"/>')
    assert found == ["d/a.t", "d/b.t", "d/k/e.t", "d/k-1/x.t", "d/k/m/n.t"]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("<sources>\n<pattern>d/*.u</pattern></sources>", r"line 2: no file in .* matches d/\*.u$"),
        ('<sources pattern="D/*.T"/>', "d/a.t differs in letter case"),
        ("<sources>d/A.t</sources>", "there is no source .*d/a.t differs in letter case"),
        ('<sources patern="d/*"/>', "did you mean pattern"),
        ('<sources><ignoreSources fromFile="x"/></sources>', "did you mean fromfile"),
        ('<sources item="x"><ignoreSources fromfile="absent"/></sources>', "cannot read .*absent"),
    ],
)
def test_mistake_is_an_error_that_says_what_is_near(rd, xml, message):
    with pytest.raises(DescriptorError, match=message):
        sources(rd, xml)


def test_one_empty_pattern_among_others_is_only_noted(rd):
    found, notes = sources(rd, '<sources pattern="*.u"><pattern>d/a*</pattern></sources>')
    assert (found, notes.under("match no file")) == (["d/a.t"], ["*.u (q.rd, line 1)"])


def test_ignoring_every_source_is_only_noted(rd):
    found, notes = sources(rd, '<sources pattern="d/*.t"><ignoreSources pattern="res*.t"/></sources>')
    assert (found, notes.under("left out")) == ([], ["all 2 (q.rd, line 1)"])


@pytest.mark.parametrize(
    ("name", "updating", "left"),
    [("fromdb", False, 1), ("fromdbUpdating", True, 1), ("fromdbUpdating", False, 2)],
)
def test_stored_sources_are_left_out(rd, name, updating, left):
    answering(rd, [("res[1]/d/b.t",)])
    assert sources(rd, STORED % name, updating)[0] == ["d/a.t", "d/b.t"][:left]


@pytest.mark.parametrize("failure", [None, 'relation "s.t" does not exist', "no such table: t"])
def test_nothing_is_left_out_without_a_database_or_the_table(rd, failure):
    if failure:
        answering(rd, failure)
    found, notes = sources(rd, STORED % "fromdb")
    assert found == ["d/a.t", "d/b.t"]
    assert notes.under("fromdb ignored no source")


def test_any_other_failure_of_the_query_is_an_error(rd):
    answering(rd, 'column "path" does not exist')
    with pytest.raises(DescriptorError, match="fromdb failed: column"):
        sources(rd, STORED % "fromdb")


def test_a_pattern_that_ends_in_a_slash_matches_only_folders(rd):
    assert sources(rd, '<sources pattern="d/*/"/>') == (["d/k", "d/k-1"], {})
