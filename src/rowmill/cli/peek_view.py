"""What `rowmill peek` shows on a terminal."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

import click
from rich.cells import cell_len, set_cell_size

from rowmill.cli.console import printable
from rowmill.engine.peek.command import URL_VARIABLE, flags_of
from rowmill.engine.peek.result import Column, Peek, Problem

MIN_WIDTH = 50
MAX_CELL_WIDTH = 24
"""The widest that a cell of the first records is shown, unless all columns fit."""
MAX_PROBLEMS = 12
MAX_PROBLEM_LENGTH = 400

_INDENT = _GAP = "  "
_FORMATS = {"jsonl": "JSON Lines", "parquet": "Parquet", "arrow": "Arrow", "arrows": "Arrow", "avro": "Avro"}
_FORMATS |= {"lines": "text lines", "fixed": "fixed width"}
_FORMATS |= {name: name.upper() for name in ("csv", "tsv", "json", "xml")}
_FORMATS |= {name: f"{name} workbook" for name in ("xlsx", "xlsb", "xltx", "xls", "ods")}
_MARKS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


def view(peek: Peek, width: int) -> Iterator[str]:
    """Yield the lines, none of them wider than `width` unless it is one word of the command."""
    width = max(width, MIN_WIDTH)
    yield from (_bold(line) for line in _wrapped(peek.source, width, ""))
    yield from _facts(peek, width)
    sections = {
        "First lines": _first_lines(peek, width),
        "First records": _first_records(peek, width),
        f"Columns{' (in the sample)' if peek.sample else ''}": _columns(peek, width),
        f"Problems{' (in the sample)' if peek.sample else ''}": _problems(peek, width),
        "To load it": _command(peek, width),
    }
    for title, section in sections.items():
        if lines := list(section):
            yield from ("", _bold(title), *lines)


def _facts(peek: Peek, width: int) -> Iterator[str]:
    size = None if peek.bytes is None else _size(peek.bytes)
    facts = {"format": ", ".join(filter(None, [_FORMATS.get(peek.format or "", peek.format), size]))}
    for name, value in peek.dialect.items():
        facts[name] = ", ".join(map(str, value)) if isinstance(value, list) else _MARKS.get(value, str(value))
    facts["records"] = _record_count(peek)
    if peek.sample and not _has_error(peek):
        facts[""] = "--all reads every record"
    label_width = max(map(len, facts))
    for name, text in facts.items():
        yield from _wrapped(text, width, f"{_INDENT}{name:{label_width}}{_GAP}")


def _record_count(peek: Peek) -> str:
    if not peek.sample:
        return f"{peek.read:,}, all read"
    if _has_error(peek):
        return f"{peek.read:,} read, up to the error below"
    total = "" if peek.total is None else f"{'' if peek.is_total_exact else 'about '}{peek.total:,}; "
    where = "from the start, middle and end" if peek.sample == "throughout" else "from the start"
    return f"{total}sampled {peek.read:,} {where}"


def _size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def _first_lines(peek: Peek, width: int) -> Iterator[str]:
    for number, line in enumerate(peek.first_lines, 1):
        yield _fitted(f"{_INDENT}{number}{_GAP}{printable(line)}", width).rstrip()


def _first_records(peek: Peek, width: int) -> Iterator[str]:
    """Show as many columns as fit, from the left."""
    if not peek.first_records:
        return
    columns = [
        [printable(text or "") for text in (column.name, *(each[column.name] for each in peek.first_records))]
        for column in peek.columns[:width]
    ]
    room, widths = width - len(_INDENT), [max(map(cell_len, cells)) for cells in columns]
    for cap in (room, MAX_CELL_WIDTH, 16, 12):
        if _span([min(each, cap) for each in widths]) <= room:
            break
    else:
        cap = MAX_CELL_WIDTH
    widths = [min(each, cap) for each in widths]
    while _span(widths) > room:
        widths.pop()
    numbers = [index for index in range(len(widths)) if _is_numeric(peek.columns[index])]
    yield from _table(list(zip(*columns[: len(widths)], strict=True)), widths, numbers)
    if more := len(peek.columns) - len(widths):
        yield click.style(f"{_INDENT}and {more:,} more {'column' if more == 1 else 'columns'}", dim=True)


def _columns(peek: Peek, width: int) -> Iterator[str]:
    if not peek.columns:
        return
    rows = [["name", "type", "nulls", "distinct", "min", "max"]]
    for each in peek.columns:
        distinct = f"{each.distinct:,}" if each.is_distinct_exact else f"~{each.distinct:,}"
        bounds = ['""' if text == "" else text or "" for text in (each.min, each.max)]
        rows.append(
            list(map(printable, [each.name, each.type, _share(each.nulls, peek.profiled), distinct, *bounds]))
        )
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    for _ in range(_span(widths) + len(_INDENT) - width):
        widths[max((5, 4, 0), key=widths.__getitem__)] -= 1
    yield from _table(rows, widths, right=(2, 3))


def _share(count: int, total: int) -> str:
    """Return a percentage that is 0 or 100 only if it is exactly that."""
    if not count or count == total:
        return "100%" if count else "0%"
    share = 100 * count / total
    return "<1%" if share < 1 else ">99%" if share > 99 else f"{share:.0f}%"


def _problems(peek: Peek, width: int) -> Iterator[str]:
    if not peek.problems:
        yield f"{_INDENT}none"
    shown = peek.problems[:MAX_PROBLEMS]
    label_width = max((len(_label(each)) for each in shown), default=0)
    for problem in shown:
        start = f"{_INDENT}{_label(problem):{label_width}}{_GAP}"
        is_long = len(problem.message) > MAX_PROBLEM_LENGTH
        yield from _wrapped(problem.message[:MAX_PROBLEM_LENGTH] + ("…" if is_long else ""), width, start)
        if problem.guess:
            tried = " ".join(flag for name, value in problem.guess.items() for flag in flags_of(name, value))
            yield from _wrapped(
                f"Shown here with {tried}, which is a guess: check it.", width, " " * len(start)
            )
    if more := len(peek.problems) - len(shown):
        yield f"{_INDENT}and {more:,} more, which --json lists"


def _label(problem: Problem) -> str:
    if problem.kind == "reject":
        return f"{problem.count:,} rejected"
    return "note" if problem.kind == "note" else "would stop"


def _command(peek: Peek, width: int) -> Iterator[str]:
    """Break the command between its parts, so that it can still be pasted into a shell."""
    if not peek.command or _has_error(peek):
        return
    line = _INDENT + peek.command[0]
    for part in peek.command[1:]:
        if cell_len(f"{line} {part} \\") > width:
            yield f"{line} \\"
            line = f"{_INDENT} "
        line += f" {part}"
    yield line
    if f"env:{URL_VARIABLE}" in peek.command:
        yield from _wrapped(
            f"First export the URL as {URL_VARIABLE}, since it may hold a secret.", width, _INDENT
        )


def _table(rows: Sequence[Sequence[str]], widths: list[int], right: Collection[int]) -> Iterator[str]:
    """Yield a header, a rule and the other rows. The columns in `right` are aligned to that side."""
    for number, row in enumerate(rows):
        cells = [
            _fitted(" " * (width - cell_len(cell)) + cell if index in right else cell, width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield (_INDENT + _GAP.join(cells)).rstrip()
        if not number:
            yield click.style(_INDENT + _GAP.join("-" * width for width in widths), dim=True)


def _span(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _fitted(text: str, width: int) -> str:
    """Pad or cut text to a number of terminal cells."""
    return (
        set_cell_size(text, width)
        if cell_len(text) <= width
        else set_cell_size(text, max(width - 1, 0)) + "…"
    )


def _wrapped(text: str, width: int, start: str) -> list[str]:
    """Wrap text that follows `start`. Wide characters take two cells each, so they get shorter lines."""
    text, room = printable(text), width - len(start)
    lines = textwrap.wrap(text, room, break_on_hyphens=False)
    if any(cell_len(line) > room for line in lines):
        lines = textwrap.wrap(text, room // 2, break_on_hyphens=False)
    return [(" " * len(start) if index else start) + line for index, line in enumerate(lines)]


def _has_error(peek: Peek) -> bool:
    return any(problem.kind == "error" for problem in peek.problems)


def _is_numeric(column: Column) -> bool:
    return column.type in ("integer", "number", "decimal")


def _bold(text: str) -> str:
    return click.style(text, bold=True)
