"""The settings of a match. The command line takes its flags from here."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rowmill.config.options import Options

Logic = Literal["OPPORTUNISTIC", "EMAIL", "ADDRESS"]


class MatchOptions(Options, frozen=True):
    reference: Annotated[Any, Meta(description="The people to match against: a file, or an index of one.")]
    reference_id: Annotated[
        str | None, Meta(description="The reference's column of ids. Default: id, or else the line.")
    ] = None
    reference_options: Annotated[dict[str, Any], Meta(description="How to read the reference.")] = {}  # noqa: RUF012
    fields: Annotated[
        dict[str, str | list[str]] | list[str], Meta(description="For a kind, the columns that hold it.")
    ] = []  # noqa: RUF012
    match_logic: Annotated[Logic, Meta(description="What counts. Default: everything available.")] = (
        "OPPORTUNISTIC"
    )
    threshold: Annotated[float, Meta(gt=0, le=1, description="The least confidence of a match.")] = 0.9
    include_households: Annotated[bool, Meta(description="Add the others at a matched person's address.")] = (
        False
    )
