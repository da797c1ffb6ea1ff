"""Accounts, their passwords, and the tokens that a login gives."""

import hashlib
import re
import secrets
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from rowmill.database.accounts import Account, Login
from rowmill.database.base import now
from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.model.errors import RowmillError, UsageError

TOKEN_LIFE = timedelta(hours=12)
GRACE = timedelta(minutes=10)
"""Aidentified's client uses a token to its last second, and never logs in again after a 401."""
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 8, 1024

_EMAIL = re.compile(r"[^\s@]{1,64}@[^\s@]{1,255}")
_hasher = PasswordHasher()


class Accounts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, email: str, password: str) -> None:
        if not _is_email(email := plain_email(email)):
            raise UsageError(f"{email} is not an e-mail address: give one such as data@example.org")
        password_hash = _hashed(password)
        with self._store.writing() as session:
            if _find(session, email):
                raise RowmillError(
                    f"{email} has an account already: rowmill user passwd changes its password"
                )
            session.add(Account(email=email, password_hash=password_hash))

    def set_password(self, email: str, password: str) -> None:
        """It logs the account out everywhere."""
        password_hash = _hashed(password)
        with self._store.writing() as session:
            account = _require(session, email)
            account.password_hash = password_hash
            session.execute(delete(Login).where(Login.account_id == account.id))

    def remove(self, email: str) -> None:
        """With its datasets."""
        with self._store.writing() as session:
            session.delete(_require(session, email))
        locations.sweep(self._store)

    def emails(self) -> list[str]:
        with self._store.reading() as session:
            return sorted(session.scalars(select(Account.email)))

    def log_in(self, email: str, password: str) -> str | None:
        """A token. An unknown address takes as long to refuse as a wrong password."""
        with self._store.reading() as session:
            account = _find(session, email)
        unknown = _unknown_hash()
        try:
            _hasher.verify(account.password_hash if account else unknown, password.encode(errors="replace"))
        except VerificationError:
            return None
        token = secrets.token_urlsafe(32)
        with self._store.writing() as session:
            current = _find(session, email, lock=True)
            if not (account and current and current.password_hash == account.password_hash):
                return None
            session.execute(delete(Login).where(Login.expires < now()))
            session.add(
                Login(token_digest=_digest(token), account_id=account.id, expires=now() + TOKEN_LIFE + GRACE)
            )
        return token

    def log_out(self, token: str) -> None:
        with self._store.writing() as session:
            session.execute(delete(Login).where(Login.token_digest == _digest(token)))

    def holder_of(self, token: str) -> Account | None:
        with self._store.reading() as session:
            valid = (Login.token_digest == _digest(token), Login.expires > now())
            return session.scalar(select(Account).join(Login).where(*valid))


def plain_email(email: str) -> str:
    return email.strip().lower()


def _is_email(text: str) -> bool:
    return text.isprintable() and _EMAIL.fullmatch(text) is not None


def _find(session: Session, email: str, lock: bool = False) -> Account | None:
    query = select(Account).where(Account.email == (email := plain_email(email)))
    return session.scalar(query.with_for_update() if lock else query) if _is_email(email) else None


def _require(session: Session, email: str) -> Account:
    if not (account := _find(session, email, lock=True)):
        raise RowmillError(f"{email} has no account: rowmill user list names those that do")
    return account


def _hashed(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise UsageError(f"a password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters")
    return _hasher.hash(password.encode(errors="replace"))


@cache
def _unknown_hash() -> str:
    return _hasher.hash(secrets.token_bytes())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
