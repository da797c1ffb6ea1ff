"""The exceptions that users' code raises or catches, and the values that stand for no value."""

from typing import Any

from rowmill.model.tables import StatementFailed


class ExecutiveAction(Exception):
    """Steers the import; it is no failure."""


class IgnoreThisRow(ExecutiveAction):
    """Drops the row for one table."""


class SkipThis(ExecutiveAction):
    """Abandons the rest of the source."""


class Error(Exception):
    def __init__(self, msg: Any = "", hint: str | None = None) -> None:
        super().__init__(msg)
        self.msg = msg
        self.hint = hint


class ReportableError(Error):
    pass


class DataError(Error):
    pass


class EmptyData(Error):
    pass


class ConversionError(Error):
    pass


class BadUnit(Error):
    pass


class IncompatibleUnits(Error):
    pass


class NoConfigItem(Error):
    pass


class NoMetaKey(Error):
    pass


class STCError(Error):
    pass


class STCSParseError(STCError):
    pass


class ValidationError(Error):
    def __init__(
        self, msg: str, colName: str | None = None, row: Any = None, hint: str | None = None
    ) -> None:
        super().__init__(msg, hint)
        self.colName = colName
        self.row = row

    def __str__(self) -> str:
        return f"Field {self.colName}: {self.msg}" if self.colName else str(self.msg)


class SourceParseError(Error):
    def __init__(
        self,
        msg: str,
        offending: Any = None,
        location: str | None = None,
        source: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(msg, hint)
        self.offending = offending
        self.location = location
        self.source = source

    def __str__(self) -> str:
        where = f"At {self.location}: " if self.location else ""
        return f"{where}{self.msg}" + (f", offending {self.offending}" if self.offending else "")


class StructureError(Error):
    def __init__(self, msg: str, pos: Any = None, hint: str | None = None) -> None:
        super().__init__(msg, hint)
        self.pos = pos


class LiteralParseError(StructureError):
    def __init__(self, attName: str, literal: Any, pos: Any = None, hint: str | None = None) -> None:
        super().__init__(f"{attName} cannot be {literal!r}", pos, hint)
        self.attName = attName
        self.literal = literal


class NotFoundError(Error):
    def __init__(self, lookedFor: Any, what: str, within: str, hint: str | None = None) -> None:
        super().__init__(f"no {what} {lookedFor!r} in {within}", hint)
        self.lookedFor = lookedFor
        self.what = what
        self.within = within


class RDNotFound(NotFoundError):
    def __init__(self, rdId: str, hint: str | None = None) -> None:
        super().__init__(rdId, "descriptor", "the inputs folder", hint)


DBError = StatementFailed


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        """A copy is the same object, since it is compared with `is`."""
        return self._name


NotGiven: Any = _Absent("NotGiven")
Undefined: Any = _Absent("Undefined")
FLUSH: Any = _Absent("FLUSH")
"""Yielded in place of a record, it has DaCHS write the rows that wait. It changes none."""
