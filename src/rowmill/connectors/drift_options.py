"""The option `new-columns`, which tables and folders share. It stands apart, as it imports no Polars."""

from typing import Annotated, Literal

from msgspec import Meta

NewColumns = Annotated[
    Literal["add", "reject", "fail"] | None,
    Meta(description="What to do with a field that the table or folder lacks. add also widens types."),
]

CHOICES = (
    "Add it, leave the field out, or choose: new-columns=add adds it, "
    "and new-columns=reject sets aside the records that have a value in it"
)
