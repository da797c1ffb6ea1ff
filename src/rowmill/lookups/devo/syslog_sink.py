"""`devo://HOST:PORT` and `devo+tcp://HOST:PORT`: a lookup over syslog, the route of Devo's SDK."""

import time
from typing import Annotated, Any

import polars as pl
from msgspec import Meta, structs

from rowmill.config.options import parse_options
from rowmill.lookups.devo.connection import Connection, client_tls
from rowmill.lookups.devo.events import headers_of
from rowmill.lookups.devo.upload import Upload
from rowmill.lookups.devo.wire import Style, row_events
from rowmill.lookups.model import LoadOptions, checked_name
from rowmill.lookups.sink import Contents, LookupSink
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, WriteResult
from rowmill.model.reject import Fault
from rowmill.support.location import Location


class DevoOptions(LoadOptions, frozen=True, kw_only=True):
    lookup: Annotated[str, Meta(description="The lookup's name in Devo.")]
    dry_run: Annotated[bool, Meta(description="Check everything, and send nothing.")] = False
    chain: Annotated[str | None, Meta(description="The server's authority. Default: the system's.")] = None


class SyslogOptions(DevoOptions, frozen=True, kw_only=True):
    cert: Annotated[str | None, Meta(description="A client certificate.")] = None
    cert_key: Annotated[str | None, Meta(description="Its private key.")] = None
    pause: Annotated[float, Meta(ge=0, le=3600, description="Seconds after START and before END.")] = 5
    escape_newline: Annotated[bool, Meta(description="Send a line end as a backslash and n.")] = False


class DevoSink(LookupSink):
    """Nothing sent can be called back, so nothing is sent before the commit."""

    def __init__(self, location: Location, options: DevoOptions) -> None:
        super().__init__(options)
        self.name = f"{location.scheme}://{location.host} (lookup {checked_name(options.lookup)})"
        self.spec = structs.replace(self.spec, verb="checked" if options.dry_run else "sent")
        if not location.url.hostname:
            raise UsageError(f"{location.scheme}:// needs a host")

    def deliver(self, contents: Contents) -> None:
        require_rows(contents, self.options.allow_shrink)
        super().deliver(contents)
        deletions = int(contents.deletes.sum())
        counts = f"{len(contents.deletes) - deletions:,} to add or overwrite, {deletions:,} to delete"
        self.context.add_finding(Public(f"{contents.action}: {counts}; columns {contents.shape}"))


def require_rows(contents: Contents, allow_shrink: bool) -> None:
    """How many rows Devo has is not known here; that none is too few, is."""
    if contents.action == "FULL" and not len(contents.deletes) and not allow_shrink:
        raise RowmillError(
            "a full load without rows would empty the lookup: if that is meant, pass --allow-shrink"
        )


class SyslogSink(DevoSink):
    Options = SyslogOptions

    def __init__(self, location: Location, **options: Any) -> None:
        chosen = self._chosen = parse_options(SyslogOptions, location.query | options, str(location))
        super().__init__(location, chosen)
        self._location = location
        self._style = Style(escape_newline=chosen.escape_newline)
        self._connection: Connection | None = None
        if location.scheme != "devo" and (chosen.chain or chosen.cert or chosen.cert_key):
            raise UsageError("devo+tcp:// is plain text, and takes no certificates: use devo://")

    def open(self, context: Context) -> None:
        super().open(context)
        chosen, url = self._chosen, self._location.url
        tls = (
            client_tls(chosen.chain, chosen.cert, chosen.cert_key)
            if self._location.scheme == "devo"
            else None
        )
        self._connection = Connection(url.hostname or "", url.port or 443, tls, context.timeout)

    def unfit(self, given: dict[str, pl.Series]) -> dict[int, Fault]:
        return self._style.unfit(given)

    def commit(self) -> None:
        assert self._connection is not None
        chosen, contents, upload_id = self._chosen, self.contents, str(time.time())
        if not chosen.dry_run:
            headers = headers_of(contents.shape)
            upload = Upload(
                self._connection,
                chosen.lookup,
                upload_id,
                contents.action,
                headers,
                chosen.pause,
                self.context,
            )
            upload.start()
            for events in row_events(contents, chosen.lookup, upload_id, self._style):
                upload.add(events)
            upload.end(close=True)

    def abort(self) -> WriteResult:
        if self._connection:
            self._connection.drop()
        return WriteResult()
