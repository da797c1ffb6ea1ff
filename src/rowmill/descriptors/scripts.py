"""Python and SQL that run at set moments of an import."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from rowmill.descriptors import python, vocabulary
from rowmill.descriptors.dbapi.script_session import script_session
from rowmill.descriptors.document import Node
from rowmill.descriptors.failures import failure
from rowmill.descriptors.grammars.base import Warn
from rowmill.descriptors.library.signals import SkipThis
from rowmill.descriptors.procedures import defined
from rowmill.descriptors.tables import TableDef
from rowmill.model.errors import RowmillError, suggestion

NOT_RUN = "SQL was not run, as no destination is a database"

_MOMENTS = ["preCreation", "afterMeta", "preImport", "newSource", "sourceDone"]
_MOMENTS += ["preIndex", "postCreation", "beforeDrop"]
_ARGUMENTS = {"newSource": ["sourceToken"], "sourceDone": ["sourceToken", "feeder"]}
_LANGUAGES = ("python", "SQL", "AC_SQL")


class Script:
    def __init__(self, node: Node, table: TableDef) -> None:
        vocabulary.check(node)
        self.node, self._table = node, table
        self.moment, self.language = node.need("type"), node.need("lang")
        for word, known in ((self.moment, _MOMENTS), (self.language, _LANGUAGES)):
            if word not in known:
                raise node.error(f"a script cannot be {word}: {suggestion(word, known)}")
        self.label = f"the {self.moment} script {node.get('name', '')}".strip()
        self.tree: ast.AST | None = None
        self._function: Callable[..., Any] | None = None
        if self.language == "python":
            arguments = ["table", *_ARGUMENTS.get(self.moment, ())]
            self.tree = function = python.function(node, table.macros, None, arguments, self.label)
            self._code = python.compiled(ast.Module([function], []), node.place)
        else:
            self._text = table.macros.expanded(node).text

    def run(self, target: Any, warn: Warn, *arguments: Any) -> None:
        rd = self._table.rd
        try:
            if self.tree:
                self._function = self._function or defined(self._code, rd.globals())
                self._function(target, *arguments)
            elif not rd.site.sessions:
                warn(NOT_RUN, [f"{self.label} ({self.node.place})"])
            else:
                for session in rd.site.sessions:
                    script_session(session).run_script(self._text, forgiving=self.language == "AC_SQL")
        except SkipThis as skip:
            if self.moment == "newSource":
                raise
            raise RowmillError(f"{self.node.place}: {self.label} has no source to skip: {skip}") from skip
        except Exception as error:
            raise failure(error, self.node.place, self.label) from error
