"""Receiving the rows of a COPY. It calls libpq itself, as psycopg's loop costs over twice as much a row."""

import selectors
from collections.abc import Iterator

from psycopg import errors
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

MAX_BLOCK_BYTES = 3 << 20


def copy_out(connection: PGconn, select: str, max_rows: int) -> Iterator[tuple[bytes, int]]:
    """Yield blocks of whole rows in COPY's text format, each with its number of rows.

    Raises `psycopg.Error` unless the server ends the statement with success.
    """
    with selectors.DefaultSelector() as selector:

        def receive() -> None:
            selector.select(timeout=1)  # TLS may hold bytes that the socket no longer shows
            connection.consume_input()

        def result() -> PGresult | None:
            while connection.flush() or connection.is_busy():
                receive()
            return connection.get_result()

        selector.register(connection.socket, selectors.EVENT_READ)
        # Unlike a simple query, this cannot be several statements.
        connection.send_query_params(f"COPY ({select}) TO STDOUT".encode(), None)
        require(result(), ExecStatus.COPY_OUT)
        next_row, block, count = connection.get_copy_data, bytearray(), 0
        while True:
            size, row = next_row(1)
            if size > 0:
                block += row
                count += 1
                if count < max_rows:
                    continue
            elif size < 0:
                break
            elif len(block) < MAX_BLOCK_BYTES:
                receive()
                continue
            yield bytes(block), count
            block, count = bytearray(), 0
        require(result(), ExecStatus.COMMAND_OK)
        result()  # the connection is free once libpq has said that there are no more
    if count:
        yield bytes(block), count


def require(result: PGresult | None, status: ExecStatus) -> PGresult:
    """Return a statement's result, or raise the server's error."""
    assert result is not None
    if result.status != status:
        raise errors.error_from_result(result)
    return result
