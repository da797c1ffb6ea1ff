"""`rowmill serve`."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.server.options import ServerOptions


@click.command(
    short_help="Run the matching service, the log collector and their pages.",
    epilog="Example: rowmill serve --port 8400",
)
@flags.of(ServerOptions)
@flags.database
@flags.debug
def serve(database: str | None, debug: bool, **settings: Any) -> None:
    """Serve until stopped. The data is kept under ROWMILL_HOME; rowmill user add makes an account."""
    from rowmill.cli.console import answering
    from rowmill.config.options import parse_options
    from rowmill.config.registry import import_part

    with answering(debug):
        options = parse_options(ServerOptions, flags.given(settings), "serve")
        import_part("server.serving", "serve", "rowmill serve")(options, database)
