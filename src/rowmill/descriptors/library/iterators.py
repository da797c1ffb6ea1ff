"""The classes from which a custom grammar's `RowIterator` derives."""

from collections.abc import Iterator
from typing import Any


class CustomRowIterator:
    def __init__(self, grammar: Any, sourceToken: Any, sourceRow: Any = None) -> None:
        self.grammar = grammar
        self.sourceToken = sourceToken
        self.sourceRow = sourceRow
        self.recNo = 0

    def _iterRows(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} needs a method _iterRows that yields the records")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._iterRows())

    def getParameters(self) -> dict[str, Any]:
        return {"parser_": self}

    def getLocator(self) -> str:
        return f"record {self.recNo}"

    def finalize(self) -> None:
        """The source has ended."""


class FileRowIterator(CustomRowIterator):
    def __init__(self, grammar: Any, sourceToken: Any, sourceRow: Any = None) -> None:
        super().__init__(grammar, sourceToken, sourceRow)
        self.curLine = 1
        self.inputFile = open(sourceToken, encoding=grammar.node.get("enc", "utf-8-sig"))  # noqa: SIM115

    def finalize(self) -> None:
        self.inputFile.close()
