"""The transactions that are writing on a MySQL server, and so may commit rows below a cursor."""

import os

from pymysql.constants import ER

from rowmill.connectors.sql.mysql.link import Link, code_of
from rowmill.connectors.sql.reader import OpenTransaction
from rowmill.model.errors import RowmillError
from rowmill.support import interrupts

CACHE_SECONDS = 0.11
"""InnoDB makes its list anew only if nobody has read it for a tenth of a second."""
MAX_TRIES = 5

# A transaction that only reads holds no lock.
_LIST = """
    SELECT /* {} */ trx_id, trx_mysql_thread_id, trx_lock_structs + trx_rows_modified > 0, trx_query
    FROM information_schema.innodb_trx
"""


def open_transactions(link: Link) -> list[OpenTransaction]:
    """Return the writers other than this process's own sinks. Without the PROCESS privilege, none shows.

    `NOW()` is the start of a statement, so a transaction that has not written holds no early time.
    """
    for _ in range(MAX_TRIES):
        mark = os.urandom(8).hex()
        try:
            rows = link.execute(_LIST.format(mark))
        except RowmillError as error:
            if code_of(error.__cause__) == ER.SPECIFIC_ACCESS_DENIED_ERROR:
                return []
            raise
        if any(mark in str(query) for *_, query in rows):  # a fresh list has this very statement
            break
        interrupts.sleep(CACHE_SECONDS)
    own = link.own_threads()
    return [
        OpenTransaction(str(number), None, is_writing=True)
        for number, thread, is_writing, _ in rows
        if is_writing and thread not in own
    ]
