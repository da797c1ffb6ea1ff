"""A real RabbitMQ broker on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pika
import psutil
import trustme

from tests.support.loopback import accepts, free_port, wait_until

# Debian's scripts in /usr/sbin switch user; these do not.
PROGRAMS = Path("/usr/lib/rabbitmq/bin")


def installed():
    return (PROGRAMS / "rabbitmq-server").exists() and shutil.which("epmd") is not None


class RabbitMQ:
    def __init__(self, folder):
        self.folder = folder
        self.port, self.tls_port, distribution, self._epmd_port = (free_port() for _ in range(4))
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        authority = trustme.CA()
        self.ca_file, server_file = folder / "ca.pem", folder / "server.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1", "broker.test").private_key_and_cert_chain_pem.write_to_path(
            server_file
        )
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"listeners.ssl.1 = 127.0.0.1:{self.tls_port}\n"
            f"ssl_options.certfile = {server_file}\n"
            f"ssl_options.keyfile = {server_file}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"distribution.listener.port_range.min = {distribution}\n"
            f"distribution.listener.port_range.max = {distribution}\n"
        )
        loopback = "-kernel inet_dist_use_interface {127,0,0,1}"
        self._environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(distribution),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"+sbwt none +sbwtdcpu none +sbwtdio none {loopback}",
            "RABBITMQ_CTL_ERL_ARGS": loopback,
        }

    def __enter__(self):
        self._epmd = self._spawn("epmd")
        wait_until(lambda: accepts(self._epmd_port))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._epmd.kill()
        self._epmd.wait()

    def start(self):
        self._server = self._spawn(PROGRAMS / "rabbitmq-server")
        wait_until(lambda: accepts(self.port) and accepts(self.tls_port), 90)

    def stop(self):
        self._server.terminate()
        self._server.wait()

    def kill(self):
        """As a crash would: the broker saves nothing more."""
        family = psutil.Process(self._server.pid).children(recursive=True)
        self._server.kill()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._server.wait()
        wait_until(lambda: not accepts(self.port))

    def control(self, *arguments):
        command = [PROGRAMS / "rabbitmqctl", *arguments]
        return subprocess.run(
            command, env=self._environment, check=True, capture_output=True, text=True
        ).stdout

    def add_reader(self, name):
        """A user who may read every queue, but neither declare nor publish. Gives the URL."""
        self.control("add_user", name, "secret")
        self.control("set_permissions", name, "^$", "^$", ".*")
        return self.url.replace("guest:guest", f"{name}:secret")

    @contextmanager
    def channel(self):
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            yield connection.channel()

    def depth(self, queue):
        try:
            with self.channel() as channel:
                return channel.queue_declare(queue, passive=True).method.message_count
        except pika.exceptions.ChannelClosedByBroker:
            return 0

    def drain(self, queue):
        """Each message's properties and body."""
        with self.channel() as channel:
            count = channel.queue_declare(queue, passive=True).method.message_count
            deliveries = channel.consume(queue, auto_ack=True)
            return [next(deliveries)[1:] for _ in range(count)]

    def bodies(self, queue):
        return [body for _, body in self.drain(queue)]

    def _spawn(self, program):
        with open(self.folder / "out.log", "ab") as log:
            return subprocess.Popen([program], env=self._environment, stdout=log, stderr=log, cwd=self.folder)
