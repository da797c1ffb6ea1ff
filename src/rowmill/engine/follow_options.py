"""The options of following. They stand apart, so that `--help` need not import the engine."""

from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options


class FollowOptions(Options, frozen=True):
    follow: Annotated[bool, Meta(description="Keep reading a queue, cursor or stdin until stopped.")] = False
    roll_seconds: Annotated[
        int, Meta(ge=1, description="With --follow, start a new file this often. Default: 60.")
    ] = 60
    roll_mib: Annotated[int, Meta(ge=1, description="And after this much input. Default: 128.")] = 128
