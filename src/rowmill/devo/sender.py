"""The SDK's `Sender`: syslog events, plain or zipped; and a logging handler."""

import gzip
import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rowmill.devo.errors import DevoSenderException, as_sdk_errors
from rowmill.devo.sender_config import SenderConfigTCP, config_from
from rowmill.lookups.devo.connection import Connection
from rowmill.lookups.devo.events import event_head
from rowmill.model.protocols import Context
from rowmill.support.retry import RetryPolicy, Transient

_SEVERITIES = [(logging.CRITICAL, 2), (logging.ERROR, 3), (logging.WARNING, 4), (logging.INFO, 6), (0, 7)]
_HEAD_OPTIONS = ("facility", "severity", "hostname", "date", "log_format")
_HOLDING: set["Sender"] = set()
"""Those with buffered events. `logging` holds its handlers weakly, and these must last until exit."""


class _Socket:
    """Devo's guide ends a script with `con.socket.shutdown(0)`, which by itself tells the peer nothing."""

    def __init__(self, sender: "Sender") -> None:
        self._sender = sender

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sender.connection.socket, name)

    def shutdown(self, how: int = 0) -> None:
        self._sender.close()

    close = shutdown


class Sender(logging.Handler):
    """Connects at once. `logging` closes every handler at exit, which sends what is buffered."""

    def __init__(
        self,
        config: SenderConfigTCP | Mapping[str, Any] | None = None,
        con_type: str | None = None,
        inactivity_timeout: float = 30,
        timeout: float = 30,
        debug: bool = False,
        logger: logging.Logger | None = None,
        buffer_timeout: float = 10.0,
        use_buffer_flusher: bool = False,
    ) -> None:
        given: Mapping[str, Any] = {}
        if isinstance(config, Mapping):
            given = config if "address" in config or "url" in config else config.get("sender") or config
            config = config_from(given, con_type)
        if config is None or not config.address:
            raise DevoSenderException("a Sender needs a configuration with an address")
        self.config, self.debug = config, debug or bool(given.get("debug"))
        self.logger = logger or logging.getLogger("rowmill.devo")
        self.logging = {"tag": given.get("tag") or "my.app.log"}
        self.context = Context(self._notify, lambda *_: None, timeout=float(given.get("timeout") or timeout))
        self.owes_confirmation = False
        """A lookup was sent, so `close` must see the peer read to the end."""
        self._inactivity, self._last_write = inactivity_timeout, time.monotonic()
        self._buffer, self._events, self._buffered_at = bytearray(), 0, 0.0
        self._buffer_size, self._level = 19500, -1
        self._guard, self._closing = threading.RLock(), threading.Event()
        self._notifying = False
        with as_sdk_errors():
            self.connection = Connection(
                config.address[0], int(config.address[1]), config.tls(), self.context.timeout
            )
            try:
                self.connection.open()
            except Transient as error:
                raise DevoSenderException(
                    f"{self.connection.name}: {error}. Check the address and port"
                ) from error
        super().__init__()
        if use_buffer_flusher:
            threading.Thread(target=self._flush_when_old, args=(buffer_timeout,), daemon=True).start()

    @staticmethod
    def for_logging(
        config: Any = None, con_type: str | None = None, tag: str | None = None, level: int | None = None
    ) -> "Sender":
        sender = Sender(config, con_type)
        sender.logging["tag"] = tag or sender.logging["tag"]
        sender.setLevel(
            level or (config.get("verbose_level") if isinstance(config, Mapping) else None) or logging.INFO
        )
        return sender

    @staticmethod
    def compose_mem(tag: str | bytes, **options: Any) -> Any:
        chosen = {name: options[name] for name in _HEAD_OPTIONS if options.get(name) is not None}
        with as_sdk_errors():
            head = event_head(_text(tag), **{name: _text(value) for name, value in chosen.items()})
        return _bytes(head) if options.get("bytes") else head

    @property
    def socket(self) -> Any:
        return _Socket(self)

    def send(self, tag: str | bytes, msg: str | bytes, **options: Any) -> int:
        event = _bytes(self.compose_mem(tag, **options)) + _bytes(msg).removesuffix(b"\n") + b"\n"
        if options.get("zip") and not options.get("multiline"):
            return self.fill_buffer(event)
        return self.send_raw(event, multiline=bool(options.get("multiline")))

    send_str = send_bytes = send

    def send_raw(self, record: str | bytes, multiline: bool = False, zip: bool = False) -> int:
        data = _bytes(record)
        with self._guard, as_sdk_errors():
            self.renew_if_idle()
            framed = b"%d %s" % (len(data), data) if multiline and not zip else data
            RetryPolicy(self.connection.name, self.context).call(partial(self.connection.send, framed))
        return 1

    def renew_if_idle(self) -> None:
        """A collector drops an idle connection without a word."""
        if time.monotonic() - self._last_write > self._inactivity:
            with suppress(Transient):
                self.connection.finish()
        self._last_write = time.monotonic()

    def fill_buffer(self, msg: str | bytes) -> int:
        with self._guard:
            self._buffered_at = self._buffered_at if self._events else time.monotonic()
            self._buffer += _bytes(msg).removesuffix(b"\n") + b"\n"
            self._events += 1
            _HOLDING.add(self)
            return self.flush_buffer() if len(self._buffer) > self._buffer_size else 0

    def flush_buffer(self) -> int:
        with self._guard:
            if self._buffer:
                self.send_raw(
                    gzip.compress(self._buffer, self._level if self._level >= 0 else 6, mtime=0), zip=True
                )
            sent, self._buffer, self._events = self._events, bytearray(), 0
            _HOLDING.discard(self)
            return sent

    def buffer_size(self, size: int = 19500) -> bool:
        self._buffer_size = size
        return True

    def compression_level(self, cl: int = -1) -> bool:
        if not -1 <= cl <= 9:
            raise DevoSenderException(f"the compression level is from -1 to 9; not {cl}")
        self._level = cl
        return True

    def get_buffer_info(self) -> dict[str, Any]:
        return {"events": self._events, "text_buffer": bytes(self._buffer)}

    def set_buffer_info(self, text_buffer: bytes, num_events: int) -> bool:
        with self._guard:
            self._buffer, self._events = bytearray(text_buffer), num_events
        return True

    def set_sec_level(self, sec_level: int | None = None) -> bool:
        return self._reconfigure(sec_level=sec_level)

    def set_verify_mode(self, verify_mode: int | None = None) -> bool:
        return self._reconfigure(verify_mode=verify_mode)

    def set_check_hostname(self, check_hostname: bool = True) -> bool:
        return self._reconfigure(check_hostname=check_hostname)

    def info(self, msg: str) -> None:
        self.send(self.logging["tag"], msg)

    def emit(self, record: logging.LogRecord) -> None:
        if self._notifying:  # a warning about this very connection
            return
        try:
            severity = next(code for level, code in _SEVERITIES if record.levelno >= level)
            text = self.format(record)
            self.send(self.logging["tag"], f"{text}\0", severity=severity, multiline="\n" in text)
        except Exception:
            self.handleError(record)

    def close(self) -> None:
        self._closing.set()
        super().close()
        with self._guard, as_sdk_errors():
            owed, self.owes_confirmation = self.owes_confirmation, False
            try:
                self.flush_buffer()
                self.connection.finish()
            except Transient as error:
                if owed:
                    raise DevoSenderException(
                        f"{self.connection.name}: {error}; what was sent may not have arrived"
                    ) from error
            finally:
                self.abandon()

    def abandon(self) -> None:
        """Close at once, and send nothing more at exit."""
        self.set_buffer_info(b"", 0)
        _HOLDING.discard(self)
        self.connection.drop()

    def _reconfigure(self, **settings: Any) -> bool:
        """For the next connection."""
        vars(self.config).update(settings)
        with as_sdk_errors():
            self.connection.tls = self.config.tls()
        return True

    def _notify(self, text: str) -> None:
        self._notifying = True
        try:
            self.logger.warning(text)
        finally:
            self._notifying = False

    def _flush_when_old(self, age: float) -> None:
        while not self._closing.wait(age / 10):
            if self._events and time.monotonic() - self._buffered_at >= age:
                try:
                    self.flush_buffer()
                except DevoSenderException as error:  # the buffer is kept for the next try
                    self._notify(str(error))


def get_log(
    name: str = "log", level: int | None = None, handler: logging.Handler | None = None
) -> logging.Logger:
    """A logger with this handler, once; by default one that writes to stderr."""
    logger = logging.getLogger(name)
    logger.setLevel(level or logging.DEBUG)
    if handler or not logger.handlers:
        logger.addHandler(handler or logging.StreamHandler())
    return logger


def _bytes(value: Any) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode(errors="replace")


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
