"""The rules by which a DuckDB table refuses rows, as queries that find such rows beforehand.

DuckDB has no savepoints, and a refused row would end the whole transaction. Each query reads the relation
`rowmill_rows`, which has the table's columns and `ROW`.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, structs

from rowmill.connectors.sql.connection import listed, quote
from rowmill.connectors.sql.duckdb import catalog
from rowmill.connectors.sql.duckdb.catalog import Column, Place
from rowmill.connectors.sql.duckdb.connection import DuckConnection
from rowmill.connectors.sql.duckdb.types import identity
from rowmill.model.reject import Fault

ROW = quote("rowmill row")

_FOREIGN_KEYS = """
    SELECT table_name, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE database_name = ? AND schema_name = ? AND constraint_type = 'FOREIGN KEY'
"""


class ForeignKey(Struct, frozen=True):
    child: Place
    columns: list[str]
    parent: Place
    references: list[str]


class Rule(Struct, frozen=True):
    fault: Fault
    breakers: str
    """What follows FROM in a query for the rows that break the rule."""


class Constraints:
    """The constraints of one table, but for NOT NULL."""

    def __init__(self, connection: DuckConnection, place: Place, columns: Mapping[str, Column]) -> None:
        self._place, self._columns = place, columns
        self.unique_keys = catalog.keys_of(connection, place, "UNIQUE")
        self._by_spelling = {spelling: name for name in columns for spelling in (name, quote(name))}
        self._uniques = {
            ", ".join(names): list(map(quote, names))
            for names in [catalog.primary_key(connection, place), *self.unique_keys]
            if names
        }
        """The expressions of each unique key, by its name in a reject."""
        indexes = catalog.about(connection, place, "indexes", "expressions::VARCHAR[], is_unique")
        self._uniques |= {", ".join(parts): parts for parts, is_unique in indexes if is_unique}
        self.unique_keys += [
            [self._by_spelling[part] for part in parts]
            for parts, is_unique in indexes
            if is_unique and self._by_spelling.keys() >= set(parts)
        ]
        checks = catalog.about(
            connection, place, "constraints", "expression", "AND constraint_type = 'CHECK'"
        )
        self._checks = [check for (check,) in checks]
        links = [
            ForeignKey(
                structs.replace(place, table=child), names, structs.replace(place, table=parent), others
            )
            for child, names, parent, others in connection.execute(
                _FOREIGN_KEYS, (place.catalog, place.schema)
            )
        ]
        self._parents = [each for each in links if each.child == place]
        self.children = [each for each in links if identity(each.parent.sql) == identity(place.sql)]
        self._generated = {name: each.default for name, each in columns.items() if each.is_generated}
        indexed = [
            part for parts in [*self._uniques.values(), *(each for each, _ in indexes)] for part in parts
        ]
        self.indexed = self._named_in([*indexed, *(listed(each.columns) for each in self._parents)])
        """The columns that an index may hold."""
        self.columns = self.indexed | self._named_in([*self._checks, *map(str, self._generated.values())])
        """The columns that the rules may read."""
        self.has_indexes = bool(indexes)

    def _named_in(self, expressions: Sequence[str]) -> set[str]:
        """Return the columns whose names occur in SQL, as a word or in quotes."""
        text = identity(" ".join(expressions))
        return {
            name
            for name, column in self._columns.items()
            if not column.is_generated
            and re.search(rf"(?<!\w){re.escape(identity(quote(name)[1:-1]))}(?!\w)", text)
        }

    def refusals(self, key: Sequence[str], rewritten: Collection[str]) -> tuple[list[Fault], str | None]:
        """Return faults, and a query for each refused row with the index of its fault, if any can be.

        Args:
            key: The columns by which a row updates a stored one. Empty for an insert.
            rewritten: The columns that an update sets, and that DuckDB cannot change in a referenced row.
        """
        rules = [*self._value_rules(), *map(self._orphans, self._parents)]
        rules += [self._referenced(link, key, rewritten) for link in self.children if rewritten]
        faults = [rule.fault for rule in rules]
        queries = [f"SELECT {ROW}, {number} FROM {rule.breakers}" for number, rule in enumerate(rules)]
        repeats = []
        for name, parts in self._uniques.items():
            found = f"SELECT {ROW}, {len(faults)} FROM"
            faults.append(Fault("the table has a row with this key", name))
            values = ", ".join(f"{part} AS u{number}" for number, part in enumerate(parts))
            names = [f"u{number}" for number in range(len(parts))]
            values += "".join(f", {quote(each)} AS k{number}" for number, each in enumerate(key))
            new = f"(SELECT {ROW}, {values} FROM {self._rows}) AS new"
            is_equal = [
                _equal(f"new.{each}", f"old.{each}", self._is_text(part))
                for each, part in zip(names, parts, strict=True)
            ]
            if key:
                is_equal.append(f"NOT ({' AND '.join(f'new.k{at} = old.k{at}' for at in range(len(key)))})")
            if parts != list(map(quote, key)):
                old = f"(SELECT {values} FROM {self._place.sql}) AS old"
                queries.append(f"{found} {new} SEMI JOIN {old} ON {' AND '.join(is_equal)}")
            exact = [_exact(each, self._is_text(part)) for each, part in zip(names, parts, strict=True)]
            repeats.append(
                f"{found} {new} WHERE {' AND '.join(f'{each} IS NOT NULL' for each in names)} "
                f"AND {ROW} NOT IN (SELECT {ROW} FROM refused) "
                f"QUALIFY row_number() OVER (PARTITION BY {', '.join(exact)} ORDER BY {ROW}) > 1"
            )
        if not faults:
            return faults, None
        refused = " UNION ALL ".join(queries or [f"SELECT 0 AS {ROW}, 0 WHERE false"])
        return faults, f"WITH refused AS ({refused}) {' UNION ALL '.join(['FROM refused', *repeats])}"

    @property
    def _rows(self) -> str:
        return f"rowmill_rows AS {quote(self._place.table)}"  # an expression may name its table

    def _is_text(self, expression: str) -> bool:
        name = self._by_spelling.get(expression)
        return name is not None and self._columns[name].kind.name == "varchar"

    def _value_rules(self) -> list[Rule]:
        rules = [
            Rule(
                Fault(f"breaks the table's CHECK {check}"),
                f"{self._rows} WHERE TRY(coalesce(({check})::BOOLEAN, true)) IS NOT TRUE",
            )
            for check in self._checks
        ]
        computed = ", ".join(f"TRY({sql}) AS {quote(name)}" for name, sql in self._generated.items())
        return rules + [
            Rule(
                Fault("is generated, and cannot be computed from this row", name),
                f"(SELECT *, {computed} FROM {self._rows}) AS {quote(self._place.table)} "
                f"WHERE TRY(({sql}) IS NULL) IS NULL",
            )
            for name, sql in self._generated.items()
        ]

    def _orphans(self, link: ForeignKey) -> Rule:
        is_set = " AND ".join(f"new.{quote(name)} IS NOT NULL" for name in link.columns)
        return Rule(
            Fault(f"has no row in {link.parent.name}, which its foreign key needs", ", ".join(link.columns)),
            f"rowmill_rows AS new ANTI JOIN {link.parent.sql} AS old "
            f"ON {self.joined(link.columns, link.references)} WHERE {is_set}",
        )

    def _referenced(self, link: ForeignKey, key: Sequence[str], rewritten: Collection[str]) -> Rule:
        pairs = zip(link.columns, link.references, strict=True)
        refers = " AND ".join(f"child.{quote(name)} = old.{quote(other)}" for name, other in pairs)
        return Rule(
            Fault(f"{link.child.name} refers to its row, so DuckDB changes no indexed or nested column"),
            f"rowmill_rows AS new JOIN {self._place.sql} AS old ON {self.joined(key, key)} "
            f"SEMI JOIN {link.child.sql} AS child ON {refers} WHERE {changed(rewritten)}",
        )

    def joined(self, new: Sequence[str], old: Sequence[str]) -> str:
        """Return the condition that these columns of the relations `new` and `old` have equal values."""
        return " AND ".join(
            _equal(f"new.{quote(name)}", f"old.{quote(other)}", self._is_text(name))
            for name, other in zip(new, old, strict=True)
        )


def changed(names: Collection[str]) -> str:
    """Return the condition that the relations `new` and `old` differ in any of these columns."""
    return " OR ".join(
        f"encode(new.{name}::VARCHAR) IS DISTINCT FROM encode(old.{name}::VARCHAR)"
        for name in map(quote, names)
    )


def _exact(value: str, is_text: bool) -> str:
    """An index ignores a column's collation, which a comparison would use."""
    return f'({value} COLLATE "binary")' if is_text else value


def _equal(one: str, other: str, is_text: bool) -> str:
    return f"{_exact(one, is_text)} = {_exact(other, is_text)}"
