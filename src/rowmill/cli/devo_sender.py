"""`rowmill devo-sender`: the flags and configuration of devo-sdk's command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from rowmill.cli import flags
from rowmill.formats.base import ReadOptions
from rowmill.version import __version__

_VARIABLES = {
    "URL": "address",
    "ADDRESS": "address",
    "PORT": "port",
    "KEY": "key",
    "CERT": "cert",
    "CHAIN": "chain",
}
_OTHER_NAMES = {"url": "address", "escape_quotes": "escapequotes", "escape_newline": "escapenewline"}
_READING = ("encoding", "escape", "header_row", "skip_footer", "multiline")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(["escapequotes", "escapenewline", "detect_types", "check_hostname"], bool),
    **dict.fromkeys(["file", "action", "dkey", "delimiter", "quotechar", "tag", "line"], str),
    **dict.fromkeys(["historic_tag", "key", "cert", "chain"], str),
    **dict.fromkeys(["sec_level", "verify_mode", "buffer", "compression_level"], int),
    **dict.fromkeys(["delay", "timeout"], float),
    "types": list[str] | dict[Any, str],
}

_connecting = flags.all_of(
    [
        click.option("-c", "--config", metavar="FILE", help="JSON or YAML, with a sender section."),
        click.option("-e", "--env", type=bool, help="Read the DEVO_SENDER_ variables."),
        click.option("-d", "--default", type=bool, help="Read ~/.devo.json or ~/.devo.yaml."),
        click.option("-a", "--url", "--address", "address", metavar="HOST", help="The collector or relay."),
        click.option("-p", "--port", type=int, help="Default: 443."),
        click.option("--key", metavar="FILE", help="The client's private key."),
        click.option("--cert", metavar="FILE", help="The client's certificate."),
        click.option("--chain", metavar="FILE", help="The server's authority."),
        click.option("--sec_level", type=int, help="OpenSSL's security level."),
        click.option("--verify_mode", type=click.IntRange(0, 2), help="0 does not verify the server."),
        click.option("--check_hostname", type=bool, help="Default: true."),
        click.option("--type", metavar="SSL|TCP", help="Default: SSL."),
        click.option("--no-verify-certificates", is_flag=True, default=None, help="Accepted, and not used."),
        click.option("--debug/--no-debug", default=None, help="Print the count sent, and tracebacks."),
    ]
)


@click.group(
    "devo-sender",
    short_help="A drop-in for devo-sdk's devo-sender.",
    context_settings={"help_option_names": ["--help"]},
    epilog="Example: rowmill devo-sender lookup -c devo.json -n hosts -f hosts.csv -lk ip",
)
@click.version_option(__version__, "-v", "--version", message="rowmill devo-sender %(version)s")
def devo_sender() -> None:
    """Send lookups and events to Devo. Flags beat the file, then come variables, then ~/.devo.json."""


@devo_sender.command(epilog="Example: rowmill devo-sender lookup -c devo.json -n hosts -f hosts.csv -lk ip")
@_connecting
@click.option("-n", "--name", help="The lookup's name.")
@click.option("-f", "--file", metavar="FILE", help="CSV, with a header.")
@click.option("-lk", "--lkey", metavar="COLUMN", help="The key column.")
@click.option("-ac", "--action", metavar="FULL|INC", help="Default: FULL.")
@click.option("-dk", "--dkey", metavar="COLUMN", help="A column that says add or delete.")
@click.option("-dt/-ndt", "--detect-types/--no-detect-types", default=None, help="Find the types.")
@click.option("--delimiter", help="Default: a comma.")
@click.option("-qc", "--quotechar", help='Default: ".')
@click.option("-eq", "--escapequotes", is_flag=True, default=None, help="Allow quotes in values.")
@click.option("-enl", "--escapenewline", is_flag=True, default=None, help="Allow line ends in values.")
@click.option(
    "--delay",
    metavar="SECONDS",
    type=click.FloatRange(0, 3600),
    help="After START and before END. Default: 5.",
)
@flags.of(ReadOptions, *_READING)
def lookup(**given: Any) -> None:
    """Send a CSV file as a lookup. All of it is checked first."""
    from rowmill.devo import Lookup
    from rowmill.model.errors import RowmillError

    with _sending(given, "lookup") as (chosen, sender):
        if missing := [f"--{name}" for name in ("name", "file", "lkey") if not chosen.get(name)]:
            raise RowmillError(f"give {', '.join(missing)}, as a flag or in the configuration")
        escapes = bool(chosen.get("escapequotes")), bool(chosen.get("escapenewline"))
        upload = Lookup(
            str(chosen["name"]), chosen.get("historic_tag"), sender, chosen.get("delay", 5), *escapes
        )
        names = ("delimiter", "quotechar", "action", "types", "detect_types", *_READING)
        options = {name: chosen[name] for name in names if name in chosen}
        try:
            upload.send_csv(
                chosen["file"], key=str(chosen["lkey"]), delete_field=chosen.get("dkey"), **options
            )
        except RowmillError as error:
            raise RowmillError(str(error).replace("needs escape_", "needs --escape")) from error


@devo_sender.command(epilog="Example: rowmill devo-sender data -c devo.json -t my.app.shop.log -f shop.log")
@_connecting
@click.option("-t", "--tag", help="Default: test.drop.ltsender.")
@click.option("-l", "--line", help="One event.")
@click.option("-f", "--file", metavar="FILE", help="An event a line.")
@click.option("-h", "--header", type=bool, help="Pass over the file's first line.")
@click.option("--raw", is_flag=True, default=None, help="The file's lines are whole syslog events.")
@click.option("--multiline/--no-multiline", default=None, help="The whole file is one event.")
@click.option("--zip/--no-zip", default=None, help="Send gzip.")
@click.option("--buffer", type=int, help="Bytes to zip at a time.")
@click.option("--compression_level", type=int, help="From -1 to 9.")
def data(**given: Any) -> None:
    """Send a line, or a file's lines, as events."""
    from rowmill.model.errors import os_errors

    with _sending(given, "data") as (chosen, sender):
        sender.buffer_size(chosen.get("buffer", 19500))
        sender.compression_level(chosen.get("compression_level", -1))
        how = {"multiline": bool(chosen.get("multiline")), "zip": bool(chosen.get("zip"))}
        count = 0
        with os_errors(f"read {chosen.get('file')}"):
            for event in _events(chosen):
                count += 1
                if not (chosen.get("raw") and chosen.get("file")):
                    sender.send(chosen.get("tag", "test.drop.ltsender"), event, **how)
                elif how["zip"] and not how["multiline"]:
                    sender.fill_buffer(event)
                else:
                    sender.send_raw(event.removesuffix(b"\n") + b"\n", how["multiline"])
    if chosen.get("debug"):
        click.echo(f"Sended: {count}")


