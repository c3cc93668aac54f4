"""What a table's triggers do, with the procedures that they call. A PostgreSQL rule is one too."""

import re
from dataclasses import dataclass

from shared.sql.base import Database, Dialect
from shared.sql.called_code import OBJECT_NAME, with_definitions
from shared.sql.names import split_table_address, table_address
from shared.sql.statements import without_text
from shared.tsql.row_flow import FETCHED, RowFlow, Table, has_condition, statements_in, table_at

_HEADING_ENDS = {
    "sqlite": r"\bBEGIN\b",
    "postgres": r"\bEXECUTE FUNCTION [^)]*\)|\bDO\b(?:\s+INSTEAD)?\s*\(?",
    "tsql": r"(?<!EXECUTE\s)(?<!EXEC\s)\bAS\b",
}
_SETS_ANY_COLUMN = re.compile(r"(?i)\b(?:moddatetime|\w*populate_record|TD)\b|#=")
"""PostgreSQL's ways to set a column whose name is given as text. TD is PL/Python's row."""
_ONLY_FOR_SOME = re.compile(r"(?i)\bIF\b[^;]*\bNEW\.[^;]*\bTHEN\b")
_OUTPUT = re.compile(
    rf"(?i)(\bDELETE\b(?:(?!DELETE\b)[^;])*?)\bOUTPUT\b([^;]*?)\bINTO\s+([@#]?{OBJECT_NAME})"
    r"(?:\s*\([^()]*\))?"
)
_REPEATED_STRING = re.compile(r"(?s)('\w[^']*').*\1")


@dataclass
class Trigger:
    table: Table
    dialect: Dialect
    code: str
    heading: str
    statements: list[RowFlow]
    """As if they took the new rows from the table."""

    @property
    def runs_on_insert(self) -> bool:
        return bool(re.search(r"(?i)\bINSERT\b", self.heading))

    @property
    def passes_on(self) -> bool:
        """It is seen to write values of its rows to another table."""
        return any(each.values for each in self._onward)

    def may_lose_rows(self, columns: set[str], *, are_passed_on: bool) -> bool:
        """Whether it may delete a new row that it has not moved, or never insert it.

        A trigger that clears out every row has moved them if any of their values are passed on.
        One that picks rows must copy those whole, since a log has some of their values too.
        """
        if self._replaces("INSERT") and (self._writes_own or not self.passes_on):
            return True
        is_for_some = re.search(r"(?i)\bWHE(?:N|RE)\b", self.heading)
        is_for_some = is_for_some or _ONLY_FOR_SOME.search(self.code)
        known = {self.table, *(each.target for each in self._onward)}
        for each in self._changes:
            if each.verb in ("delete", "merge") and each.overwrites and not each.goes_by_age:
                others = [t for t in each.reads - known - {each.target} if not t.is_temporary]
                picks = is_for_some or each.conditions or others or each.verb == "merge"
                if not (self._copies(each, columns) if picks else are_passed_on):
                    return True
        return False

    @property
    def replaces_updates(self) -> bool:
        """It runs instead of an UPDATE, and keeps the rows in its own table if anywhere."""
        return self._replaces("UPDATE") and (self._writes_own or not self.passes_on)

    def sets(self, column: str) -> bool:
        if self.dialect == "postgres" and _assigns_to_new_row(self.code, re.escape(column)):
            return True
        return any(column.lower() in each.computed for each in self._changes)

    def _copies(self, delete: RowFlow, columns: set[str]) -> bool:
        """Conditions are read without their strings, so the code must have one twice."""
        may_be_same = _REPEATED_STRING.search(self.code)
        alike = {each for each in delete.conditions if may_be_same or "''" not in each}
        return any(
            each.conditions <= alike and ("*" in each.values or columns <= each.values)
            for each in self._onward
            if any(table == self.table or table.is_temporary for table in each.sources)
        )

    @property
    def _onward(self) -> list[RowFlow]:
        writes = (s for s in self.statements if s.verb in ("insert", "merge", "update"))
        return [each for each in writes if not (self._is_own(each) or each.target.is_temporary)]

    @property
    def _writes_own(self) -> bool:
        return any(each.verb != "delete" and self._is_own(each) for each in self.statements)

    @property
    def _changes(self) -> list[RowFlow]:
        """Those that may be of its own table, as a name with no schema may be found in any."""
        bare = ("dbo", self.table.key[2])
        return [s for s in self.statements if self._is_own(s) or s.target.key[1:] == bare]

    def _replaces(self, verb: str) -> bool:
        return bool(re.search(rf"(?i)\bINSTEAD\s+OF\s+(?:\w+\s*,\s*)*{verb}\b", self.heading))

    def _is_own(self, statement: RowFlow) -> bool:
        """In SQLite, the schema is a part of the name."""
        target = statement.target
        return target == self.table or target.key[2] == ".".join(self.table.key[1:])


def triggers_of(database: Database, table: str, known_as: str = "") -> list[Trigger]:
    """`known_as` is the database's name in addresses, if that is not its own."""
    own = table_at(table_address(known_as or database.name, table))
    codes = (*database.bulk.triggers(table), *database.bulk.rules(table))
    return [read_trigger(code, own, database) for code in codes]


def read_trigger(code: str, table: Table, database: Database) -> Trigger:
    bare, (known_as, name) = without_text(code, "''"), split_table_address(table.address)
    end = re.search(_HEADING_ENDS[database.dialect], bare, re.IGNORECASE)
    heading, body = (bare[: end.end()], bare[end.end() :]) if end else ("", bare)
    new = next(iter(re.findall(r"NEW TABLE AS (\w+)", heading)), "inserted")
    body = with_definitions(body, database.definition)
    body = _OUTPUT.sub(r";INSERT INTO \3 SELECT \2 FROM inserted; \1", body)
    body = re.sub(rf"(?i)\b(FROM|JOIN|USING)\s+{new}\b", lambda m: f"{m[1]} {name}", body)
    statements = statements_in(known_as, body, by_row=True)
    for each in statements:
        if each.sources == {FETCHED}:  # The row NEW.
            each.sources, each.may_filter = {table}, has_condition(body)
        each.consulted.add(table)
        each.may_filter |= each.has_stamp  # It may be meant to log each load.
    return Trigger(table, database.dialect, code, heading, statements)


def _assigns_to_new_row(code: str, name: str) -> bool:
    """This is PL/pgSQL, which no parser here reads. `=` assigns only at a statement's start."""
    field = rf'NEW\s*\.\s*"?{name}(?!\w)"?\s*'
    ways = (
        rf"\b{field}:=",
        rf"(?:;|\b(?:BEGIN|THEN|ELSE|LOOP))\s*{field}=",
        rf'\bINTO\s+(?:STRICT\s+)?(?:[\w."]+\s*,\s*)*{field}',
    )
    is_named = re.search(rf"(?i)['\"]{name}['\"]", code) and _SETS_ANY_COLUMN.search(code)
    return bool(is_named or re.search("|".join(ways), without_text(code), re.IGNORECASE))
