"""The text of an expression as sqlglot's tree, in DuckDB's dialect."""

from collections.abc import Collection, Iterator

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from rowmill.model.errors import suggestion

CALL = "call "
"""What the name of a function in the tree begins with."""

_WITH_KEYWORDS = {"cast", "try_cast", "extract", "position", "substring", "trim", "normalize"}
_WITH_KEYWORDS |= {"json_extract", "json_extract_string"}  # sqlglot reads their paths, as it does for `->`
_AGGREGATES = {"avg", "count", "max", "min", "sum", "median", "stddev", "string_agg", "array_agg", "list"}
_AGGREGATES |= {"first", "last", "lag", "lead", "rank", "dense_rank", "row_number", "unnest"}
_BEFORE_A_TYPE = (TokenType.DCOLON, TokenType.ALIAS)
_DIALECT = DuckDB()


class BadSql(Exception):
    """The text is not an expression that rowmill can work out. The message says why."""


class AcrossRecords(Exception):
    """The expression has an aggregate, a window or a subquery."""


def parse(text: str, functions: Collection[str]) -> exp.Expr:
    """The tree, in which a call of one of `functions` is `Anonymous`, with its arguments as written."""
    try:
        tokens = list(_adjusted(_DIALECT.tokenize(text), functions))
        trees = _DIALECT.parser().parse_into(exp.Condition, tokens, text)
    except TokenError:
        raise BadSql("a quote or a comment is not closed") from None
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise BadSql(f"it is not well formed near {near}" if near else "it is not well formed") from None
    if len(trees) != 1 or trees[0] is None:
        raise BadSql("it must be one expression")
    return trees[0]


def _adjusted(tokens: list[Token], functions: Collection[str]) -> Iterator[Token]:
    """Hide functions' names from sqlglot, which would rewrite their calls for other dialects."""
    for index, token in enumerate(tokens):
        name = token.text.lower()
        has_arguments = [each.token_type for each in tokens[index + 1 : index + 2]] == [TokenType.L_PAREN]
        is_type = index > 0 and tokens[index - 1].token_type in _BEFORE_A_TYPE
        if token.token_type == TokenType.DECIMAL and not has_arguments:
            token.token_type = TokenType.BIGDECIMAL  # sqlglot would give it DuckDB's three places
        elif name == "<=>" and token.token_type != TokenType.STRING:
            token.token_type = TokenType.NULLSAFE_EQ
        elif (
            has_arguments
            and not is_type
            and token.token_type != TokenType.STRING
            and name not in _WITH_KEYWORDS
        ):
            if name in functions:
                token.token_type, token.text = TokenType.VAR, CALL + name
            elif name in _AGGREGATES:
                raise AcrossRecords
            elif token.token_type == TokenType.VAR:
                raise BadSql(f"there is no function {name}: {suggestion(name, functions)}")
        yield token
