"""How the client tells a user interface what is going on."""

from typing import Protocol


class Progress(Protocol):
    """Any thread may call it."""

    def notice(self, text: str) -> None:
        """A retry, or something that was passed over in a list."""

    def advance(self, doing: str, share: float | None) -> None:
        """Called often. `share` runs from 0 to 1, where the end is known."""


class Silence(Progress):
    def notice(self, text: str) -> None: ...

    def advance(self, doing: str, share: float | None) -> None: ...
