"""A flag has one name and one meaning in all of rowmill's own commands."""

import json
from collections import defaultdict

import click
import pytest

from rowmill.cli.app import rowmill as root
from rowmill.cli.repeats import repeated_flags
from tests.support.running import files, record, rowmill, write

KEEP_THE_ORIGINALS_FLAGS = ("move", "devo-sender", "aidentified")

# The flags whose help differs by command. Any other must have the same words everywhere.
WORDED_BY_COMMAND = {
    "--action": "whether a load replaces a table or changes it",
    "--all": "everything, and not only a part",
    "--allow-shrink": "a replacement may remove more than half",
    "--detect-types": "text gets the types that change no value",
    "--dry-run": "show what would happen, and change nothing",
    "--host": "the address to listen on",
    "--key-file": "the keys of encrypted fields",
    "--output": "where generated text goes",
    "--output-format": "the format in which records are written",
    "--overwrite": "replace files that exist",
    "--port": "the port to listen on",
    "--tls-cert": "the server's certificate",
    "--tls-key": "that certificate's key",
    "--to": "where records go",
}


def options(command):
    yield from (each for each in command.params if isinstance(each, click.Option))
    for name, inner in getattr(command, "commands", {}).items():
        if name not in KEEP_THE_ORIGINALS_FLAGS:
            yield from options(inner)


def grouped(key, value):
    groups = defaultdict(set)
    for option in options(root):
        groups[key(option)].add(value(option))
    return {name: values for name, values in groups.items() if len(values) > 1}


def flag(option):
    return option.opts[-1]


def test_a_flag_is_spelt_alike_and_takes_the_same_kind_of_value_everywhere():
    differing = grouped(flag, lambda each: (*each.opts, each.is_flag, each.multiple, each.metavar))
    assert differing == {
        "--output": {("-o", "--output", False, False, "FILE"), ("-o", "--output", False, False, "DIR")}
    }


def test_a_flag_has_the_same_help_everywhere_unless_its_one_meaning_is_listed():
    assert set(grouped(flag, lambda each: each.help)) == set(WORDED_BY_COMMAND)


@pytest.mark.parametrize("key", [lambda each: each.help, lambda each: each.opts[0]], ids=["help", "letter"])
def test_no_two_flags_have_one_description_or_one_letter(key):
    assert grouped(key, flag) == {}


def test_no_flag_is_another_cut_short():
    names = set(map(flag, options(root)))
    pairs = {(one, other) for one in names for other in names if other.removeprefix(one).isalpha()}
    assert pairs == {("--to", "--token")}


@pytest.mark.parametrize("name", ["move", "aidentified"])
def test_a_drop_in_adds_rowmills_flags_under_their_own_names(name):
    own = {flag(each): each.is_flag for each in options(root)}
    shared = {flag(each): each.is_flag for each in options(root.commands[name]) if flag(each) in own}
    assert "--timeout" in shared and shared.items() <= own.items()


def single_valued(command, path=()):
    for each in command.params:
        if isinstance(each, click.Option) and not (each.is_flag or each.multiple):
            yield path, each
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_valued(inner, (*path, name))


def test_every_flag_of_one_value_is_noticed_when_it_is_given_two():
    for (name, *inner), option in single_valued(root):
        first, last, command = option.opts[0], option.opts[-1], root.commands[name]
        assert list(repeated_flags(command, [*inner, first, "1", last, "2"])) == [option]
        assert list(repeated_flags(command, [*inner, first, "1", last, "1"])) == []


@pytest.mark.parametrize(
    "arguments",
    [
        "load in.xlsx --header-row 1 out.csv --header-row=2",
        "schema infer in.xlsx --header-row 1 --header-row 2",
        "aidentified dataset-file upload --header-r 1 --header-row 2",
    ],
)
def test_a_second_value_for_a_flag_is_refused(arguments):
    result = rowmill(*arguments.split())
    assert (result.returncode, files()) == (2, [])
    assert "--header-row takes one value" in result.stderr


def test_a_value_that_looks_like_a_flag_is_no_repeat():
    arguments = ["--encrypt", "--quote", "--encrypt", "b", "--quote", "1", "--", "--quote", "2"]
    assert list(repeated_flags(root.commands["load"], arguments)) == []


def test_a_drop_in_takes_the_last_value_as_its_original_does_and_says_so():
    first, last = write("a.jsonl", [record(1)]), write("b.jsonl", [record(2)])
    result = rowmill("move", "--json-output", "--input-url", first, "--input-url", last)
    assert (result.returncode, result.stdout) == (0, record(2) + b"\n")
    texts = [json.loads(line)["text"] for line in result.stderr.splitlines()]
    assert "--input-url takes one value, and was given several: the last is used" in texts


def test_a_second_value_for_a_parameter_of_a_url_is_refused():
    result = rowmill("load", write("in.csv", "a\nx\n"), "sqlite:///out.db?table=a&table=b")
    assert (result.returncode, files()) == (2, ["in.csv"])
    assert "table of sqlite:///out.db is given twice" in result.stderr
