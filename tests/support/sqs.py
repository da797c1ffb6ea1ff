"""SQS: moto's emulator, and a stub for the answers that moto never gives."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import boto3

from tests.support.loopback import accepts, free_port, wait_until
from tests.support.web import http_server


class Moto:
    def __enter__(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [
            sys.executable,
            "-P",
            Path(__file__).with_name("moto_server.py"),
            "-H",
            "127.0.0.1",
            "-p",
            str(port),
        ]
        self._server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: accepts(port))
        self.client = boto3.client("sqs", endpoint_url=self.url)
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()

    def create(self, name, **attributes):
        return self.client.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def drain(self, url):
        found = []
        request = {"QueueUrl": url, "MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}
        while messages := self.client.receive_message(**request, AttributeNames=["All"]).get("Messages"):
            found += messages
            entries = [
                {"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(messages)
            ]
            self.client.delete_message_batch(QueueUrl=url, Entries=entries)
        return found

    def bodies(self, url):
        return [message["Body"].encode() for message in self.drain(url)]


class Refusal(Exception):
    """Raised by a stub's `judge` to fail the whole call: the HTTP status and the error's code."""


@contextmanager
def sqs_stub(judge):
    """`judge(entry)` gives None to take it, (code, sender's fault) to fail it, or "lose" to leave it out."""

    def answer(request):
        entries = request.json().get("Entries")
        try:
            if entries is None:
                raise Refusal(403, "AccessDenied")
            verdicts = [(entry, judge(entry)) for entry in entries]
        except Refusal as refusal:
            status, code = refusal.args
            return request.reply(json.dumps({"__type": code, "message": "as scripted"}).encode(), status)
        server.calls.append(entries)
        server.taken += [entry["MessageBody"].encode() for entry, verdict in verdicts if verdict is None]
        reply = {
            "Successful": [{"Id": entry["Id"]} for entry, verdict in verdicts if verdict is None],
            "Failed": [
                {"Id": entry["Id"], "Code": verdict[0], "SenderFault": verdict[1], "Message": "as scripted"}
                for entry, verdict in verdicts
                if isinstance(verdict, tuple)
            ],
        }
        return request.reply(json.dumps(reply).encode())

    with http_server(answer) as server:
        server.calls, server.taken, server.queue_url = [], [], f"{server.url}/123456789012/stub"
        yield server