def _events(chosen: dict[str, Any]) -> Iterator[bytes]:
    if chosen.get("file") is None:
        yield os.fsencode(chosen.get("line", "David Hasselhoff"))  # the original's default
        return
    with open(chosen["file"], "rb") as file:
        if chosen.get("header"):
            file.readline()
        yield from [file.read()] if chosen.get("multiline") else (line.rstrip(b"\r\n") for line in file)


def _convert(chosen: dict[str, Any]) -> None:
    """A file's values have not been through the checks that flags have."""
    import msgspec

    from rowmill.model.errors import RowmillError

    for name in _KINDS.keys() & chosen.keys():
        try:
            chosen[name] = msgspec.convert(chosen[name], _KINDS[name], strict=False)
        except msgspec.ValidationError as error:
            raise RowmillError(f"the configuration's {name}: {error}") from None


@contextmanager
def _sending(given: dict[str, Any], section: str) -> Iterator[tuple[dict[str, Any], Any]]:
    from rowmill.cli.console import answering
    from rowmill.devo import Configuration, Sender
    from rowmill.model.errors import RowmillError
    from rowmill.support.interrupts import Stop, handling_signals

    with answering(bool(given["debug"])), handling_signals():
        layers = [Configuration().load_default_config().get("sender") or {}] if given["default"] else []
        if given["env"]:
            layers += [
                {name: os.environ.get(f"DEVO_SENDER_{end}") or None} for end, name in _VARIABLES.items()
            ]
        if given["config"]:
            file = Configuration(given["config"])
            layers += (
                [file.get("sender") or {}, file.get(section) or {}]
                if {"sender", section} & set(file)
                else [file]
            )
        chosen: dict[str, Any] = {}
        for layer in [*layers, given]:
            chosen |= {_OTHER_NAMES.get(name, name): value for name, value in flags.given(layer).items()}
        _convert(chosen)
        if not chosen.get("address"):
            raise RowmillError("the configuration has no address: pass --address, or --config with a file")
        try:
            sender = Sender(chosen)
            try:
                yield chosen, sender
                sender.owes_confirmation = True
                sender.close()
            finally:
                sender.abandon()
        except Stop as stop:
            raise stop.as_error() from None
