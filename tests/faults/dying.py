"""`dying.py start|commit N ARGUMENTS`: rowmill, killed before its Nth change to a file from that point on.

The gaps between those changes last microseconds, and a signal from outside would never find them.
"""

import os
import signal
import sys

from rowmill.cli import main
from rowmill.engine.delivery import Delivery

CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.truncate", "sqlite3.connect")


def die_after(count):
    left = iter(range(count))

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = (writes or event in CHANGES) and "__pycache__" not in str(arguments[0])
        if is_change and next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


if __name__ == "__main__":
    point, count, commit = sys.argv.pop(1), int(sys.argv.pop(1)), Delivery.commit
    if point == "start":
        die_after(count)
    else:
        Delivery.commit = lambda *arguments, **named: die_after(count) or commit(*arguments, **named)
    main()
