"""`rowmill peek`."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.formats.base import ReadOptions


@click.command(short_help="Look at an unknown file or URL.", epilog="Example: rowmill peek orders.csv")
@click.argument("input")
@click.option("--all", is_flag=True, help="Read every record, in place of a sample.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@flags.schema
@flags.timeout
@flags.debug
@flags.of(ReadOptions)
def peek(input: str, as_json: bool, debug: bool, **settings: Any) -> int:
    """Show an input's format, first records and columns, the problems that a load would meet, and the command
    that loads it. A large input is sampled. Nothing is written, and a queue keeps its messages.

    Exit: 0 shown, with or without problems; 1 no record could be read; 2 usage.
    """
    import shutil
    import sys

    import msgspec

    from rowmill.cli.console import answering, until_stopped
    from rowmill.cli.peek_view import view
    from rowmill.engine.peek.peeking import Peeking

    with answering(debug), until_stopped():
        peeking = Peeking(input, **flags.given(settings))
        found = peeking.result(peeking.pipeline.run())
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        text = "\n".join(view(found, shutil.get_terminal_size().columns))
        encoding = sys.stdout.encoding
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    return int(not found.read and any(problem.kind == "error" for problem in found.problems))
