"""`rowmill aidentified`: the commands and flags of `aidentified_match`, for `rowmill serve`."""

from __future__ import annotations

import codecs
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, get_args

import click

from rowmill.cli import flags
from rowmill.cli.prefixes import PrefixGroup
from rowmill.formats.base import ReadOptions
from rowmill.matching.options import Logic
from rowmill.model.errors import RowmillError

if TYPE_CHECKING:
    from rowmill.client.matching_client import MatchingClient, Nightly

_EXAMPLE = "Example: rowmill aidentified"
_NAMES = "--dataset-name leads --dataset-file-name may"


@contextmanager
def _client(path: str | None = None) -> Iterator[MatchingClient]:
    """`path` is where a download goes."""
    from rowmill.cli.console import until_stopped
    from rowmill.cli.transfers import Transfers
    from rowmill.client import MatchingClient

    settings = dict(click.get_current_context().obj)
    console = Transfers(settings.pop("debug"))
    if path == "-" and sys.stdout.isatty():
        console.hide_bar()
    if settings.pop("verbose"):
        console.log_requests()
    try:
        try:
            with until_stopped():
                yield MatchingClient(**settings, progress=console)
        finally:
            console.hide_bar()
    except RowmillError as error:
        sys.exit(console.fail(error))


def _show(ask: Callable[[MatchingClient], object]) -> None:
    with _client() as client:
        answer = ask(client)
    click.echo(json.dumps(answer, indent=4, sort_keys=True))


_dataset = click.option("--dataset-name", "dataset", required=True, metavar="NAME", help="The dataset.")
_file = flags.all_of(
    [_dataset, click.option("--dataset-file-name", "name", required=True, metavar="NAME", help="Its file.")]
)
_destination = click.option(
    "--dataset-file-path", "path", required=True, metavar="FILE", help="Made or replaced; - is stdout."
)
_wait = click.option("--wait", is_flag=True, help="Wait until it is matched; exit 1 if that fails.")


@click.group(
    cls=PrefixGroup,
    short_help="A drop-in for aidentified_match, for rowmill serve.",
    epilog=f"{_EXAMPLE} --email data@example.org dataset list",
)
@click.option("--email", help="Of the account. Default: AID_EMAIL.")
@click.option("--password", help="Default: AID_PASSWORD.")
@click.option("--url", help="Of the server. Default: AIDENTIFIED_URL, or http://127.0.0.1:8400.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    default=30,
    help="How long the server may be silent or failing. Default: 30.",
)
@click.option("--verbose", is_flag=True, help="Log each request.")
@flags.debug
@click.pass_context
def aidentified(context: click.Context, /, **settings: Any) -> None:
    """Upload contact lists to rowmill serve, and download their matches."""
    context.obj = settings


@aidentified.command(epilog=f"{_EXAMPLE} auth --clear-cache")
@click.option("--clear-cache", is_flag=True, help="Drop the cached token, and log in anew.")
def auth(clear_cache: bool) -> None:
    """Print a token for the API."""
    with _client() as client:
        click.echo(client.token(fresh=clear_cache))


@aidentified.group("dataset", epilog=f"{_EXAMPLE} dataset list")
def datasets() -> None:
    """Named groups of files."""


@datasets.command("list", epilog=f"{_EXAMPLE} dataset list")
def list_datasets() -> None:
    """List the account's datasets."""
    _show(lambda client: client.datasets())


@datasets.command("create", epilog=f"{_EXAMPLE} dataset create --name leads")
@click.option("--name", required=True, help="Of the dataset.")
def create_dataset(name: str) -> None:
    """Make a dataset."""
    _show(lambda client: client.create_dataset(name))


@datasets.command("delete", epilog=f"{_EXAMPLE} dataset delete --name leads")
@click.option("--name", required=True, help="Of the dataset.")
def delete_dataset(name: str) -> None:
    """Delete a dataset, with its files and all that was made of them."""
    with _client() as client:
        client.delete_dataset(name)


@aidentified.group("dataset-file", epilog=f"{_EXAMPLE} dataset-file list --dataset-name leads")
def files() -> None:
    """Contact lists, and what is made of them."""


@files.command("list", epilog=f"{_EXAMPLE} dataset-file list --dataset-name leads")
@_dataset
def list_files(dataset: str) -> None:
    """List a dataset's files, with their states."""
    _show(lambda client: client.files(dataset))


@files.command("create", epilog=f"{_EXAMPLE} dataset-file create {_NAMES} --match-logic EMAIL")
@_file
@click.option("--include-households", is_flag=True, help="Add the others at a matched person's address.")
@click.option(
    "--match-logic",
    type=click.Choice(get_args(Logic)),
    default="OPPORTUNISTIC",
    help="What counts. Default: everything available.",
)
def create_file(**settings: Any) -> None:
    """Make a dataset-file, ready for one upload."""
    _show(lambda client: client.create_file(**settings))


