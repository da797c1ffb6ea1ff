"""The server's database may be behind PgBouncer in transaction mode."""

import uuid

from sqlalchemy import text

from rowmill.database.store import Store
from tests.support.loopback import free_port
from tests.support.pgbouncer import PgBouncer


def test_the_store_works_through_pgbouncer_and_a_list_of_hosts(postgres):
    postgres.sql(f"create database {(name := f'server_{uuid.uuid4().hex}')}")
    with PgBouncer(postgres) as pooler:
        url = f"postgresql://test@127.0.0.1:{free_port()},127.0.0.1:{pooler.port}/{name}"
        for _ in range(2):  # the second gets the server connection that the first has used
            store = Store(database=url)
            with store.engine.begin() as connection:
                answers = [connection.scalar(text("SELECT 1 + :n"), {"n": n}) for n in range(10)]
            store.engine.dispose()
            assert answers == list(range(1, 11))
