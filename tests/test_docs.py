"""The manual says what the product does. CONTRIBUTING.md says how its code blocks are run."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import click
import pytest

from rowmill.cli.app import rowmill as root
from rowmill.config import registry
from rowmill.config.options import option_names
from tests.support.manual import Reader, blocks
from tests.support.running import rowmill

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
}
MANUAL = [text for page, text in PAGES.items() if page.startswith("docs/") and "benchmarks" not in page]
# Benchmarks are not tests; test_examples.py and test_story.py follow the other two.
NOT_FOLLOWED = {"docs/benchmarks.md", "examples/README.md", "examples/story/README.md"}
COMES_AFTER = {"docs/aidentified.md": "docs/server.md"}
FLAG = r"(?<![\w-])--[a-z][\w-]*\w(?![\w*-])"
OTHER_PROGRAMS_FLAGS = {
    "CONTRIBUTING.md": {"--runs", "--seed", "--only", "--replay"},
    "docs/cluster.md": {"--nworkers", "--nthreads"},
    "docs/collector.md": {"--fail", "--data-binary"},
    "docs/archives.md": {"--long"},
    "docs/move.md": {"--rm"},
    "docs/shuttle-apis.md": {"--strict"},
    "docs/shuttle-platforms.md": {"--release"},
}


def commands(command=root, name="rowmill"):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


COMMANDS = dict(commands())


def options(command):
    return [each for each in command.params if isinstance(each, click.Option)]


def flags(command):
    return {"--help"}.union(*(each.opts + each.secondary_opts for each in options(command)))


def mentions(text, words):
    """As whole words: `--report` does not document `--rep`."""
    return re.search(rf"(?<![\w-]){re.escape(words)}(?![\w-])", text)


def anchors(text):
    prose = re.sub(r"^```.*?^```", "", text.lower(), flags=re.DOTALL | re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in re.findall(r"^#+ (.*)", prose, re.M)}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        yield ((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_has_help_and_a_place_in_the_manual(name):
    command = COMMANDS[name]
    own_pages = [text for text in MANUAL if mentions(text, name)]
    assert command.help and "Example: " in command.epilog and own_pages
    text = "\n".join([*own_pages, PAGES["docs/running.md"], PAGES["docs/formats.md"]])
    assert [each.opts for each in options(command) if not mentions(text, each.opts[-1])] == []


def test_every_key_of_a_pipeline_file_is_on_its_page():
    keys = json.loads(rowmill("run", "--json-schema").stdout)["properties"]
    assert [key for key in keys if f"`{key}`" not in PAGES["docs/pipelines.md"]] == []


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in ("source", "sink", "step") for name in registry.built_in(kind)],
)
def test_every_option_of_a_part_is_in_the_manual(kind, name):
    declared = getattr(registry.find(kind, name), "Options", None)
    structs = [each for each in get_args(declared) or [declared] if hasattr(each, "__struct_fields__")]
    words = set(
        re.findall(r"\w[\w-]*", " ".join(re.findall(r"`[^`\n]+`", "\n".join(MANUAL))).replace("_", "-"))
    )
    assert kind != "step" or f"`{name}`" in PAGES["docs/pipelines.md"]
    assert {each.replace("_", "-") for struct in structs for each in option_names(struct)} - words == set()


@pytest.mark.parametrize("page", sorted(set(PAGES) - {"docs/benchmarks.md"}))
def test_every_command_and_flag_that_a_page_names_exists(page):
    text = PAGES[page].replace("\\\n", "")
    known = set().union(*map(flags, COMMANDS.values()), OTHER_PROGRAMS_FLAGS.get(page, ()))
    assert set(re.findall(FLAG, re.sub(r"\]\([^)]*\)", "", text))) - known == set()
    for call in re.findall(r"`rowmill ([^`]+)`", text):
        command, allowed = root, flags(root)
        for word in call.split():
            if isinstance(command, click.Group) and re.fullmatch(r"[a-z][a-z-]*", word):
                assert word in command.commands, call
                command = command.commands[word]
                allowed |= flags(command)
        assert set(re.findall(FLAG, call)) <= allowed, call


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert target.is_file()
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), f"{target}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/*.md")) - {target for target, _ in links("README.md")} == set()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in NOT_FOLLOWED and "```" in PAGES[page]]
)
def test_a_pages_examples_work_in_order(page, request):
    shutil.copytree(ROOT / "examples", "examples")
    with Reader(request.getfixturevalue) as reader:
        reader.follow(PAGES.get(COMES_AFTER.get(page), "") + PAGES[page])


def test_the_readme_shows_what_the_demo_prints():
    shutil.copytree(ROOT / "examples", "examples")
    Path("build/demo").mkdir(parents=True)
    command = re.search(r"\$\(BIN\)/rowmill (.*)", (ROOT / "Makefile").read_text())[1]
    shown = next(code for language, code, _ in blocks(PAGES["README.md"]) if language == "text")
    assert shown in rowmill(*shlex.split(command)).stderr.replace("build/demo/", "")


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nrowmill check examples/orders.csv\n```",
        "```sh\nrowmill check examples/networks.csv    # exit 3\n```",
        "```sh\necho one\n```\n\n```text\ntwo\n```",
        "```sh\necho amqp://broker.invalid\n```",
        "```yaml\nsource: in.csv\n```",
        "```yaml\n# unused.yaml\nsource: in.csv\n```",
        "```python\nimport rowmill\nrowmill.lode\n```",
        "```py\nprint()\n```",
    ],
)
def test_a_wrong_or_unchecked_example_is_noticed(page, request):
    shutil.copytree(ROOT / "examples", "examples")
    with Reader(request.getfixturevalue) as reader, pytest.raises(AssertionError):
        reader.follow(page)
