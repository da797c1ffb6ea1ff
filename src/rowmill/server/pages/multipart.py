"""A form with one file, which goes to disk as it arrives."""

from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from rowmill.database.refusals import Refusal, TooLarge

BESIDE_THE_FILE = 16_384
"""The most bytes of fields, headers and boundaries."""

_DAMAGED = "the form did not arrive whole: send it again"


class FileForm:
    """Starlette's parser would spool the file to the system's temporary folder, however large it is."""

    def __init__(self, content_type: str, out: BinaryIO) -> None:
        self.filename = ""
        self._out, self._received, self._has_ended = out, 0, False
        self._fields: dict[str, bytearray] = {}
        self._field: bytearray | None = None
        self._header, self._disposition = bytearray(), b""
        if not 0 < len(boundary := parse_options_header(content_type)[1].get(b"boundary", b"")) <= 70:
            raise Refusal("a file is sent as multipart/form-data")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_piece,
                "on_header_value": self._on_header_piece,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_end": self._on_end,
            },
        )

    def write(self, block: bytes) -> None:
        try:
            self._parser.write(block)
        except FormParserError:
            raise Refusal(_DAMAGED) from None
        self._received += len(block)
        if self._received - self._out.tell() > BESIDE_THE_FILE:
            raise TooLarge(f"the form's fields have at most {BESIDE_THE_FILE:,} bytes")

    def fields(self) -> dict[str, str]:
        """Once everything is written."""
        if not self._has_ended:
            raise Refusal(_DAMAGED)
        if not self.filename:
            raise Refusal("choose a file to upload")
        return {name: value.decode(errors="replace").strip() for name, value in self._fields.items()}

    def _on_header_piece(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            self._disposition = bytes(self._header)
        self._header.clear()

    def _on_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"filename" not in options:
            self._field = self._fields[options.get(b"name", b"").decode(errors="replace")] = bytearray()
        elif self.filename or self._out.tell():
            raise Refusal("upload one file at a time")
        else:
            # Browsers spell a quote in a file's name so.
            self._field, self.filename = (
                None,
                options[b"filename"].decode(errors="replace").replace("%22", '"'),
            )

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._field is None:
            self._out.write(data[start:end])
        else:
            self._field += data[start:end]

    def _on_end(self) -> None:
        self._has_ended = True
