"""`rowmill shuttle verify`, `convert` and `decrypt`."""

from typing import Any, Literal

import click

from rowmill.cli import flags
from rowmill.connectors.sql.options import SqlOptions
from rowmill.engine.follow_options import FollowOptions
from rowmill.formats.base import ReadOptions

_READING = flags.of(ReadOptions, "format", "encoding", "max_record_bytes", "max_depth")
_WRITING = flags.all_of(
    [
        click.option(
            "--output-format",
            metavar="NAME",
            help="The output's format, if its name does not tell. Default: tsv.",
        ),
        flags.max_partitions,
        flags.part,
        flags.of(SqlOptions, "reload", "skip_loaded", "allow_shrink"),
        flags.delivering,
        flags.of(FollowOptions),
    ]
)


@click.command(
    short_help="Check logs against their schema.",
    epilog="Example: rowmill shuttle verify shop.yaml logs.jsonl",
)
@click.argument("schema")
@click.argument("logs", metavar="LOGS...", nargs=-1, required=True)
@click.option("--key-file", metavar="FILE", help="To keep rejects' text, and to check encrypted logs.")
@flags.cluster
@flags.running
@_READING
def verify(schema: str, logs: tuple[str, ...], **settings: Any) -> int:
    """Check every log, as convert would, and deliver nothing.

    Exit: 0 all passed; 3 some were rejected; 1 failed; 2 usage.
    """
    return _run("verify", schema, logs, **settings)


@click.command(
    short_help="Verify, encrypt and deliver logs.",
    epilog="Example: rowmill shuttle convert shop.yaml 'logs/*.jsonl' table/ --key-file shop.key",
)
@click.argument("schema")
@click.argument("locations", metavar="LOGS... OUTPUT", nargs=-1, required=True)
@click.option("--key-file", metavar="FILE", help="Encrypts the fields that the schema marks.")
@_WRITING
@flags.cluster
@flags.running
@_READING
def convert(schema: str, locations: tuple[str, ...], **settings: Any) -> int:
    """Deliver every log to OUTPUT, or set it aside with its line and the reason.

    \b
    LOGS    shuttle JSON, Rake envelopes or TSV lines: files, globs, URLs, or - for stdin
    OUTPUT  a TSV file, a folder/ (split by hour), - for stdout, or any output of load

    Exit: 0 all delivered; 3 finished, with rejects; 1 failed; 2 usage.
    """
    return _run("convert", schema, locations, **settings)


@click.command(
    short_help="Write stored logs out in clear.",
    epilog="Example: rowmill shuttle decrypt shop.yaml logs.tsv - --key-file shop.key",
)
@click.argument("schema")
@click.argument("locations", metavar="LOGS... OUTPUT", nargs=-1, required=True)
@click.option("--key-file", metavar="FILE", required=True, help="Holds the keys that encrypted them.")
@_WRITING
@flags.cluster
@flags.running
@_READING
def decrypt(schema: str, locations: tuple[str, ...], **settings: Any) -> int:
    """Do what convert does, but deliver the marked fields in clear.

    Exit: 0 all delivered; 3 finished, with rejects; 1 failed; 2 usage.
    """
    return _run("decrypt", schema, locations, **settings)


def _run(
    work: Literal["verify", "convert", "decrypt"],
    schema: str,
    locations: tuple[str, ...],
    quiet: bool,
    debug: bool,
    **settings: Any,
) -> int:
    from rowmill.cli.console import Console
    from rowmill.shuttle.running import logs_pipeline

    checking = work == "verify"
    if not checking and len(locations) < 2:
        raise click.UsageError(
            "Missing argument 'OUTPUT'. To check logs without delivering them, use verify."
        )
    logs, output = (locations, ()) if checking else (locations[:-1], locations[-1:])
    console = Console(
        quiet=quiet, debug=debug, report=settings["report"], summary="check" if checking else "load"
    )
    return console.run(lambda: logs_pipeline(work, schema, logs, output, **flags.given(settings)))
