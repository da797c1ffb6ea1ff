"""moto's server, with one deletion from a queue at a time.

moto rebuilds a queue's list without a lock, so two deletions at once can bring deleted messages back.
"""

from moto.server import main
from moto.sqs.models import Queue

unlocked = Queue.delete_message


def delete_message(queue, receipt_handle):
    with queue._messages_lock:
        unlocked(queue, receipt_handle)


Queue.delete_message = delete_message
main()
