"""What rebuilding a table in PostgreSQL would destroy: views, foreign keys and grants. All are put back."""

from msgspec import Struct

from rowmill.connectors.sql.postgres.connection import PostgresConnection
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public

_RELATION = """
    SELECT c.oid, quote_ident(nspname) || '.' || quote_ident(relname),
           CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(?)
"""
_VIEWS_ON = """
    SELECT DISTINCT ev_class::regclass::text FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
    WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
      AND refobjid = {oid} AND ev_class <> {oid} AND rulename = '_RETURN'
"""
_KEYS_TO = """
    SELECT conrelid, conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid)
    FROM pg_constraint WHERE confrelid = {oid} AND conrelid <> {oid} AND conparentid = 0
"""
_VIEW = """
    WITH own AS (SELECT c.*, ?::text AS kind, ?::text AS name FROM pg_class c WHERE oid = {oid})
    SELECT statement FROM own, LATERAL (
        SELECT 1, concat('CREATE ', kind, ' ', name, ' WITH (' || array_to_string(reloptions, ', ') || ')',
                         ' AS ', pg_get_viewdef(own.oid))
        UNION ALL SELECT 2, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = own.oid
        UNION ALL SELECT 2, pg_get_triggerdef(t.oid) FROM pg_trigger t WHERE tgrelid = own.oid
        UNION ALL SELECT 2, pg_get_ruledef(r.oid) FROM pg_rewrite r
                  WHERE ev_class = own.oid AND rulename <> '_RETURN'
        UNION ALL SELECT 2, concat('COMMENT ON ', CASE WHEN objsubid = 0 THEN kind ELSE 'COLUMN' END, ' ',
                                   name, '.' || quote_ident(attname), ' IS ', quote_literal(description))
                  FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
                  WHERE objoid = own.oid AND classoid = 'pg_class'::regclass
        UNION ALL SELECT 3, concat('ALTER ', kind, ' ', name, ' OWNER TO ', relowner::regrole)
    ) AS part (place, statement) ORDER BY place
"""
_GRANTS = """
    SELECT concat('GRANT ', privilege_type, ' (' || quote_ident(attname) || ')', ' ON ', ?::text, ' TO ',
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM (SELECT relacl, NULL FROM pg_class WHERE oid = {oid}
          UNION ALL SELECT attacl, attname FROM pg_attribute WHERE attrelid = {oid} AND NOT attisdropped
    ) AS lists (list, attname), aclexplode(list)
"""


class _Saved(Struct):
    name: str
    statements: list[str]
    """What makes a view again, unless the run has."""
    grants: list[str]


class Dependents:
    def __init__(self, database: PostgresConnection) -> None:
        self._database = database
        self._saved: list[_Saved] = []
        self._keys: list[tuple[int, str, str, str]] = []

    def drop(self, name: str, for_good: bool = True) -> None:
        """Drop a relation without CASCADE, so that PostgreSQL names any other dependent, and refuses."""
        execute = self._database.execute
        for oid, qualified, kind in execute(_RELATION, (name,)):
            for (view,) in execute(_VIEWS_ON.format(oid=oid)):
                self.drop(view, for_good=False)
            for key in execute(_KEYS_TO.format(oid=oid)):
                execute(f"ALTER TABLE {key[1]} DROP CONSTRAINT {key[2]}")
                self._keys.append(key)
            making = [] if for_good else execute(_VIEW.format(oid=oid), (kind, qualified))
            grants = execute(_GRANTS.format(oid=oid), (qualified,))
            self._saved.append(_Saved(qualified, [row[0] for row in making], [row[0] for row in grants]))
            execute(f"DROP {kind} {qualified}")

    def restore(self) -> None:
        for saved in reversed(self._saved):
            if not self._database.execute(_RELATION, (saved.name,)):
                self._put_back(f"the view {saved.name}", saved.statements)
            if self._database.execute(_RELATION, (saved.name,)):
                self._put_back(f"the grants on {saved.name}", saved.grants)
        for oid, table, name, definition in self._keys:
            # A table that was itself rebuilt has another oid, and the keys that it declares now.
            lacks = f"SELECT 1 FROM pg_class WHERE oid = {oid} AND NOT EXISTS (SELECT FROM pg_constraint "
            if self._database.execute(
                f"{lacks} WHERE conrelid = {oid} AND quote_ident(conname) = ?)", (name,)
            ):
                statement = f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}"
                self._put_back(f"the foreign key {name} of {table}", [statement])

    def _put_back(self, what: str, statements: list[str]) -> None:
        try:
            for statement in statements:
                self._database.execute(statement)
        except RowmillError as error:
            raise RowmillError(
                Message(
                    "{}. So the rebuild would break {}: change or remove that", text_of(error), Public(what)
                )
            ) from error
