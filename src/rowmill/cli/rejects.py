"""`rowmill rejects show` and `rowmill rejects export`."""

import click

from rowmill.cli import flags

MAX_SHOWN_LENGTH = 120

_KEY_FILE = click.option("--key-file", metavar="FILE", help="The keys, if the records are encrypted.")


@click.group(
    short_help="Look at rejects, and write them back to be mended.",
    epilog="Example: rowmill rejects show orders.rejects.jsonl",
)
def rejects() -> None:
    """Work with a reject file."""


@rejects.command(epilog="Example: rowmill rejects show orders.rejects.jsonl")
@click.argument("file", metavar="REJECTS")
@click.option(
    "--samples",
    metavar="N",
    type=click.IntRange(0),
    default=3,
    help="Records to show of each reason. Default: 3.",
)
@_KEY_FILE
def show(file: str, samples: int, key_file: str | None) -> None:
    """Group the rejects by reason, commonest first."""
    from rowmill.cli.console import answering, printable
    from rowmill.engine.reject_file import key_of
    from rowmill.engine.repair import read_rejects
    from rowmill.model.report import ReasonCounter

    counter, sources, remarks = ReasonCounter(samples), set(), set()
    with answering():
        for reject, entry in read_rejects(file, key_file):
            counter.add(reject)
            sources.add(reject.source)
            if entry.raw_encrypted is not None:
                remarks.add("the records are encrypted: --key-file shows them")
            elif entry.raw_left_out:
                remarks.add("the records were left out: they may hold marked fields, and the run had no key")
    reasons = counter.commonest()
    lines = [
        f"{sum(reason.count for reason in reasons):,} rejected from "
        f"{', '.join(sorted(sources)[:5]) or 'nothing'}",
        *sorted(remarks),
    ]
    for reason in reasons:
        lines += ["", f"{reason.count:7,}  {reason.kind}"]
        for reject in counter.samples_of(reason):
            where = f"{'row' if reject.layout.format == 'sql' else 'line'} {reject.line:,}"
            where += f" of {reject.source}" if len(sources) > 1 else ""
            for name, value in (key_of(reject) or {}).items():
                where += f", {name} {bytes(value).decode()}"
            where += f", message {reject.message_id}" if reject.message_id else ""
            where += f", table {reject.table}" if reject.table else ""
            raw = reject.raw.decode(errors="backslashreplace")
            lines.append(f"{'':9}{where}{f' ({reject.fault.detail})' if reject.fault.detail else ''}")
            if raw:
                lines.append(f"{'':11}{raw[:MAX_SHOWN_LENGTH]}{'...' * (len(raw) > MAX_SHOWN_LENGTH)}")
    click.echo("\n".join(map(printable, lines)))


@rejects.command(epilog="Example: rowmill rejects export orders.rejects.jsonl to-mend.csv")
@click.argument("file", metavar="REJECTS")
@click.argument("output", metavar="OUTPUT")
@flags.overwrite
@flags.for_spreadsheet
@_KEY_FILE
def export(
    file: str, output: str, overwrite: bool, for_spreadsheet: bool | None, key_file: str | None
) -> None:
    """Write the rejected records to OUTPUT in their own format, header included."""
    from rowmill.cli.console import answering, printable
    from rowmill.engine.repair import export_rejects

    with answering():
        done = export_rejects(
            file, output, overwrite=overwrite, key_file=key_file, for_spreadsheet=bool(for_spreadsheet)
        )
    for name, count in done.files.items():
        click.echo(
            printable(f"{count:,} record{'s' * (count != 1)} -> {name.removeprefix('/dev/')}"), err=True
        )
    for warning in done.warnings or ([] if done.files else ["there are no rejects to export"]):
        click.echo(printable(f"rowmill: {warning}"), err=True)
