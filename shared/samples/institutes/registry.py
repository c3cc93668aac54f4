"""The shipped table that gives each institute's database."""

from collections.abc import Iterable

from shared.errors import PermanentError, UsageError
from shared.sql.base import Database
from shared.sql.names import fold, plain_name

TABLE = "dbo.InstituteDatabase"
_LOOKUP = "dbo.GetDatabaseName"


def uses_registry(names: Iterable[str]) -> bool:
    return plain_name(_LOOKUP) in map(plain_name, names)


def check_institute(staging: Database, institute_id: int, database: str) -> None:
    """Two institutes in one database would overwrite each other's students."""
    if fold(database) == fold(staging.name):
        raise UsageError(f"{database} is the staging database. Give each institute its own.")
    others = f"SELECT InstituteId AS id FROM {TABLE} WHERE InstituteName = ? AND InstituteId <> ?"
    for other in list(staging.select(others, [database, institute_id])):
        raise UsageError(f"{database} is institute {other['id']}'s. Give each institute its own.")


def register_institute(staging: Database, institute_id: int, database: str) -> None:
    with staging.transaction():
        staging.execute(f"DELETE FROM {TABLE} WHERE InstituteId = ?", [institute_id])
        staging.execute(f"INSERT INTO {TABLE} VALUES (?, ?)", [institute_id, database])
        if database not in staging.call(_LOOKUP, {"InstituteId": institute_id}, ["any"]).values():
            raise PermanentError(
                f"{database} is set up, but {_LOOKUP} in {staging.name} is your own and does not "
                f"read {TABLE}. Add institute {institute_id} wherever it looks."
            )
