"""`devo+https://HOST?domain=NAME`: a lookup through Devo's Lookups API, by `deploy-csv`."""

import json
import os
import re
import ssl
import time
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

import urllib3
from msgspec import Meta

from rowmill.config.options import parse_options
from rowmill.lookups.devo.connection import client_tls
from rowmill.lookups.devo.syslog_sink import DevoOptions, DevoSink
from rowmill.lookups.model import address_of
from rowmill.model import frames
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible, sleep
from rowmill.support.location import Location, scrub
from rowmill.support.retry import RetryPolicy, Transient, retry_after

TOKEN = "ROWMILL_DEVO_TOKEN"
POLL = 1.0
SETTLED_POLLS = 3

_TYPES = {
    "str": "STRING",
    "int": "INT8",
    "int8": "INT8",
    "int4": "INT4",
    "float": "FLOAT8",
    "bool": "BOOLEAN",
    "ip4": "IP4",
}


class ApiOptions(DevoOptions, frozen=True, kw_only=True):
    domain: Annotated[str, Meta(min_length=1, description="The Devo domain.")]
    wait: Annotated[float, Meta(gt=0, description="Seconds to wait for each job. Default: 900.")] = 900


class ApiSink(DevoSink):
    Options = ApiOptions

    def __init__(self, location: Location, **options: Any) -> None:
        chosen = self._chosen = parse_options(ApiOptions, location.query | options, str(location))
        super().__init__(location, chosen)
        scheme, address = location.scheme.removeprefix("devo+"), address_of(location.url.hostname or "")
        if scheme == "http" and not (
            location.url.hostname == "localhost" or (address and address.is_loopback)
        ):
            raise UsageError("devo+http:// would show the token to the network: use devo+https://")
        base = location.url.path.rstrip("/") or "/lookup-api"
        self._url = (
            f"{scheme}://{location.host}{base}/lookup/{quote(chosen.domain, safe='@')}/{chosen.lookup}"
        )
        self._token = os.environ.get(TOKEN, "").strip()
        if not chosen.dry_run and not re.fullmatch(r"[!-~]+", self._token):
            raise UsageError(f"set {TOKEN} to a token for Devo's API")

    def open(self, context: Context) -> None:
        super().open(context)
        self._pool = urllib3.PoolManager(
            ssl_context=client_tls(self._chosen.chain, None, None), retries=False, timeout=context.timeout
        )

    def commit(self) -> None:
        """One request either adds or deletes, so an incremental load can take two."""
        if self._chosen.dry_run:
            return
        contents = self.contents
        exists = self._call("GET", "", may_be_absent=True) is not None
        if not exists and contents.deletes.any():
            raise RowmillError.public(
                f"{self.name}: domain {self._chosen.domain} has no such lookup to delete from"
            )
        if contents.action == "FULL" or not contents.deletes.all():
            self._deploy(
                "PUT" if exists else "POST", deletions=False, append=exists and contents.action == "INC"
            )
            self.context.warn(Public("done at Devo"), ["the additions"] if contents.deletes.any() else [])
        if contents.deletes.any():
            self._deploy("PUT", deletions=True, append=True)

    def _deploy(self, method: str, deletions: bool, append: bool) -> None:
        contents, shape = self.contents, self.contents.shape
        config: dict[str, Any] = {
            "columns": [{"name": name, "type": _TYPES[kind]} for name, kind in shape.types.items()],
            "hasHeader": True,
            "key": {"type": "column", "column": shape.key},
        }
        config |= {"append": True} if append else {}
        config |= {"contribution": {"type": "del"}} if deletions else {}
        rows = frames.frame_of(contents.values).filter(contents.deletes == deletions).write_csv().encode()
        fields = {
            "deploy-config": (None, json.dumps(config), "application/json"),
            "csv": (f"{self._chosen.lookup}.csv", rows, "text/csv"),
        }
        earlier = self._jobs()
        answer = self._call(method, "/deploy-csv", fields=fields)
        self._wait(answer.get("id") if isinstance(answer.get("id"), str) else None, earlier)

    def _jobs(self) -> list[Any]:
        return list((self._call("GET", "/job", may_be_absent=True) or {}).get("jobs") or ())

    def _wait(self, job: str | None, earlier: list[Any]) -> None:
        """Each stage of a job ends in a code such as create.ok. Which stage is last is not documented."""
        deadline, seen, unchanged = time.monotonic() + self._chosen.wait, list[Any](), 0
        while time.monotonic() < deadline:
            job = job or next((each for each in reversed(self._jobs()) if each not in earlier), None)
            answer = job and self._call("GET", f"/job/{quote(str(job), safe='')}", may_be_absent=True)
            lists = (value for value in (answer or {}).values() if isinstance(value, list))
            statuses = [each for each in next(lists, []) if isinstance(each, dict)]
            seen, unchanged = statuses, unchanged + 1 if statuses == seen else 0
            for status in statuses:
                if str(status.get("code")).endswith(".err"):
                    raise RowmillError(
                        Message(
                            "{}: job {} failed: {} {}",
                            Public(self.name),
                            Public(job),
                            Public(status["code"]),
                            status.get("msg", ""),
                        )
                    )
            if statuses and str(statuses[-1].get("code")).endswith(".ok") and unchanged >= SETTLED_POLLS:
                self.context.add_finding(Public(f"Devo's job {job} ended in {statuses[-1]['code']}"))
                return
            sleep(POLL)
        last = seen[-1].get("code") if seen else "none"
        raise RowmillError.public(
            f"{self.name}: the rows were sent, but after {self._chosen.wait:g} s the job's status is {last}. "
            "Look in Devo, or raise wait= in the URL"
        )

    def _call(self, method: str, path: str, may_be_absent: bool = False, **request: Any) -> Any:
        return RetryPolicy(self.name, self.context).call(
            partial(self._request, method, path, may_be_absent, request)
        )

    def _request(self, method: str, path: str, may_be_absent: bool, request: dict[str, Any]) -> Any:
        try:
            with interruptible():
                headers = {"Authorization": f"Bearer {self._token}"}
                response = self._pool.request(
                    method, self._url + path, headers=headers, redirect=False, **request
                )
        except urllib3.exceptions.HTTPError as error:
            if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
                raise RowmillError.public(
                    f"cannot trust {self.name}: {error.args[0].verify_message}"
                ) from error
            raise Transient(scrub(str(error.__cause__ or error))) from error
        if response.status == 404 and may_be_absent:
            return None
        if response.status == 429 or response.status >= 500:
            raise Transient(
                f"Devo answered {response.status}", retry_after(response.headers.get("Retry-After"))
            )
        text = response.data.decode(errors="replace").replace(self._token, "...")
        try:
            answer = json.loads(text or "{}")
        except ValueError:
            answer = None
        if not 200 <= response.status < 300 or not isinstance(answer, dict) or answer.get("error"):
            advice = f" Check {TOKEN}." if response.status in (401, 403) else ""
            raise RowmillError(
                Message(
                    "{} answered {} to {}.{} It said: {}",
                    Public(self.name),
                    Public(response.status),
                    Public(method),
                    Public(advice),
                    text[:300],
                )
            )
        return answer
