"""SFTP, through asyncssh. The server's key must be in known_hosts.

fsspec's own SFTP accepts any key, and sshfs can neither read a range nor rename without replacing.
"""

import os
import posixpath
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import asyncssh
from fsspec.asyn import AsyncFileSystem

from rowmill.model.errors import RowmillError, UsageError
from rowmill.storage.fsspec_store import FsspecStore, Missing
from rowmill.storage.store import LAST_CALLS, Refused
from rowmill.support.location import Location
from rowmill.support.retry import Transient

_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"  # these first: ChaCha20 takes twice the CPU
_TYPES = {asyncssh.FILEXFER_TYPE_REGULAR: "file", asyncssh.FILEXFER_TYPE_DIRECTORY: "directory"}
_NOT_FOUND = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath)


class SftpStore(FsspecStore):
    """A key starts at the root, or with `~/` at the home folder. An upload is hidden until it is renamed."""

    noun = "file"
    missing = "its folder does not exist. Make it first"

    def _new_file_system(self) -> Any:
        return _FileSystem(self._location)

    def _path(self, key: str) -> str:
        return f"./{key[2:]}" if key.partition("/")[0] == "~" else f"/{key}"

    def _version(self, info: dict[str, Any]) -> tuple[str, float]:
        return str(info["mtime"]), info["mtime"]

    def _is_passing(self, error: Exception) -> bool:
        broken = asyncssh.ConnectionLost | asyncssh.SFTPConnectionLost | asyncssh.SFTPNoConnection
        return isinstance(error, broken)

    def _explain(self, name: str, error: Exception) -> Exception:
        return super()._explain(name, FileNotFoundError() if isinstance(error, _NOT_FOUND) else error)

    def require_folder(self, key: str) -> None:
        self._call(key, partial(self._fs._info, posixpath.dirname(self._path(key))))

    def refuse_folder(self, key: str) -> None:
        with suppress(Refused):  # it does not exist, or the account may only write
            if self._call(key, partial(self._fs._info, self._path(key)))["type"] == "directory":
                raise UsageError.public(f"{self.url(key)} is a folder: name a file in it, or end it with /")

    def upload(self, local: str, key: str, *, only_if_absent: bool) -> None:
        try:
            self._call(key, partial(self._fs._makedirs, posixpath.dirname(self._path(key))))
            self.stage(local, key)
            self.publish(local, key, only_if_absent=only_if_absent)
        except BaseException:
            self.unstage(local, key)
            raise

    def stage(self, local: str, key: str) -> None:
        self._call(key, partial(self._fs._put_file, local, self._hidden(local, key), self._progress))

    def publish(self, local: str, key: str, *, only_if_absent: bool) -> None:
        rename = partial(self._fs.rename_file, self._hidden(local, key), self._path(key), not only_if_absent)
        try:
            self._call(key, rename)
        except Missing:
            raise RowmillError.public(
                f"{self.url(key)}: the upload was gone when it was to be renamed. "
                "If the connection broke just then, the file is there: look before you run again"
            ) from None

    def unstage(self, local: str, key: str) -> None:
        with suppress(RowmillError, Transient):
            remove = partial(self._fs._rm_file, self._hidden(local, key))
            self._attempt(key, remove, min(self._context.timeout, LAST_CALLS))

    def close(self) -> None:
        self._fs.is_closed = True
        self._hang_up()

    def _hang_up(self) -> None:
        self._fs.loop.call_soon_threadsafe(self._fs.hang_up)

    def _hidden(self, local: str, key: str) -> str:
        """Return an upload's name until it is whole. It follows from the local name, which a rerun knows."""
        name = os.path.basename(local).removeprefix(".").removesuffix(".part").replace(".", "-")
        return posixpath.join(posixpath.dirname(self._path(key)), f".{name}.part")


