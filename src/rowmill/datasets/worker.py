"""The background process of the matching service."""

import time

from rowmill.database.store import Store
from rowmill.datasets import places, uploads


def work(store: Store, nightly: str) -> None:
    places.sweep(store)
    while True:
        uploads.abort_idle(store)
        time.sleep(60)
