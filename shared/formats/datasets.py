"""Keeping one schema across the Parquet files of a folder that hold the same kind of record.

A reader of many files takes its columns and types from the first, and rounds or drops what
doesn't fit. So a new file takes the schema of its dataset, and the earlier files are widened
if it needs more. The footers are the truth; a list of `Dataset` only saves reading them all.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import IO, Protocol

from pydantic import BaseModel

from shared.data.paths import VALUE_COLUMN
from shared.errors import NotFoundError, PermanentError
from shared.formats import footers, parquet
from shared.formats.footers import NULL, Need, Needs, schema_of

_ADDED_COLUMNS = {"_row", "_parent_row", "_position", "_key"}
_SERIAL = re.compile(r"(?<![^\W_])(?:[a-f]*\d[\da-f]*|[^\W_])(?![^\W_])|\d+")
_NAMES_KEPT = 20
_FEW_FILES = 20


class TypeConflictError(PermanentError):
    """Only text would hold the values of two files."""


class ParquetStore(Protocol):
    """A folder in the lake or on disk. Its user keeps other writers out. Paths are relative."""

    def paths(self) -> Iterable[str]: ...

    def version(self, path: str) -> str | None: ...

    def open(self, path: str) -> IO[bytes]: ...

    def replace(self, path: str) -> AbstractContextManager[IO[bytes]]: ...


class Dataset(BaseModel):
    """Files that share a schema."""

    table: str
    names: list[str] = []
    """Their paths, without dates and serial numbers."""
    needs: Needs = {}
    files: int = 0
    witness: tuple[str, str | None] | None = None
    """One file and its version, if all had the schema then. Widening would have changed it."""


@dataclass
class _Member:
    path: str
    table: str
    needs: Needs
    footer: footers.Footer | None = None
    """None for a file that is about to be written."""

    @property
    def name(self) -> str:
        return re.sub(r"[^\w/]|_", "", _SERIAL.sub("", self.path.lower()))


class ParquetFolder:
    """Files fall into datasets by their names and columns, and must agree within each.

    With `is_one` they are all one dataset, and text holds what no other type does.
    """

    def __init__(
        self,
        store: ParquetStore,
        given: Needs,
        known: list[Dataset] | None = None,
        *,
        is_one: bool = False,
    ) -> None:
        self._store, self._given, self._known, self._is_one = store, given, known, is_one
        self._pending: list[tuple[Dataset, str]] | None = []

    def needs_so_far(self, replaced: set[str]) -> Needs:
        """What the files of a folder that `is_one` need, but for those about to be replaced."""
        for dataset in self._known or []:
            if dataset.files > _FEW_FILES and self._is_unchanged(dataset):
                return dataset.needs
        members = list(map(self._measured, self._earlier(replaced)))
        return self._together(members) if members else {}

    def make_room(
        self, tables: dict[str, Needs], path_of: Callable[[str], str]
    ) -> dict[str, Needs]:
        """The schema for each table of a new conversion, to which earlier files are widened."""
        if self._pending != []:  # The conversion before did not finish.
            self._known = None
        self._pending = None
        new = [_Member(path_of(table), table, needs) for table, needs in tables.items()]
        chosen = self._from_memory(new) or self._from_footers(new)
        self._pending = [(dataset, m.path) for dataset, m in zip(chosen, new, strict=True)]
        return {m.table: dataset.needs for dataset, m in zip(chosen, new, strict=True)}

    def written(self) -> list[Dataset] | None:
        """Call once the tables are written. Returns what to pass as `known` next time."""
        for dataset, path in self._pending or []:
            dataset.witness = path, self._store.version(path)
        self._pending = []
        return self._known

    def _from_memory(self, new: list[_Member]) -> list[Dataset] | None:
        if self._known is None:
            return None
        chosen = []
        for member in new:
            dataset = _join(self._known, member, self._is_one)
            if dataset.files > 1 and not self._has_room(dataset, member):
                return None
            dataset.needs = dataset.needs if dataset.files > 1 else member.needs
            chosen.append(dataset)
        return chosen

    def _is_unchanged(self, dataset: Dataset) -> bool:
        witness = dataset.witness
        return witness is not None and self._store.version(witness[0]) == witness[1]

    def _has_room(self, dataset: Dataset, member: _Member) -> bool:
        if not self._is_unchanged(dataset):
            return False
        try:
            needs = self._together([_Member("", "", dataset.needs), member])
        except TypeConflictError:  # Perhaps only with a file that is gone.
            return False
        # What is remembered may be wider than the files now need. In a few, that is soon seen.
        is_worth_a_look = dataset.files <= _FEW_FILES and schema_of(needs) != schema_of(
            member.needs
        )
        if is_worth_a_look or schema_of(needs) != schema_of(dataset.needs):
            return False
        dataset.needs = needs
        return True

    def _from_footers(self, new: list[_Member]) -> list[Dataset]:
        self._known = None
        datasets: list[Dataset] = []
        members: dict[int, list[_Member]] = {}
        # A file with no columns goes last, as it fits anywhere.
        everyone = [*self._earlier({member.path for member in new}), *new]
        for member in sorted(everyone, key=lambda member: not member.needs):
            dataset = _join(datasets, member, self._is_one)
            dataset.needs = dict.fromkeys([*dataset.needs, *member.needs], NULL)
            members.setdefault(id(dataset), []).append(member)
        chosen = {m.path: d for d in datasets for m in members[id(d)] if m.footer is None}
        for dataset in chosen.values():
            dataset.needs = self._together(list(map(self._measured, members[id(dataset)])))
        for dataset in chosen.values():
            for member in members.pop(id(dataset)):
                if member.footer and not _is_stored_as(member, dataset.needs):
                    self._widen(member, dataset.needs)
        for dataset in datasets:
            self._look_over(dataset, members.get(id(dataset), []))
        self._known = datasets
        return [chosen[member.path] for member in new]

    def _earlier(self, replaced: set[str]) -> Iterable[_Member]:
        paths = dict.fromkeys(sorted(self._store.paths()))
        for path in (path for path in paths if path not in replaced):
            footer = None
            with suppress(NotFoundError), self._store.open(path) as file:
                footer = footers.read(file, path)
            if footer and footer.needs is not None:
                yield _Member(path, footer.table or "", footer.needs, footer)
            elif footer:
                folder, _, name = path.removesuffix(".parquet").rpartition("/")
                columns = dict.fromkeys(footer.stored.names, NULL)
                yield _Member(path, name if f"{folder}.parquet" in paths else "", columns, footer)

    def _measured(self, member: _Member) -> _Member:
        if member.footer and member.footer.needs is None:
            with self._store.open(member.path) as file:
                needs = footers.measure(file, member.path, member.footer.stored)
            member.needs = {} if needs == {VALUE_COLUMN: NULL} else needs
        return member

    def _together(self, members: list[_Member]) -> Needs:
        """What all of them need, in the order that the stored files have."""
        needs: Needs = {}
        first_in: dict[str, str] = {}
        for member in members:
            for column, need in member.needs.items():
                before = needs.get(column, NULL)
                needs[column] = both = self._given.get(column) or before | need
                became_text = both.type == "text" and {before.type, need.type} - {"text", "null"}
                if became_text and not (self._is_one or column in self._given):
                    raise _conflict(f"{first_in[column]} and {member.path}", column, before, need)
                if need != NULL:
                    first_in.setdefault(column, member.path)
        order = members[0].footer.stored.names if members[0].footer else []
        return {column: needs[column] for column in order if column in needs} | needs

    def _widen(self, member: _Member, shared: Needs) -> None:
        own = {column: self._given.get(column, need) for column, need in member.needs.items()}
        before = member.footer.stored if member.footer else []
        schema = footers.labelled(shared, member.table, own, before)
        try:
            # The old file is closed first, or Windows could not replace it.
            with self._store.replace(member.path) as out, self._store.open(member.path) as file:
                parquet.widen(file, member.path, out, schema)
        except PermanentError as error:
            raise PermanentError(
                f"The earlier file {member.path} can't be given this file's types. {error}"
            ) from None

    def _look_over(self, dataset: Dataset, members: list[_Member]) -> None:
        """Remember a dataset that gets no new file, if its files agree."""
        with suppress(TypeConflictError):
            needs = self._together(members) if members else {}
            if members and all(_is_stored_as(member, needs) for member in members):
                dataset.needs = needs
                dataset.witness = members[0].path, self._store.version(members[0].path)


def _conflict(files: str, column: str, *needs: Need) -> TypeConflictError:
    one, other = ("integer" if need.column.kind == "integer" else need.type for need in needs)
    return TypeConflictError(
        f"{files} disagree. The column {column!r} is {one} in one place and {other} in another, "
        f"and no type holds both exactly. Choose one with `types`, such as {column}=text. If they "
        "are unrelated, give them separate targets; if one is out of date, delete it."
    )


def _is_stored_as(member: _Member, needs: Needs) -> bool:
    footer = member.footer
    return bool(footer and footer.needs is not None and footer.stored == schema_of(needs))


def _join(datasets: list[Dataset], member: _Member, is_one: bool) -> Dataset:
    """Count a file into the dataset that it is most like, or into a new one."""
    name, columns = member.name, member.needs.keys() - _ADDED_COLUMNS

    def likeness(dataset: Dataset) -> tuple[bool, float]:
        theirs = dataset.needs.keys() - _ADDED_COLUMNS
        fewer = min(len(columns), len(theirs))
        return name in dataset.names, len(columns & theirs) / fewer if fewer else 1

    best = max((d for d in datasets if d.table == member.table), key=likeness, default=None)
    if best is None or (likeness(best) <= (False, 0.5) and not is_one):
        datasets.append(best := Dataset(table=member.table))
    if name not in best.names and len(best.names) < _NAMES_KEPT:
        best.names.append(name)
    best.files += 1
    return best
