"""Calls that are short for another expression. Each macro gets its arguments' trees, and returns a tree."""

from collections.abc import Callable

from sqlglot import exp

from rowmill.steps.sql.parser import CALL


def call_of(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=CALL + name, expressions=list(arguments))


def by_any_format(text: exp.Expr, formats: list[exp.Expr]) -> exp.Expr:
    """Return `strptime` with a list of formats, of which the first that reads the text counts."""
    *earlier, last = (call_of("strptime", text, each) for each in formats)
    return call_of("coalesce", *(call_of("try", each) for each in earlier), last)


def comprehension(tree: exp.Comprehension) -> exp.Expr:
    """Return `[result FOR x IN list IF condition]` as calls."""
    lists: exp.Expr = tree.args["iterator"]
    for name, body in (("list_filter", tree.args.get("condition")), ("list_transform", tree.this)):
        if body:
            lists = call_of(name, lists, exp.Lambda(this=body, expressions=[tree.expression]))
    return lists


MACROS: dict[str, Callable[..., exp.Expr]] = {
    "date_add": lambda start, interval: exp.Add(this=start, expression=interval),
    "try_strptime": lambda text, format: call_of("try", call_of("strptime", text, format)),
    "list_append": lambda lists, item: call_of(
        "list_concat", call_of("coalesce", lists, exp.Array()), exp.Array(expressions=[item])
    ),
}
