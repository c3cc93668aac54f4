"""Which calls of a procedure are about the same thing, so that their order matters."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from shared.data.columns import Column, Value, find
from shared.samples import sql_objects
from shared.samples.events.history import Bounds, is_within
from shared.samples.events.mapping import RUN_TIME, Argument
from shared.sql.base import Database, Row
from shared.sql.names import argument_name, fold, plain_name
from shared.sql.statements import without_comments

_SHIPPED_KEY = ["process", "start_time"]
# The app's login may only execute dbo.LogEvent, and on databases that release 0.1 set up nothing
# marks it as ours. Its name alone would have a user's own procedure called twice.
_SHIPPED_ARGUMENTS = [*_SHIPPED_KEY, "stop_time", "last_update"]
_DEPENDS_ON_ROWS = re.compile(
    r"\b(select|update|delete|merge|truncate|exec|execute|conflict|ignore|catch)\b|or\s+replace"
    r"|replace\s+into"
)
_PICKS_ROWS = re.compile(r"\bwhere\b[^;]*@|\b(merge|conflict|replace|exec|execute)\b")
_COMPARED = re.compile(r"\b(?:where|and|on) [\w.\[\]]+ ?= ?@(\w+)")


@dataclass(frozen=True)
class CallKey:
    arguments: Sequence[int]
    """Positions in a call's row. If it is not known, those of which any could be the key."""
    is_known: bool
    compared: Sequence[int] = ()
    """If it is not known, the arguments by which the procedure's code picks rows."""

    def guesses(self) -> list["CallKey"]:
        """What it may be. They serve to ask a question, and never to repeat a call."""
        if self.is_known or not self.arguments:
            return [self]
        if self.compared:
            return [CallKey(self.compared, True)]
        return [CallKey([at], False) for at in self.arguments]

    def values(self, row: Row) -> list[Hashable]:
        """Two calls are, or may be, about the same thing if they share one of these."""
        if self.is_known or not self.arguments:
            return [tuple(_folded(row[at]) for at in self.arguments)]
        return [(at, _folded(row[at])) for at in self.arguments if row[at] is not None]

    def may_be_within(self, bounds: Bounds | None, mapped: Sequence[Column], row: Row) -> bool:
        """Whether calls that have these bounds could be about the same thing as this one."""
        if bounds is None or not self.arguments:
            return True
        given = [at for at in self.arguments if row[at] is not None]
        within = (is_within(bounds, mapped[at], row[at]) for at in given)
        return all(within) if self.is_known else any(within)


def given_key(names: Sequence[str], mapped: Sequence[Column]) -> CallKey | None:
    remedy = "Check the parameter key."
    found = [find(mapped, argument_name(name), "The mapping", remedy) for name in names]
    return CallKey([mapped.index(argument) for argument in found], True) if found else None


def default_key(
    database: Database, procedure: str, mapping: Mapping[str, Argument], mapped: Sequence[Column]
) -> CallKey | None:
    """What the procedure shows of its key. None if the order of its calls doesn't matter."""
    code = _code(database.definition(procedure))
    if plain_name(procedure) == plain_name(sql_objects.LOG_EVENT):
        *_, shipped = sql_objects.objects(database.dialect, ["events"])
        has_key = set(_SHIPPED_KEY) <= {argument.name for argument in mapped}
        declared = [argument.name for argument in database.arguments(procedure)]
        if has_key and (code == _code(shipped.batch) if code else declared == _SHIPPED_ARGUMENTS):
            return given_key(_SHIPPED_KEY, mapped)
    if _only_inserts(database, code):
        return None
    if re.search(r"\b(update|delete|truncate)\b", code) and not _PICKS_ROWS.search(code):
        return CallKey([], False)  # Every call changes the same rows.
    given = [at for at, rule in enumerate(mapping.values()) if rule.default != RUN_TIME]
    compared = _COMPARED.findall(code)
    return CallKey(given, False, [at for at in given if mapped[at].name.lower() in compared])


def _only_inserts(database: Database, code: str) -> bool:
    if not re.search(r"\binsert\b", code) or _DEPENDS_ON_ROWS.search(code):
        return False
    query = "SELECT OBJECT_NAME(parent_id) AS name FROM sys.triggers WHERE parent_id <> 0"
    if database.dialect == "sqlite":
        query = "SELECT tbl_name AS name FROM sqlite_master WHERE type = 'trigger'"
    return not [table for table in database.select(query) if table["name"].lower() in code]


def _code(definition: str) -> str:
    """Its body, without comments, layout or case."""
    body = re.split(r"\bas\b", without_comments(definition).lower(), maxsplit=1)[-1]
    return " ".join(body.split()).rstrip(";")


def _folded(value: Value) -> Value:
    return fold(value) if type(value) is str else value