class _FileSystem(AsyncFileSystem):  # type: ignore[misc]
    """The part of fsspec's interface that a store calls, on one connection. No shell command is run."""

    cachable = False

    def __init__(self, location: Location) -> None:
        super().__init__()
        self.is_closed = False
        """The run has ended, though a thread that reads ahead may still ask for more."""
        self._location = location
        self._connection: asyncssh.SSHClientConnection | None = None
        self._sftp: asyncssh.SFTPClient | None = None

    def hang_up(self) -> None:
        if self._connection:
            self._connection.abort()
        self._connection = self._sftp = None

    async def _client(self) -> asyncssh.SFTPClient:
        if self.is_closed:
            raise RowmillError.public(f"{self._location}: the run has ended")
        if self._sftp is None:
            self._connection = await _connect(self._location)
            self._sftp = await self._connection.start_sftp_client(path_errors="surrogateescape")
        return self._sftp

    async def _info(self, path: str) -> dict[str, Any]:
        return _described(path, await (await self._client()).stat(path))

    async def _ls(self, path: str, detail: bool) -> list[dict[str, Any]]:
        sftp, found = await self._client(), []
        for entry in await sftp.readdir(path):
            name, attributes = path + str(entry.filename), entry.attrs
            if entry.filename in (".", ".."):
                continue
            if attributes.type == asyncssh.FILEXFER_TYPE_SYMLINK:
                with suppress(*_NOT_FOUND):
                    target, here = await sftp.realpath(name), await sftp.realpath(path)
                    if not PurePosixPath(str(here)).is_relative_to(str(target)):  # which would be a loop
                        attributes = await sftp.stat(name)
            found.append(_described(name, attributes))
        return found

    async def _cat_file(self, path: str, start: int, end: int) -> bytes:
        data = b""
        async with (await self._client()).open(path, "rb") as file:
            while left := end - start - len(data):  # a server may answer with less than was asked for
                more: bytes = await file.read(left, start + len(data))
                if not more:
                    break
                data += more
        return data

    async def _put_file(self, local: str, path: str, callback: Any) -> None:
        def note(_source: bytes, _target: bytes, sent: int, _size: int) -> None:
            callback.absolute_update(sent)

        await (await self._client()).put(local, path, sparse=False, progress_handler=note)

    async def _makedirs(self, path: str) -> None:
        sftp = await self._client()
        if not await sftp.isdir(path):
            await sftp.makedirs(path, exist_ok=True)

    async def _rm_file(self, path: str) -> None:
        await (await self._client()).remove(path)

    async def rename_file(self, old: str, new: str, replace: bool) -> None:
        """The protocol's own rename refuses a name that is taken. OpenSSH's extension replaces the file."""
        sftp = await self._client()
        if not await sftp.lexists(new):
            await sftp.rename(old, new)
            return
        await sftp.stat(old)  # if it is gone, an earlier try has renamed it
        if not replace:
            raise FileExistsError
        with suppress(asyncssh.SFTPError):  # not every server has permissions
            if permissions := (await sftp.stat(new)).permissions:
                await sftp.chmod(old, permissions & 0o777)
        try:
            await sftp.posix_rename(old, new)
        except asyncssh.SFTPOpUnsupported:
            await sftp.remove(new)
            await sftp.rename(old, new)


def _described(name: str, attributes: asyncssh.SFTPAttrs) -> dict[str, Any]:
    kind = _TYPES.get(attributes.type, "other")
    if kind == "file" and attributes.size is None:
        raise OSError("the server does not tell a file's size")
    modified = (attributes.mtime or 0) + (attributes.mtime_ns or 0) / 1e9
    return {"name": name, "type": kind, "size": attributes.size, "mtime": modified}


async def _connect(location: Location) -> asyncssh.SSHClientConnection:
    """Log in as `ssh` would, by ~/.ssh/config, the agent and the usual keys, or by the URL's password."""
    url = location.url
    login: dict[str, Any] = {"username": unquote(url.username)} if url.username else {}
    if url.password is not None:  # keys that are tried first could use up the server's attempts
        login |= {
            "password": unquote(url.password),
            "preferred_auth": "password,keyboard-interactive,publickey",
        }
    try:
        return await asyncssh.connect(
            url.hostname or "", url.port or (), known_hosts=_known_hosts(), encryption_algs=_CIPHERS, **login
        )
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if isinstance(error, asyncssh.KeyExchangeFailed) and "host key" not in error.reason:
            raise
        port = f"-p {url.port} " if url.port else ""
        raise RowmillError.public(
            f"cannot trust {location.root}: its key is not the one in ~/.ssh/known_hosts, or none is there. "
            f"Run ssh {port}{url.hostname} once, which shows the key's fingerprint, and adds it if you agree"
        ) from None
    except asyncssh.PermissionDenied:
        raise RowmillError.public(
            f"{location.root} refused the login. Check the user, and give a key by ssh-add or ~/.ssh/config, "
            "or a password as sftp://USER:PASSWORD@HOST in a variable that env:NAME names"
        ) from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Transient(f"cannot connect ({reason or 'no address answers'})") from None


def _known_hosts() -> list[str] | bytes:
    """Return OpenSSH's usual files. Left to ~/.ssh/config, asyncssh could be told to accept any key."""
    paths = [os.path.expanduser("~/.ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"]
    return [path for path in paths if os.path.isfile(path)] or b""
