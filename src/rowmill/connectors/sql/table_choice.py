"""Which tables `table=*`, `table=SCHEMA.*` and a list of names stand for."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rowmill.connectors.sql.reader import Listed, Reader, Relation
from rowmill.connectors.sql.source_options import is_pattern
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Public

OWN_PREFIX = "_rowmill_"
"""The beginning of the names of the tables in which rowmill keeps its ledgers and cursors."""
MAX_NAMED = 20
"""How many of a kind the summary names, of what was passed over."""


def chosen_tables(
    reader: Reader, wanted: Sequence[str], describe: Callable[[str], Relation], tell: Callable[[str], None]
) -> dict[str | None, Relation]:
    """Describe each table that a name or pattern stands for, once, and `tell` what was passed over."""
    catalog = reader.catalog()
    spellings = {f"{each.schema}.{each.name}": each.name for each in catalog if each.schema}
    spellings |= {each.name: each.name for each in catalog}
    chosen: dict[str, None] = {}
    others: dict[str, str] = {}
    for given in filter(None, wanted):
        if not is_pattern(given):
            chosen[_spelt(given, spellings)] = None
            continue
        kinds = {each.name: _kind_of(each) for each in _matches(reader, catalog, given)}
        chosen |= {name: None for name, kind in kinds.items() if kind == "table"}
        others |= kinds
    if not chosen:
        raise RowmillError.public(f"{reader.name} has no tables")
    _tell_passed_over({name: kind for name, kind in others.items() if name not in chosen}, tell)
    relations = {name: describe(name) for name in chosen}
    copied = list(relations.values())
    return {name: reader.own_rows(relation, copied) for name, relation in relations.items()}


def _spelt(given: str, spellings: dict[str, str]) -> str:
    """Return the catalog's name for a table, so that two spellings of it are copied once."""
    if given in spellings:
        return spellings[given]
    alike = {name for spelling, name in spellings.items() if spelling.lower() == given.lower()}
    return alike.pop() if len(alike) == 1 else given


def _matches(reader: Reader, catalog: list[Listed], pattern: str) -> list[Listed]:
    if pattern == "*":
        return catalog
    given, schemas = pattern.removesuffix(".*"), {each.schema: each.schema for each in catalog if each.schema}
    if (schema := _spelt(given, schemas)) not in schemas:
        hint = suggestion(given, schemas) if schemas else "use table=*"
        raise RowmillError.public(f"{reader.name} has no tables in a schema {given}: {hint}")
    return [each for each in catalog if each.schema == schema]


def _kind_of(listed: Listed) -> str:
    is_own = listed.name.removeprefix(f"{listed.schema}.").startswith(OWN_PREFIX)
    return "rowmill's own" if is_own else listed.kind


def _tell_passed_over(kinds: dict[str, str], tell: Callable[[str], None]) -> None:
    by_kind = defaultdict(list)
    for name, kind in kinds.items():
        by_kind[kind].append(name)
    for kind, names in by_kind.items():
        more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
        tell(Public(f"passed over ({kind}): {', '.join(names[:MAX_NAMED])}{more}"))
