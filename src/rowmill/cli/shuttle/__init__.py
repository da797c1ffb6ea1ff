"""`rowmill shuttle`."""

import click

from rowmill.cli.shuttle.generate import generate
from rowmill.cli.shuttle.keys import keygen
from rowmill.cli.shuttle.logs import convert, decrypt, verify
from rowmill.cli.shuttle.publish import publish, published
from rowmill.cli.shuttle.schemas import ddl, import_


@click.group(
    commands=[import_, generate, verify, convert, ddl, keygen, decrypt, publish, published],
    short_help="Generate typed loggers from a log schema, and receive their logs.",
    epilog="Example: rowmill shuttle generate shop.yaml --lang python --output src",
)
def shuttle() -> None:
    """Write a log format down once. Generate a typed logger for each platform, then verify, encrypt and
    store what they emit. SCHEMA is a log schema: YAML, or a Sentinel workbook."""
