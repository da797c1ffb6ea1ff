from pathlib import Path

import pytest
from msgspec.structs import replace

from rowmill.cli.shuttle.generate import LANGUAGES as OFFERED
from rowmill.model.errors import RowmillError, UsageError
from rowmill.shuttle.generation import LANGUAGES, generate_shuttle, render
from tests.shuttle.generation.edges import EDGES, SUITES
from tests.support.running import files, rowmill, write

SCHEMA = """
id: Shop
version: "26.12.01"
header:
  - {name: log_version, type: string, version_key: true}
"""


def test_the_command_offers_every_language():
    assert sorted(OFFERED) == sorted(LANGUAGES)


def test_the_command_makes_the_folder_and_prints_the_paths():
    done = rowmill("shuttle", "generate", write("shop.yaml", SCHEMA), "--lang", "Python", "--output", "a/b")
    assert (done.returncode, done.stdout) == (0, b"a/b/shop_sentinel_shuttle.py\n")
    assert "class ShopSentinelShuttle:" in Path("a/b/shop_sentinel_shuttle.py").read_text()


def test_a_schema_with_a_mistake_writes_nothing():
    write("shop.yaml", SCHEMA.replace("string", "strng"))
    done = rowmill("shuttle", "generate", "shop.yaml", "--lang", "python", "--output", "out")
    assert (done.returncode, files()) == (2, ["shop.yaml"])
    assert "strng" in done.stderr


@pytest.mark.parametrize("lang", LANGUAGES)
def test_generating_again_replaces_the_earlier_files(lang):
    generate_shuttle(EDGES, lang, "out")
    later = replace(EDGES, revision=4)
    generate_shuttle(later, lang, "out")
    found = [path for path in Path("out").rglob("*") if path.is_file()]
    assert {path.relative_to("out").as_posix(): path.read_text() for path in found} == render(later, lang)


def test_a_file_of_the_users_is_kept_and_nothing_is_written_until_told_to_overwrite():
    mine = Path(write("EdgesSentinelShuttle.mjs", "mine"))
    with pytest.raises(RowmillError, match=r"did not generate EdgesSentinelShuttle\.mjs: pass --overwrite"):
        generate_shuttle(EDGES, "javascript", ".")
    assert (files(), mine.read_text()) == ([mine.name], "mine")
    assert mine in generate_shuttle(EDGES, "javascript", ".", overwrite=True)
    assert "class EdgesSentinelShuttle" in mine.read_text()


def test_a_file_in_place_of_the_folder_is_named():
    with pytest.raises(RowmillError, match="cannot write taken/"):
        generate_shuttle(EDGES, "python", write("taken", ""))


@pytest.mark.parametrize(
    ("lang", "package", "message"),
    [("pyton", None, "did you mean python"), ("python", "com.shop", "--package is for java and android")],
)
def test_what_cannot_be_generated_is_refused(lang, package, message):
    with pytest.raises(UsageError, match=message):
        render(EDGES, lang, package)


@pytest.mark.parametrize("lang", LANGUAGES)
def test_descriptions_and_the_warning_about_threads_are_in_the_code(lang):
    text = "".join(render(EDGES, lang).values())
    assert all(words in text for words in ("Where it happened.", "A result is tapped.", "not thread safe"))


@pytest.mark.parametrize("lang", LANGUAGES)
def test_no_id_leads_out_of_the_folder(lang):
    assert not any(
        ".." in name or name.startswith("/") for name in render(SUITES["hostile-body"].schema, lang)
    )
