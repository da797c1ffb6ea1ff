import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rowmill.support.threads import ThreadPool

AFTER_THE_MAIN_THREAD = """
import sys, threading
import rowmill

def load():
    threading.main_thread().join()
    for output in sys.argv[1:]:
        print(rowmill.load("in.csv", output).delivered)
    print(rowmill.load("out.parquet", "back.jsonl").delivered)

if sys.argv.pop() == "early":
    rowmill.check("in.csv")
threading.Thread(target=load).start()
"""


@pytest.mark.parametrize("first_use", ["early", "late"])
def test_a_load_on_a_thread_outlives_the_main_thread(first_use):
    Path("in.csv").write_text("a,b\n" + f"x,{'y' * 5000}\n" * 2500)  # more than one block
    outputs = ["out.csv.gz", "out.parquet", "out.xlsx", "sqlite:///out.db?table=t"]
    command = [sys.executable, "-c", AFTER_THE_MAIN_THREAD, *outputs, first_use]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.stdout.split(), result.stderr) == (["2500"] * 5, "")


def test_a_future_has_its_calls_result_or_error():
    with ThreadPool(2, "test") as pool:
        assert list(pool.map(int, "123")) == [1, 2, 3]
        assert isinstance(pool.submit(int, "x").exception(), ValueError)


def test_a_pool_that_is_shut_down_cancels_what_waits_and_takes_no_more():
    pool, release = ThreadPool(1, "test"), threading.Event()
    pool.submit(release.wait)
    waiting = pool.submit(int)
    pool.shutdown(wait=False, cancel_futures=True)
    release.set()
    pool.shutdown()
    assert waiting.cancelled()
    with pytest.raises(RuntimeError):
        pool.submit(int)
