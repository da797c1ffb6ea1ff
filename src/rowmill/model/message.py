"""Text for users that keeps its template and its values apart, so that a run with secrets can hide values.

Each class is a `str` of the whole text, which is what every other run shows and stores.
"""

from typing import Self

HIDDEN = "(not shown)"


class Public(str):
    """Text that holds no value of a record, such as a file's name or a step's label.

    As the topic of a warning, it says the same of the warning's items.
    """


class ColumnNames(str):
    """Names from an input's header, which are values if a record was mistaken for the header."""


class Message(str):
    """A literal template with a `{}` for each value. A value is secret unless its type says otherwise.

    Example: `Message("{} has no price for {}", Public(source), product)`.
    """

    template: str
    values: tuple[str, ...]

    def __new__(cls, template: str, *values: object) -> Self:
        texts = tuple(value if isinstance(value, str) else str(value) for value in values)
        message = super().__new__(cls, template.format(*texts))
        message.template, message.values = template, texts
        return message

    def __getnewargs__(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.template, *self.values

    def redacted(self, shows_column_names: bool = False) -> str:
        """The text, with `HIDDEN` in place of each secret value."""

        def shown(value: str) -> str:
            if isinstance(value, Message):
                return value.redacted(shows_column_names)
            is_safe = isinstance(value, Public) or (shows_column_names and isinstance(value, ColumnNames))
            return value if is_safe else HIDDEN

        return self.template.format(*map(shown, self.values))
