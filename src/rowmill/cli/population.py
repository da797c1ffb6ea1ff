"""`rowmill population`: what the server matches against, and its nightly files."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from rowmill.cli import flags
from rowmill.formats.base import ReadOptions


@click.group(short_help="Load what the server matches against.", epilog="Example: rowmill population status")
def population() -> None:
    """The server's people and their events. It need not be stopped, or running."""


@population.command(epilog="Example: rowmill population load people.csv")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@click.option("--id", metavar="COLUMN", help="Each person's lasting id. Default: as before, id or person_id.")
@click.option(
    "--action",
    metavar="ACTION",
    type=click.Choice(["full", "inc", "delete"], case_sensitive=False),
    help="full replaces everyone, and is the default; inc adds or changes these people; delete removes them.",
)
@click.option("--allow-shrink", is_flag=True, help="Let a full load remove more than half of the people.")
@flags.database
@flags.running
@flags.of(ReadOptions)
def load(action: str | None, **settings: Any) -> int:
    """Replace the population with a file's people, or change it by them.

    Exit: 0 done; 3 done, with rejects; 1 failed, and the population is as it was; 2 usage.
    """
    own = {name: settings.pop(name) for name in ("id", "allow_shrink")}
    own |= {"incremental": action == "inc", "delete": action == "delete"}
    return _load(lambda store: _part("datasets.people", "PeopleSink")(store, **own), **settings)


@population.command(epilog="Example: rowmill population events events.csv")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@click.option("--date-format", metavar="PATTERN", help="Such as %d/%m/%Y, where dates read in two ways.")
@flags.database
@flags.running
@flags.of(ReadOptions)
def events(date_format: str | None, **settings: Any) -> int:
    """Add events: person_id, type, date and any other columns. Those known already add nothing.

    Exit: 0 done; 3 done, with rejects; 1 failed, and none was added; 2 usage.
    """
    return _load(lambda store: _part("datasets.events", "EventSink")(store, date_format), **settings)


@population.command(epilog="Example: rowmill population status")
@flags.database
def status(database: str | None) -> None:
    """Show how many people and events there are, and the last nights."""
    from rowmill.cli.console import answering, printable

    with answering():
        for line in _part("datasets.status", "status")(_store(database)):
            click.echo(printable(line))


@population.command(epilog="Example: rowmill population nightly --date 2026-03-01")
@click.option(
    "--date", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Default: today, in UTC."
)
@flags.database
@flags.quiet
@flags.debug
def nightly(date: datetime | None, database: str | None, quiet: bool, debug: bool) -> int:
    """Make a night's delta and trigger file for each finished dataset-file that has not had them.

    Exit: 0 done; 1 a file failed, and the others are done; 2 usage.
    """
    from rowmill.cli.console import Console, answering, until_stopped

    today, console = datetime.now(UTC).date(), Console(quiet=quiet, debug=debug)
    day = date.date() if date else today
    with answering(debug), until_stopped():
        night = _part("datasets.nightly", "run")(_store(database), day)
    if not quiet:
        console.print(f"night of {day}: {night}")
    if day > today and night.files:
        console.notice(f"{day} is still to come, so later changes wait for the night after it")
    for failure in night.failures:
        console.notice(f"error: {failure}")
    return 1 if night.failures else 0


def _load(
    make_sink: Callable[[Any], Any],
    inputs: tuple[str, ...],
    database: str | None,
    quiet: bool,
    debug: bool,
    **settings: Any,
) -> int:
    from rowmill.cli.console import Console

    console, sinks = Console(quiet=quiet, debug=debug, report=settings["report"]), []

    def build() -> Any:
        sinks.append(make_sink(_store(database)))
        return sinks[0].pipeline(inputs, **flags.given(settings))

    code = console.run(build)
    if code in (0, 3) and not quiet:
        console.print(f"  {sinks[0].outcome}")
    return code


def _store(database: str | None) -> Any:
    return _part("database.store", "Store")(database)


def _part(module: str, name: str) -> Any:
    from rowmill.config.registry import import_part

    return import_part(module, name, "rowmill population")
