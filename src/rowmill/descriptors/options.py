"""The settings of a descriptor as a source. The command line takes its flags from here."""

from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options


class DescriptorOptions(Options, frozen=True):
    data: Annotated[
        list[str] | str, Meta(description='The ids of the data to import. Default: all but auto="False".')
    ] = ""
    inputs: Annotated[
        str | None,
        Meta(description="The inputs tree that holds the descriptor. Default: only its own folder."),
    ] = None
    authority: Annotated[str, Meta(description="The IVOA authority. Default: example.org.")] = "example.org"
