"""The manual says what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from rowmill.cli.app import rowmill as root
from rowmill.core import registry
from rowmill.core.options import option_names
from tests.support.running import rowmill

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def commands(command=root, name="rowmill"):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_every_command_and_flag_has_help_and_a_place_in_the_manual(name, command):
    assert command.help and "Example: " in command.epilog and name in MANUAL
    flags = [each.opts[-1] for each in command.params if isinstance(each, click.Option) and each.expose_value]
    assert [flag for flag in flags if flag not in MANUAL] == []


@pytest.mark.parametrize("scheme", sorted(set(registry.built_in("sink")) - {"file", "stdio", "folder"}))
def test_every_url_parameter_is_in_the_manual(scheme):
    names = option_names(registry.find("sink", scheme).Options)
    assert [name for name in names if name not in MANUAL and name.replace("-", "_") not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_python_examples_run(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / path if path else page).read_text(encoding="utf-8", errors="replace")
        headings = [re.sub(r"[^\w -]", "", each) for each in re.findall(r"^#+ (.*)", target.lower(), re.M)]
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings]
    shutil.copytree(ROOT / "examples", "examples")
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {"__name__": "example"})
    for command in re.findall(r"^rowmill (.*examples/.*|shuttle keygen \S+$)", text, re.MULTILINE):
        assert rowmill(*shlex.split(command, comments=True)).returncode in (0, 3)


def test_the_readme_shows_what_the_demo_prints():
    shutil.copytree(ROOT / "examples", "examples")
    Path("build/demo").mkdir(parents=True)
    command = re.search(r"\$\(BIN\)/rowmill (.*)", (ROOT / "Makefile").read_text())[1]
    shown = re.search(r"```text\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)[1]
    assert shown in rowmill(*shlex.split(command)).stderr