@files.command(epilog=f"{_EXAMPLE} dataset-file upload {_NAMES} --dataset-file-path contacts.csv --wait")
@_file
@click.option(
    "--dataset-file-path",
    "path",
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="CSV or a workbook; - is stdin.",
)
@click.option("--no-validate", is_flag=True, help="Leave all checks to the server.")
@_wait
@click.option("--csv-encoding", "--encoding", "encoding", help="Any Python codec. Default: UTF-8.")
@click.option("--csv-delimiter", "--separator", "separator", help=r"A character, or \t. Default: found.")
@click.option("--csv-quotechar", "quote", help='Default: ".')
@click.option(
    "--csv-quoting",
    "quoting",
    type=click.Choice(["all", "minimal", "none"]),
    help="With none, quotes are data.",
)
@click.option("--csv-no-doublequotes", "undoubled", is_flag=True, help="Quotes are escaped, not doubled.")
@click.option("--csv-escapechar", "--escape", "escape", help="Makes the next character plain text.")
@click.option("--csv-skip-initial-space", "trimmed", is_flag=True, help="Drop spaces around unquoted cells.")
@flags.of(ReadOptions, "format", "multiline", "header_row", "skip_footer", "sheet", "max_record_bytes")
@click.option("--upload-part-size", "part_mib", metavar="MIB", default=100, help="From 5. Default: 100.")
@click.option("--concurrent-uploads", metavar="N", default=4, help="Parts in flight. Default: 4.")
def upload(dataset: str, name: str, no_validate: bool, wait: bool, **settings: Any) -> None:
    """Check a list, and upload it as UTF-8 CSV. Matching follows by itself."""

    def send(client: MatchingClient) -> object:
        file = client.upload(dataset, name, validate=not no_validate, **_for_the_reader(**settings))
        return client.wait(dataset, name) if wait else file

    _show(send)


def _for_the_reader(
    encoding: str | None, quoting: str | None, undoubled: bool, trimmed: bool, **settings: Any
) -> dict[str, Any]:
    try:
        # The reader itself knows UTF-8 and its mark, and names the line of a bad byte.
        if encoding is not None and not codecs.lookup(encoding).name.startswith("utf-8"):
            settings["encoding"] = encoding
            "".encode(encoding)
    except LookupError:
        raise RowmillError(f"Unknown csv-encoding '{encoding}'") from None
    if quoting == "none":
        settings["quote"] = "none"
    # Python's csv keeps spaces, and whoever describes a dialect expects that.
    described = quoting or undoubled or any(settings[name] for name in ("separator", "quote", "escape"))
    return flags.given(settings) | {"keep_padding": bool(described) and not trimmed}


@files.command(epilog=f"{_EXAMPLE} dataset-file abort {_NAMES}")
@_file
def abort(dataset: str, name: str) -> None:
    """Discard an unfinished upload, so that another can start."""
    _show(lambda client: client.abort(dataset, name))


@files.command(epilog=f"{_EXAMPLE} dataset-file download {_NAMES} --dataset-file-path matched.csv")
@_file
@_destination
@_wait
def download(dataset: str, name: str, path: str, wait: bool) -> None:
    """Download the matched list."""
    with _client(path) as client:
        client.download(dataset, name, path, wait=wait)


@files.command("delete", epilog=f"{_EXAMPLE} dataset-file delete {_NAMES}")
@_file
def delete_file(dataset: str, name: str) -> None:
    """Delete a dataset-file, with all that was made of it."""
    with _client() as client:
        client.delete_file(dataset, name)


def _add_nightly(kind: Nightly, holds: str) -> None:
    example = f"{_EXAMPLE} dataset-file {kind}"

    @files.group(kind, help=f"Nightly files of {holds}.", epilog=f"{example} list {_NAMES}")
    def group() -> None: ...

    @group.command("list", help=f"List the {kind} files.", epilog=f"{example} list {_NAMES}")
    @_file
    def list_nightly(dataset: str, name: str) -> None:
        _show(lambda client: client.nightly_files(kind, dataset, name))

    @group.command(
        "download",
        help=f"Download one night's {kind} file.",
        epilog=f"{example} download {_NAMES} --dataset-file-path {kind}.csv --file-date 2026-05-02",
    )
    @_file
    @_destination
    @click.option(
        "--file-date", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Default: the newest."
    )
    def download_nightly(dataset: str, name: str, path: str, file_date: datetime | None) -> None:
        with _client(path) as client:
            client.download_nightly(kind, dataset, name, path, file_date.date() if file_date else None)


_add_nightly("delta", "the contacts whose match has changed")
_add_nightly("trigger", "the matched contacts' new events")
