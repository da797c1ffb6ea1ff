"""`rowmill match`."""

import os
import sys
from typing import Any

import click

from rowmill.cli import flags
from rowmill.connectors.sql.options import SqlOptions
from rowmill.formats.base import ReadOptions


@click.command(
    short_help="Say who each contact is in a reference population.",
    epilog="Example: rowmill match contacts.csv matched.csv --reference people.csv",
)
@click.argument("contacts", required=False)
@click.argument("output", required=False)
@click.option(
    "--reference", metavar="FILE", required=True, help="The people to match against, or their index."
)
@click.option("--reference-id", metavar="COLUMN", help="Its column of ids. Default: id, or else the line.")
@click.option(
    "--reference-option",
    "reference_options",
    metavar="NAME=VALUE",
    multiple=True,
    help="How to read the reference, as in sheet=People or encoding=cp1252.",
)
@click.option(
    "--field", "fields", metavar="KIND=COLUMN", multiple=True, help="Say what a column of either file holds."
)
@click.option(
    "--match-logic",
    type=click.Choice(["OPPORTUNISTIC", "EMAIL", "ADDRESS"], case_sensitive=False),
    help="What counts. Default: OPPORTUNISTIC, which is everything available.",
)
@click.option("--threshold", metavar="P", type=float, help="The least confidence of a match. Default: 0.9.")
@click.option("--include-households", is_flag=True, help="Add the others at a matched person's address.")
@click.option(
    "--explain", metavar="ID", help="Show one contact's candidates, and the weight of the evidence."
)
@click.option("--save-index", metavar="FILE", help="Prepare the reference once, and keep that in this file.")
@flags.output_format
@flags.for_spreadsheet
@flags.of(SqlOptions, "allow_shrink")
@flags.detect_types
@flags.delivering
@flags.cluster
@flags.running
@flags.of(ReadOptions)
def match(
    contacts: str | None,
    output: str | None,
    explain: str | None,
    save_index: str | None,
    quiet: bool,
    debug: bool,
    **settings: Any,
) -> int:
    """Deliver every contact to OUTPUT, with who it is, how sure that is, why, and what the reference knows.

    CONTACTS, OUTPUT and the reference are anything that load takes. --explain needs no OUTPUT, and
    --save-index neither.

    Exit: 0 all delivered, matched or not; 3 finished, with rejects; 1 failed; 2 usage.
    """
    # A reference stays in memory, so what preparing it frees should go back to the system.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:100,muzzy_decay_ms:0"
    from rowmill.cli.console import Console, answering, printable, until_stopped
    from rowmill.config.registry import import_part
    from rowmill.connectors.discard import DiscardSink
    from rowmill.model.errors import RowmillError

    if not (output or (contacts and explain is not None) or (save_index and not contacts)):
        raise click.UsageError(f"Missing argument '{'OUTPUT' if contacts else 'CONTACTS'}'.")
    settings["reference_options"] = dict(each.partition("=")[::2] for each in settings["reference_options"])
    given = flags.given(settings | {"fields": list(settings["fields"])})
    console = Console(
        quiet=quiet, debug=debug, report=settings["report"], summary="load" if output else "notes"
    )
    with answering(debug):
        pipeline_of = import_part("matching.running", "match_pipeline", "rowmill match")
    if save_index:
        from rowmill.matching.running import indexed

        own = {
            name: given[name]
            for name in ("reference_id", "reference_options", "fields", "overwrite")
            if name in given
        }
        with answering(debug), until_stopped():
            size = indexed(given["reference"], save_index, **own).size
        if not quiet:
            console.print(f"{given['reference']} -> {save_index}", f"  indexed  {size:,}")
        given["reference"] = save_index
    if not contacts:
        return 0
    if explain is not None and output and os.path.isfile(output) and not given["overwrite"]:
        console.notice(f"{output} exists, and is left as it is")
        output = None
    steps = []

    def build() -> Any:
        unkept = {} if output else {"rejects": os.devnull, "max_rejects": "100%"}
        pipeline, step = pipeline_of(contacts, output or DiscardSink(), explain, **unkept | given)
        steps.append(step)
        return pipeline

    code = console.run(build)
    if explain is not None and code in (0, 3):
        with answering(debug):
            if not steps[0].explained:
                where = f"has the {steps[0].id_column}" if steps[0].id_column else "begins on line"
                raise RowmillError(f"no contact {where} {explain}: give --explain one from the contacts")
        print(*map(printable, steps[0].explained), sep="\n", file=sys.stderr if output == "-" else sys.stdout)
    return code
