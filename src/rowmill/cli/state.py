"""`rowmill state show` and `rowmill state reset`."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from rowmill.cli import flags

if TYPE_CHECKING:
    from rowmill.engine.state import StateEntry

_DESTINATION = click.argument("destination", metavar="[DESTINATION]", required=False)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


@click.group(
    short_help="List and clear cursors and load ledgers.",
    epilog="Example: rowmill state show 'sqlite:///copy.db?table=orders'",
)
def state() -> None:
    """Work with what rowmill remembers of earlier runs to a destination."""


@state.command(epilog="Example: rowmill state show 'sqlite:///copy.db?table=orders'")
@_DESTINATION
@_JSON
@flags.timeout
def show(destination: str | None, as_json: bool, timeout: float) -> None:
    """List DESTINATION's cursors and loaded inputs, or without one the cursors in ROWMILL_HOME."""
    from rowmill.cli.console import answering, until_stopped
    from rowmill.engine.state import show_state

    with answering(), until_stopped():
        entries = show_state(destination, timeout=timeout)
    elsewhere = "no cursors in ROWMILL_HOME. A database or Delta table keeps its own: name it"
    _print(entries, as_json, "", "no cursors or loads" if destination else elsewhere)


@state.command(epilog="Example: rowmill state reset 'sqlite:///copy.db?table=orders'")
@_DESTINATION
@click.option("--all", is_flag=True, help="Clear every cursor in ROWMILL_HOME.")
@click.option("--only", type=click.Choice(["cursors", "loads"]), help="Clear one kind. Default: both.")
@click.option("--cursor-id", metavar="ID", help="Clear only the cursors of the source with this id.")
@_JSON
@flags.timeout
def reset(destination: str | None, as_json: bool, **settings: Any) -> None:
    """Clear DESTINATION's cursors and load ledger, so that the next run delivers everything again."""
    from rowmill.cli.console import answering, until_stopped
    from rowmill.engine.state import reset_state

    with answering(), until_stopped():
        entries = reset_state(destination, **settings)
    _print(entries, as_json, "cleared, for ", "nothing to clear")


def _print(entries: "list[StateEntry]", as_json: bool, heading: str, if_none: str) -> None:
    import msgspec

    from rowmill.cli.console import printable

    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(entries)))
        return
    lines = []
    for destination, some in groupby(entries, lambda entry: entry.destination):
        lines += [heading + destination, *map(_line_of, some)]
    click.echo("\n".join(map(printable, lines or [if_none])))


def _line_of(entry: "StateEntry") -> str:
    if entry.kind == "load":
        return f"  load    {entry.source}, at {entry.saved_at}"
    value = f"{entry.column} = {entry.value or 'null'}"
    return f"  cursor  {entry.source}: {value}, at {entry.saved_at} (cursor-id {entry.cursor_id})"
