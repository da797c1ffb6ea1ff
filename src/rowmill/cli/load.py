"""`rowmill load` and `rowmill check`."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.config import registry
from rowmill.connectors.sql.options import SqlOptions
from rowmill.engine.follow_options import FollowOptions
from rowmill.formats.base import ReadOptions
from rowmill.steps.check_options import CheckOptions


@click.command(
    short_help="Deliver records from any source to any destination.",
    epilog="Example: rowmill load orders.csv 'sqlite:///shop.db?table=orders' --schema orders.schema.yaml",
)
@click.argument("locations", metavar="INPUT... OUTPUT", nargs=-1, required=True)
@flags.schema
@flags.of(CheckOptions)
@flags.output_format
@flags.for_spreadsheet
@click.option(
    "--partition-by", metavar="FIELD", multiple=True, help="Make OUTPUT a folder, split by this field."
)
@flags.max_partitions
@click.option("--encrypt", metavar="FIELD", multiple=True, help="Encrypt this field. Needs --key-file.")
@click.option("--key-file", metavar="FILE", help="The keys that rowmill shuttle keygen made, or env:NAME.")
@flags.of(SqlOptions, "reload", "skip_loaded", "allow_shrink", "new_columns")
@flags.source_column
@flags.part
@flags.detect_types
@flags.delivering
@flags.of(FollowOptions)
@flags.cluster
@flags.running
@flags.of(ReadOptions)
def load(
    locations: tuple[str, ...],
    encrypt: tuple[str, ...],
    key_file: str | None,
    quiet: bool,
    debug: bool,
    **settings: Any,
) -> int:
    """Deliver every record of the inputs to OUTPUT, or set it aside with its line and the reason.

    \b
    INPUT   a file, a glob, an http(s) URL, or - for stdin:
            CSV, TSV, JSON, JSON Lines, Parquet, Arrow, Avro, xlsx, xls or ods;
            or a queue, as under OUTPUT: read until it is empty, or with --follow
    OUTPUT  a file, a folder/, - for stdout,
            sqlite:///FILE?table=NAME, the same with duckdb://,
            postgresql://HOST/DATABASE?table=NAME, the same with mysql://,
            amqp(s)://HOST?queue-name=NAME, kafka://HOST:PORT/TOPIC,
            lookup:NAME, sqs://lookup?queue-name=NAME, or an SQS queue's URL
    Either can be env:NAME, for a URL kept in that environment variable.

    Exit: 0 all delivered; 3 finished, with rejects; 1 failed; 2 usage.
    """
    from rowmill.cli.console import Console
    from rowmill.engine.pipeline import Pipeline

    if len(locations) < 2:
        raise click.UsageError(
            "Missing argument 'OUTPUT'. To check an input without delivering it, use check."
        )
    if bool(encrypt) != (key_file is not None):
        raise click.UsageError("--encrypt and --key-file need each other.")
    settings["partition_by"] = ",".join(settings["partition_by"]) or None
    console = Console(quiet=quiet, debug=debug, report=settings["report"])

    def build() -> Pipeline:
        steps = [registry.find("step", "encrypt")(encrypt, key_file=key_file)] if encrypt else []
        return Pipeline(locations[:-1], locations[-1], steps=steps, **flags.given(settings))

    return console.run(build)


@click.command(
    short_help="Do what load does, but deliver nothing.", epilog="Example: rowmill check orders.jsonl"
)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@flags.schema
@flags.of(CheckOptions)
@flags.cluster
@flags.running
@flags.of(ReadOptions)
def check(inputs: tuple[str, ...], quiet: bool, debug: bool, **settings: Any) -> int:
    """Read and check every record of the inputs, as load would, and deliver nothing.

    Exit: 0 all passed; 3 some were rejected; 1 failed; 2 usage.
    """
    from rowmill.cli.console import Console
    from rowmill.connectors.discard import DiscardSink
    from rowmill.engine.pipeline import Pipeline

    console = Console(quiet=quiet, debug=debug, report=settings["report"], summary="check")
    return console.run(lambda: Pipeline(inputs, DiscardSink(), **flags.given(settings)))
