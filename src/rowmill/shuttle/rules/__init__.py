"""The rules of a log schema. They are parsed, and never executed."""


class RuleError(Exception):
    """A rule that cannot be understood. The text says why, and where in the rule."""

    def __init__(self, problem: str, at: int | None = None) -> None:
        super().__init__(problem if at is None else f"{problem} (at character {at + 1})")
        self.problem = problem
        self.at = at
