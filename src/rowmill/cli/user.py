"""`rowmill user`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from rowmill.cli import flags

if TYPE_CHECKING:
    from rowmill.server.accounts import Accounts

_FROM_STDIN = click.option(
    "--password-stdin", is_flag=True, help="Read the password from stdin, not a prompt."
)


@click.group(short_help="Manage the server's accounts.", epilog="Example: rowmill user add data@example.org")
def user() -> None:
    """Manage the accounts of rowmill serve, whether or not it is running."""


@user.command(epilog="Example: rowmill user add data@example.org")
@click.argument("email")
@_FROM_STDIN
@flags.database
def add(email: str, password_stdin: bool, database: str | None) -> None:
    """Make an account."""
    with _accounts(database) as accounts:
        accounts.add(email, _password(password_stdin))
    click.echo(f"added {email}", err=True)


@user.command(epilog="Example: rowmill user passwd data@example.org")
@click.argument("email")
@_FROM_STDIN
@flags.database
def passwd(email: str, password_stdin: bool, database: str | None) -> None:
    """Change an account's password, and log it out everywhere."""
    with _accounts(database) as accounts:
        accounts.set_password(email, _password(password_stdin))
    click.echo(f"changed the password of {email}", err=True)


@user.command(epilog="Example: rowmill user remove data@example.org")
@click.argument("email")
@flags.database
def remove(email: str, database: str | None) -> None:
    """Delete an account, with its datasets and their files, for good."""
    with _accounts(database) as accounts:
        accounts.remove(email)
    click.echo(f"removed {email}", err=True)


@user.command("list", epilog="Example: rowmill user list")
@flags.database
def list_(database: str | None) -> None:
    """Print each account's address."""
    with _accounts(database) as accounts:
        for email in accounts.emails():
            click.echo(email)


@contextmanager
def _accounts(database: str | None) -> Iterator[Accounts]:
    from rowmill.cli.console import answering
    from rowmill.config.registry import import_part

    with answering():
        store = import_part("database.store", "Store", "rowmill user")(database)
        yield import_part("server.accounts", "Accounts", "rowmill user")(store)


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise click.UsageError("there is no terminal to ask for the password on: pass --password-stdin")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
