"""One account's datasets and files. Nothing here can reach another account's."""

from collections.abc import Sequence
from typing import Any, TypeVar
from uuid import UUID

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from rowmill.database.accounts import Account
from rowmill.database.datasets import Dataset, DatasetFile, MatchLogic, NightlyFile
from rowmill.database.refusals import Conflict, NotFound, Refusal, TooLarge
from rowmill.database.store import Store
from rowmill.datasets import locations

MAX_NAME_LENGTH = 255
MAX_DATASETS = 10_000
MAX_FILES = 10_000

Row = TypeVar("Row")
Page = tuple[int, Sequence[Row]]
"""How many there are in all, and those that were asked for."""


class Catalog:
    def __init__(self, store: Store, account_id: UUID) -> None:
        self.store, self.account_id = store, account_id
        self._datasets = select(Dataset).where(Dataset.account_id == account_id)
        self._files = select(DatasetFile).join(Dataset).where(Dataset.account_id == account_id)

    def datasets(self, part: slice, name: str | None = None) -> Page[Dataset]:
        query = _named(self._datasets, Dataset.name, name)
        return self._page(query.order_by(Dataset.created, Dataset.id), part)

    def files(
        self, part: slice, dataset_name: str | None = None, name: str | None = None
    ) -> Page[DatasetFile]:
        query = _named(_named(self._files, Dataset.name, dataset_name), DatasetFile.name, name)
        return self._page(query.order_by(DatasetFile.created, DatasetFile.id), part)

    def nightly_files(self, part: slice, kind: str, file_id: UUID) -> Page[NightlyFile]:
        """Newest first."""
        query = select(NightlyFile).where(
            NightlyFile.file_id == self.file(file_id).id, NightlyFile.kind == kind
        )
        return self._page(query.order_by(NightlyFile.day.desc()), part)

    def dataset(self, dataset_id: UUID) -> Dataset:
        with self.store.reading() as session:
            return self._dataset(session, dataset_id)

    def file(self, file_id: UUID) -> DatasetFile:
        with self.store.reading() as session:
            return _one(session, self._files.where(DatasetFile.id == file_id), "dataset-file")

    def create_dataset(self, name: str) -> Dataset:
        with self.store.writing() as session:
            self.lock(session)
            if session.scalar(self._datasets.where(Dataset.name == _checked(name))):
                raise Conflict("there is already a dataset of this name")
            if _count(session, self._datasets) >= MAX_DATASETS:
                raise TooLarge(f"an account has at most {MAX_DATASETS:,} datasets: delete one")
            session.add(dataset := Dataset(account_id=self.account_id, name=name))
        return dataset

    def create_file(
        self, dataset_id: UUID, name: str, match_logic: MatchLogic, include_households: bool
    ) -> DatasetFile:
        with self.store.writing() as session:
            self.lock(session)
            self._dataset(session, dataset_id)
            if session.scalar(
                self._files.where(Dataset.id == dataset_id, DatasetFile.name == _checked(name))
            ):
                raise Conflict("the dataset already has a file of this name")
            if _count(session, self._files) >= MAX_FILES:
                raise TooLarge(f"an account has at most {MAX_FILES:,} dataset-files: delete one")
            file = DatasetFile(
                dataset_id=dataset_id,
                name=name,
                match_logic=match_logic,
                include_households=include_households,
            )
            session.add(file)
        return file

    def delete_dataset(self, dataset_id: UUID) -> None:
        with self.store.writing() as session:
            self.lock(session)
            file_ids = [file.id for file in session.scalars(self._files.where(Dataset.id == dataset_id))]
            session.delete(self._dataset(session, dataset_id))
        locations.remove_bytes(self.store, file_ids)

    def delete_file(self, file_id: UUID) -> None:
        with self.store.writing() as session:
            session.delete(self.locked_file(session, file_id))
        locations.remove_bytes(self.store, [file_id])

    def lock(self, session: Session) -> None:
        """An account's changes take turns, so that its limits hold and its names stay unique."""
        _one(session, select(Account).where(Account.id == self.account_id).with_for_update(), "account")

    def locked_file(self, session: Session, file_id: UUID) -> DatasetFile:
        self.lock(session)
        query = self._files.where(DatasetFile.id == file_id).with_for_update(of=DatasetFile)
        return _one(session, query, "dataset-file")

    def _dataset(self, session: Session, dataset_id: UUID) -> Dataset:
        return _one(session, self._datasets.where(Dataset.id == dataset_id), "dataset")

    def _page(self, query: Select[Row], part: slice) -> Page[Row]:
        with self.store.reading() as session:
            return _count(session, query), session.scalars(query.slice(part.start or 0, part.stop)).all()


def _one(session: Session, query: Select[Row], what: str) -> Row:
    if (row := session.scalar(query)) is None:
        raise NotFound(f"there is no such {what}")
    return row


def _count(session: Session, query: Select[Any]) -> int:
    return session.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0


def _named(query: Select[Row], column: Any, name: str | None) -> Select[Row]:
    return query if name is None else query.where(column == (name if _is_name(name) else ""))


def _is_name(text: str) -> bool:
    """PostgreSQL holds no NUL, and UTF-8 no half of a surrogate pair."""
    unfit = any(each == "\0" or "\ud800" <= each <= "\udfff" for each in text[:MAX_NAME_LENGTH])
    return bool(text.strip()) and len(text) <= MAX_NAME_LENGTH and not unfit


def _checked(name: str) -> str:
    if not _is_name(name):
        raise Refusal(f"a name has 1 to {MAX_NAME_LENGTH} characters, and no NUL")
    return name
