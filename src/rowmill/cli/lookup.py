"""`rowmill lookup`: load, read, undo and receive lookup tables."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.formats.base import ReadOptions
from rowmill.lookups.model import LoadOptions
from rowmill.steps.check_options import CheckOptions


@click.group(short_help="Keep lookup tables, or send them to Devo.", epilog="Example: rowmill lookup list")
def lookup() -> None:
    """Named tables with one key column, kept under ROWMILL_HOME or sent to Devo."""


@lookup.command(epilog="Example: rowmill lookup load hosts hosts.csv --key ip --detect-types")
@click.argument("name")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@flags.of(LoadOptions)
@flags.schema
@flags.of(CheckOptions)
@click.option("--dry-run", is_flag=True, default=None, help="Show what would be added, changed and deleted.")
@click.option(
    "--to", metavar="OUTPUT", help="Send it to Devo instead: devo://, devo+tcp:// or devo+https://."
)
@click.option(
    "--pause", metavar="SECONDS", type=float, help="For Devo: after START and before END. Default: 5."
)
@flags.running
@flags.of(ReadOptions)
def load(
    name: str, inputs: tuple[str, ...], to: str | None, quiet: bool, debug: bool, **settings: Any
) -> int:
    """Replace a lookup with a file's rows, or change it by them. It takes all of them, or none.

    Exit: 0 done; 1 failed, and the lookup is as it was; 2 usage.
    """
    from rowmill.cli.console import Console, printable
    from rowmill.engine.pipeline import Pipeline
    from rowmill.lookups.loading import lookup_route

    given, sinks = flags.given(settings), []

    def build() -> Pipeline:
        route = lookup_route(name, to, given)
        sinks.append(route.sink)
        return Pipeline(inputs, route, **given)

    code = Console(quiet=quiet, debug=debug, report=settings["report"]).run(build)
    if settings["dry_run"] and sinks and (trial := getattr(sinks[0], "load", None)):
        for what, keys in sinks[0].samples.items():  # type: ignore[attr-defined]
            count = getattr(trial, what)
            shown = f": {', '.join(map(str, keys))}{', ...' * (count > len(keys))}" if keys else ""
            click.echo(printable(f"{count:,} {what}{shown}"))
    return code


@lookup.command(epilog="Example: rowmill lookup get hosts 10.0.0.1")
@click.argument("name")
@click.argument("key")
@click.option("--ignore-case", is_flag=True, help="Match the key in any letter case.")
def get(name: str, key: str, ignore_case: bool) -> None:
    """Print the row with KEY as JSON. An IP address also finds the narrowest network that holds it.

    Exit: 0 found; 1 absent.
    """
    from rowmill.cli.console import answering
    from rowmill.lookups.store import Store
    from rowmill.model import values
    from rowmill.model.errors import RowmillError
    from rowmill.support.location import readable

    with answering(), Store(name) as store:
        if (row := store.get(readable(key), ignore_case=ignore_case)) is None:
            raise RowmillError(f"lookup {name} has no key {readable(key)}")
    click.echo(values.encode(row))


@lookup.command("list", epilog="Example: rowmill lookup list")
def list_all() -> None:
    """List the lookups, with their sizes and columns."""
    from rowmill.cli.console import answering, printable
    from rowmill.lookups.store import lookups
    from rowmill.model.errors import RowmillError

    errors: list[RowmillError] = []
    with answering():
        for name, last in lookups(errors.append).items():
            click.echo(
                printable(f"{name}  {last.rows:,} rows  version {last.version} of {last.at}  {last.shape}")
            )
        if errors:
            raise RowmillError("; ".join(map(str, errors)))


@lookup.command(epilog="Example: rowmill lookup export hosts hosts.csv")
@click.argument("name")
@click.argument("output")
@flags.output_format
@flags.for_spreadsheet
@flags.delivering
@flags.running
def export(name: str, output: str, quiet: bool, debug: bool, **settings: Any) -> int:
    """Write a lookup's rows to any destination that load takes."""
    from rowmill.cli.console import Console
    from rowmill.engine.pipeline import Pipeline
    from rowmill.lookups.model import checked_name

    console = Console(quiet=quiet, debug=debug, report=settings["report"])
    return console.run(lambda: Pipeline(f"lookup:{checked_name(name)}", output, **flags.given(settings)))


@lookup.command(epilog="Example: rowmill lookup history hosts")
@click.argument("name")
def history(name: str) -> None:
    """List a lookup's loads, the newest first."""
    from rowmill.cli.console import answering, printable
    from rowmill.lookups.store import Store

    with answering(), Store(name) as store:
        for each in store.history() or [store.current()]:
            counts = (
                f"{each.added:,} added, {each.changed:,} changed, {each.deleted:,} deleted; "
                f"{each.rows:,} rows"
            )
            line = f"version {each.version}  {each.at}  {each.action:4}  {counts}  from {each.source}"
            click.echo(printable(line + "  (rolled back)" * each.undone))


@lookup.command(epilog="Example: rowmill lookup rollback hosts")
@click.argument("name")
def rollback(name: str) -> None:
    """Undo a lookup's last load."""
    from rowmill.cli.console import answering
    from rowmill.lookups.store import Store

    with answering(), Store(name) as store:
        undone, now = store.rollback(), store.latest()
    state = f"has {now.rows:,} rows, as at version {now.version}" if now else "is gone, as that was its first"
    click.echo(f"undid version {undone.version}: lookup {name} {state}", err=True)


@lookup.command(epilog="Example: rowmill lookup drop hosts")
@click.argument("name")
def drop(name: str) -> None:
    """Delete a lookup and its history, for good."""
    from rowmill.cli.console import answering
    from rowmill.lookups.store import Store

    with answering(), Store(name) as store:
        store.drop()
    click.echo(f"dropped lookup {name}", err=True)


@lookup.command(epilog="Example: rowmill lookup receive --port 5140")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    required=True,
    help="The port to listen on; 0 takes a free one.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="The address to listen on. Default: 127.0.0.1. Any but loopback needs mutual TLS.",
)
@click.option("--tls-cert", "cert", metavar="FILE", help="This server's certificate, as PEM.")
@click.option("--tls-key", "key", metavar="FILE", help="Its key.")
@click.option(
    "--tls-chain", "chain", metavar="FILE", help="The authority that signed the senders' certificates."
)
@flags.of(LoadOptions, "allow_shrink")
@click.option(
    "--max-upload-bytes", metavar="N", type=click.IntRange(1), help="A larger one is refused. Default: 1 GiB."
)
def receive(**settings: Any) -> None:
    """Take uploads from devo-sdk into the local store, until stopped. Other events go to stdout, as JSON."""
    from contextlib import suppress

    from rowmill.cli.console import Console, answering
    from rowmill.lookups.devo.receiver import Receiver, Settings
    from rowmill.model import values
    from rowmill.support.interrupts import Stop, handling_signals, interruptible

    def on_event(tag: str, message: str) -> None:
        click.echo(values.encode({"tag": tag, "message": message}))

    log = Console(quiet=False, debug=False).notice
    with (
        answering(),
        handling_signals(),
        Receiver(Settings(**flags.given(settings)), log, on_event) as server,
    ):
        log(
            f"listening on {settings['host']}:{server.server_address[1]} "
            f"({'mutual TLS' if server.tls else 'plain TCP'})"
        )
        with suppress(Stop), interruptible():
            server.serve_forever()
        with server.applying:  # a load that is under way ends first
            log(f"stopped; {len(server.uploads)} unfinished uploads were not applied")
