"""Where each statement of a script takes rows from, and what it does with them."""

import re
from dataclasses import dataclass, field
from typing import Literal

from shared.sql.names import split_name, split_table_address, table_keys

Verb = Literal["select", "insert", "merge", "replace", "update", "delete", "call"]
"""`merge` is any insert that allows for the rows that are there. A `call` runs unreadable code."""

_LOOP = re.compile(r"(?i)\b(?:CURSOR|LOOP)\b")
_CONDITION = re.compile(r"(?i)\bIF\b(?![\s(]*OBJECT_ID|\s+EXISTS\s+[\w\[\"])")


@dataclass(frozen=True)
class Table:
    """Two are equal however they were spelt."""

    key: tuple[str, str, str]
    address: str = field(default="", compare=False)

    @property
    def is_sql(self) -> bool:
        return self.address.startswith("sql:")

    @property
    def name(self) -> str:
        if not self.is_sql:
            return self.address
        return ".".join(filter(None, split_name(split_table_address(self.address)[1], "")))

    @property
    def is_temporary(self) -> bool:
        return self.key[2].startswith(("#", "@"))


FETCHED = Table(("", "", ""))
"""Stands for the rows that a program or a loop holds."""


def table_at(address: str) -> Table:
    database, name = split_table_address(address.lower())
    return Table(next(iter(table_keys([address])), (f"sql:{database}", "", name)), address)


@dataclass(eq=False)
class RowFlow:
    """What one statement does with rows. Two that read alike are still two."""

    verb: Verb
    target: Table
    """Of a `call`, it may tell only the database."""
    sources: set[Table] = field(default_factory=set)
    """Those that it takes rows of. A count or a total takes none."""
    joined: set[Table] = field(default_factory=set)
    consulted: set[Table] = field(default_factory=set)
    """Those in the subqueries of its conditions."""
    counted: set[Table] = field(default_factory=set)
    """Those of which it only gives COUNT(*)."""
    keeps_only: set[Table] = field(default_factory=set)
    """It deletes or marks each of its target's rows that these lack, as with NOT IN."""
    empties: bool = False
    """Whether it deletes every row."""
    has_stamp: bool = False
    """Whether a column has the time, a variable or a placeholder."""
    may_filter: bool = False
    """Whether it may take other rows of the same sources from one run to the next."""
    has_constant: bool = False
    """Whether a column gets a literal value, or is compared with one."""
    overwrites: bool = False
    """Whether it deletes rows that its target has, or gives them values that forget the old."""
    adds_up: bool = False
    """Whether it adds to its target's values, as with `total = total + s.amount`."""
    computed: set[str] = field(default_factory=set)
    """In lower case, the columns that it updates, other than from a column of the same name."""
    values: set[str] = field(default_factory=set)
    """In lower case, the columns and variables that go into what it writes, or `*`."""
    conditions: set[str] = field(default_factory=set)
    """The text of each by which it picks rows. To pair them, as with `t.id = s.id`, is none."""
    goes_by_age: bool = False
    """Whether it compares something with the clock, as with `day < GETDATE() - 90`."""
    matched: set[str] = field(default_factory=set)
    """In lower case, the target's columns by whose values it finds those rows."""
    matched_with: dict[str, set[str]] = field(default_factory=dict)
    """For those in a condition: the other columns in it."""
    is_narrowed: bool = False
    """Whether it has a WHERE or a join."""
    compares_rows: bool = False
    """Whether it asks which is the newer, as with `s.day >= t.day`."""
    is_retention: bool = False
    """Whether it deletes only below a bound, as with `day < …`."""
    has_one_condition: bool = False
    """Whether its WHERE is just one `=`."""
    deletes_onward: bool = False
    """Whether it deletes all above a bound, as with `day >= …`."""
    supplied: set[str] | None = None
    """Of an insert that allows for conflicts: the columns that it names, if it does."""

    @property
    def reads(self) -> set[Table]:
        return self.sources | self.joined | self.consulted

    def may_need(self, table: Table) -> bool:
        """Whether it does more with that table's rows than count or change them."""
        is_taken = table in self.reads - self.counted and table != self.target
        return is_taken or self.is_unreadable_beside(table)

    def is_unreadable_beside(self, table: Table) -> bool:
        """Whether it runs code that can't be read, in the database of that table."""
        return self.verb == "call" and self.target.key[0] == table.key[0]


def statements_in(
    database: str, code: str, *, by_row: bool = False, having: str = ""
) -> list[RowFlow]:
    """Of what `with_procedures` gives. With `by_row`, its VALUES may be rows that were fetched.

    Only the statements that match the pattern `having` are parsed, since that takes time.
    """
    if not re.search(having, code):
        return []
    from shared.tsql.row_flow_parsing import parsed_statements  # sqlglot is slow to import.

    found = list(parsed_statements(database, code, having))
    selected = {table for each in found if each.verb == "select" for table in each.reads}
    is_conditional, has_loop = has_condition(code), bool(_LOOP.search(code))
    for each in found:
        each.may_filter |= is_conditional
        is_insert = each.verb == "insert" or each.supplied is not None
        if (by_row or has_loop) and is_insert and not (each.sources or each.joined):
            each.sources, each.may_filter = {FETCHED}, True
            each.consulted |= selected
    return found


def has_condition(code: str) -> bool:
    """Whether an IF may keep some of its statements from running."""
    return bool(_CONDITION.search(code))
