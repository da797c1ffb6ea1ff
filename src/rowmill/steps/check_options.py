"""The options of a check. They stand apart, so that `--help` need not import Polars."""

from typing import Annotated, Literal

from msgspec import Meta

from rowmill.config.options import Options


class CheckOptions(Options, frozen=True, kw_only=True):
    extra_columns: Annotated[
        Literal["ignore", "keep", "fail"] | None,
        Meta(description="For columns outside the schema. Default: ignore; from a queue, reject."),
    ] = None
    allow_missing: Annotated[bool, Meta(description="Take a field that the header lacks as empty.")] = False
