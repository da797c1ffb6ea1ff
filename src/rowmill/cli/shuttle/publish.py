"""`rowmill shuttle publish` and `published`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from rowmill.cli import flags

if TYPE_CHECKING:
    from rowmill.database.logs import Publication
    from rowmill.database.store import Store


@click.command(
    short_help="Let rowmill serve collect a schema's logs.",
    epilog="Example: rowmill shuttle publish shop.yaml --to table/ --key-file shop.key",
)
@click.argument("schema")
@click.option(
    "--to",
    metavar="OUTPUT",
    help="A folder/, a file, a table or a queue; env:NAME for a URL with a password. Needed the first time.",
)
@click.option("--output-format", metavar="NAME", help="If the name does not tell. Default: tsv.")
@click.option("--key-file", metavar="FILE", help="Encrypts the fields that the schema marks.")
@click.option(
    "--token", metavar="TOKEN", help="One that apps have already, or new. The old one stops working."
)
@click.option(
    "--every", metavar="SECONDS", type=click.IntRange(0, 3600), help="Logs gather this long. Default: 10."
)
@click.option(
    "--max-waiting-mib",
    metavar="N",
    type=click.IntRange(1, 1 << 30),
    help="With more undelivered, the server answers 503. Default: 1,024.",
)
@click.option(
    "--max-rejects-mib",
    metavar="N",
    type=click.IntRange(1, 1 << 30),
    help="The quota for reject files. The oldest are deleted first. Default: 1,024.",
)
@click.option(
    "--keep-rejects-days",
    metavar="N",
    type=click.IntRange(0, 36500),
    help="An older reject file is deleted; with 0, none is. Default: 30.",
)
@flags.database
def publish(schema: str, database: str | None, **settings: Any) -> None:
    """Register a revision of SCHEMA, and print the token that apps send its logs with.

    A breaking revision is refused. The token, and whatever is not given again, stays as it was.
    """
    from rowmill.cli.console import answering
    from rowmill.config.registry import import_part

    with answering():
        store = import_part("database.store", "Store", "rowmill shuttle publish")(database)
        from rowmill.collector import publishing

        publication = publishing.publish(store, schema, **settings)
    click.echo(_title(publication), err=True)
    click.echo(publication.token)


@click.command(short_help="List the published schemas.", epilog="Example: rowmill shuttle published")
@flags.database
def published(database: str | None) -> None:
    """Print each published schema, with what is waiting, delivered and rejected, and why any logs wait."""
    from rowmill.cli.console import answering, printable
    from rowmill.config.registry import import_part

    with answering():
        store = import_part("database.store", "Store", "rowmill shuttle published")(database)
        from rowmill.collector.published import published as publications

        for publication in publications(store):
            click.echo("\n  ".join([_title(publication), *map(printable, _state(store, publication))]))


def _title(publication: Publication) -> str:
    from rowmill.cli.console import printable
    from rowmill.support.location import Location

    numbers = sorted(each.number for each in publication.revisions)
    revisions = f"revision{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
    output = publication.output if publication.output.startswith("env:") else Location(publication.output)
    return printable(f"{publication.schema_id} ({revisions}) -> {output}")


def _state(store: Store, publication: Publication) -> list[str]:
    from rowmill.collector.spool import LogSpool

    spool = LogSpool(store, publication.schema_id)
    lines = [
        f"waiting    {spool.waiting_bytes():,} bytes",
        f"delivered  {publication.delivered:,}",
        f"rejected   {publication.rejected:,}"
        + f"   in {spool.rejects}{os.sep}" * bool(publication.rejected),
    ]
    if publication.rejects_discarded:
        limits = "past --keep-rejects-days or --max-rejects-mib"
        lines.append(f"discarded  {publication.rejects_discarded:,}   of the rejected, {limits}")
    if publication.error:
        lines.append(f"error      {publication.error_time:%Y-%m-%d %H:%M:%S} UTC: {publication.error}")
    return lines
