"""`rowmill rd`: import, check and run the jobs of DaCHS resource descriptors."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.connectors.sql.options import SqlOptions
from rowmill.descriptors.options import DescriptorOptions

_FILE = click.argument("file", metavar="FILE.rd")
_SITE = flags.of(DescriptorOptions, "inputs", "authority")
_DATABASE = click.option(
    "--to", metavar="OUTPUT", help="A SQLite or PostgreSQL database, for jobs that query or change one."
)


@click.group(
    short_help="Run DaCHS resource descriptors.", epilog="Example: rowmill rd import q.rd --to tables"
)
def rd() -> None:
    """DaCHS resource descriptors, with no DaCHS and no database to set up.

    A descriptor is a program: check runs none of it, but import only one that you trust.
    """


@rd.command("import", epilog="Example: rowmill rd import q.rd --to sqlite:///archive.db")
@_FILE
@click.argument("data", metavar="[DATA_ID]...", nargs=-1)
@click.option(
    "--to",
    metavar="OUTPUT",
    required=True,
    help="A folder, sqlite:///FILE, postgresql://HOST/DATABASE, a queue's URL, or - for stdout.",
)
@click.option(
    "--output-format",
    metavar="NAME",
    type=click.Choice(["jsonl", "csv", "parquet", "arrow", "avro", "votable"], case_sensitive=False),
    help="The format of a folder's files: jsonl, csv, parquet, arrow, avro or votable. Default: jsonl.",
)
@_SITE
@flags.of(SqlOptions, "allow_shrink")
@flags.delivering
@flags.running
def import_(file: str, data: tuple[str, ...], to: str, quiet: bool, debug: bool, **settings: Any) -> int:
    """Make the tables of the data that are named, or else of all that are not auto="False".

    Exit: 0 all delivered; 3 finished, with rejects; 1 failed; 2 usage, or a mistake in the descriptor.
    """
    from rowmill.cli.console import Console
    from rowmill.descriptors.source import descriptor
    from rowmill.engine.pipeline import Pipeline

    if settings["output_format"] and to.startswith(("sqlite:", "postgres:", "postgresql:")):
        raise click.UsageError("--output-format is for a folder's files, and --to names a database")
    site = flags.given({name: settings.pop(name) for name in ("inputs", "authority")})
    console = Console(quiet=quiet, debug=debug, report=settings["report"])
    return console.run(lambda: Pipeline(descriptor(file, *data, **site), to, **flags.given(settings)))


@rd.command(epilog="Example: rowmill rd check q.rd")
@_FILE
@_SITE
@flags.debug
def check(file: str, debug: bool, **site: Any) -> int:
    """List a descriptor's tables and data, what an import skips, and every mistake. It runs no Python.

    Exit: 0 no mistake; 1 it has mistakes, or something that is not supported.
    """
    from rowmill.cli.console import answering, printable
    from rowmill.descriptors.survey import survey

    with answering(debug):
        found = survey(file, **flags.given(site))
    for title, findings in found.sections.items():
        if findings:
            click.echo(title)
        for each in findings:
            place = f"line {each.place.line}" if each.place.file == found.file else str(each.place)
            click.echo(printable(f"  {place}: {each.text}"))
    count = len(found.problems)
    click.echo(printable(f"{found.file}: {count or 'no'} problem{'s' * (count != 1)}"))
    return 1 if count else 0


@rd.command(epilog="Example: rowmill rd execute q.rd refresh")
@_FILE
@click.argument("name", metavar="ID")
@_DATABASE
@_SITE
@flags.debug
def execute(file: str, name: str, to: str | None, debug: bool, **site: Any) -> None:
    """Run the job of the <execute> with this id, now."""
    from rowmill.cli.console import answering, until_stopped
    from rowmill.descriptors import jobs
    from rowmill.descriptors.descriptor import load

    with answering(debug), until_stopped():
        jobs.execute(load(file, **flags.given(site)), name, to)


@rd.command(epilog="Example: rowmill rd schedule q.rd")
@_FILE
@_DATABASE
@_SITE
@flags.debug
def schedule(file: str, to: str | None, debug: bool, **site: Any) -> int:
    """Run each <execute> as its every or at says, in UTC, until Ctrl-C or SIGTERM.

    Exit: 0 every run went well; 1 one failed, or was cut short.
    """
    from datetime import UTC, datetime

    from rowmill.cli.console import Console, answering
    from rowmill.config.registry import import_part
    from rowmill.descriptors.descriptor import load
    from rowmill.model.errors import RowmillError
    from rowmill.support.interrupts import handling_signals

    console = Console(quiet=False, debug=debug)

    def tell(text: str, error: RowmillError | None) -> None:
        console.print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {text}")
        if error:
            console.show_error(error)

    with answering(debug), handling_signals():
        keep = import_part("descriptors.schedule", "keep_schedule", "rd schedule")
        return 0 if keep(load(file, **flags.given(site)), tell, to) else 1
