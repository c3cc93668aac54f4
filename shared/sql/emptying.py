"""Whether a script may empty, fill or read a table, by a quick search that errs towards yes.

This follows every SQL step, so it loads no parser. `tsql.row_flow` tells where rows really go.
"""

import re
from contextlib import suppress
from functools import cache

from shared import sql, usage
from shared.errors import LakefeedError, PermanentError
from shared.sql.names import split_name, split_table_address, table_address
from shared.sql.statements import without_text

_PART = r'(?:\[[^\]]+\]|"[^"]+"|\w+)'
_TABLE = rf"((?>{_PART}(?:\.{_PART})?))"
_NEXT_STATEMENT = (
    r"\s*(?:;|\Z|(?:GO|END|CREATE|DROP|INSERT|DELETE|TRUNCATE|EXEC|EXECUTE|RESTART|CASCADE)\b)"
)
_HINT = r"(?:\s+WITH\s*\(\w+\))?"
_VERBS = r"TRUNCATE(?:\s+TABLE)?|DELETE(?:\s+FROM)?|DROP\s+TABLE(?:\s+IF\s+EXISTS)?"
_EMPTYING = re.compile(rf"(?i)\b(?:{_VERBS})\s+{_TABLE}{_HINT}(?={_NEXT_STATEMENT})")
_FILLING = re.compile(rf"(?i)\bINSERT\s+INTO\s+{_TABLE}")
_READING = re.compile(rf"(?i)\bDELETE\s+FROM\b|\b(?:FROM|JOIN|USING)\s+{_TABLE}")
_CHANGING = re.compile(
    rf"(?i)\b(?:INTO|UPDATE|(?:INSERT|MERGE|DELETE)(?:\s+(?:INTO|FROM))?)\s+{_TABLE}"
)
_COUNTING = re.compile(rf"(?i)\bSELECT\s+COUNT\(\*\)(?:\s+AS\s+\w+)?\s+FROM\s+{_TABLE}")
_MAY_PASS_ON = re.compile(
    r"(?i)\b(?:EXEC|EXECUTE|CALL|PERFORM|RETURNING|OUTPUT(?=\s+\w+\.))\b|\bSELECT\s+[\w.]+\(\)"
)
_CONDITION = re.compile(r"(?i)\bIF\b(?![\s(]*OBJECT_ID|\s+EXISTS\s+[\w\[\"])")
_DEFINITION = re.compile(r"(?i)\b(?:CREATE|ALTER|REPLACE)\s+(?:PROC|FUNCTION|TRIGGER)")
_CALL = r"\b(?i:EXEC|EXECUTE|CALL)\b"
_FUNCTION_ALONE = rf"\s+{_PART}(?:\.{_PART})?\([^()]*\)\s*(?:;|\Z)"
_FUNCTION_CALL = rf"\b(?:PERFORM|SELECT(?:\s+\*\s+FROM)?)(?={_FUNCTION_ALONE})"
_CALLING = re.compile(rf"(?i)(?:{_CALL}|{_FUNCTION_CALL})\s+(?:@\w+\s*=\s*)?{_TABLE}")
_DEEPEST_CALL = 4


def have_rows(database: str, addresses: list[str]) -> dict[str, bool]:
    """Whether each table exists and has rows. One that can't be asked about is left out."""
    found: dict[str, bool] = {}
    if addresses:
        with usage.tracked(None), suppress(PermanentError), sql.connect(database) as connection:
            for address in addresses:
                name, bulk = split_table_address(address)[1], connection.bulk
                with suppress(PermanentError):
                    found[address] = bulk.exists(name) and bulk.has_rows(name)
    return found


def has_rows(address: str) -> bool:
    """True if its database can't be asked: a step will say why."""
    with suppress(LakefeedError):
        return have_rows(split_table_address(address)[0], [address]).get(address, True)
    return True


def emptied_tables(database: str, script: str) -> list[str]:
    """Of a script that has run. The database is asked, as the statement may be under an IF."""
    tables = dict.fromkeys(_EMPTYING.findall(without_text(script)))
    return [each for table in tables if not has_rows(each := table_address(database, table))]


def may_empty(script: str, address: str) -> bool:
    """Of a script that has yet to run, and the table at a `sql:` address."""
    database, tables = address.partition("/")[0], _EMPTYING.findall(without_text(script))
    return bool(table_keys([f"{database}/{table}" for table in tables]) & table_keys([address]))


def always_empties(script: str, address: str) -> bool:
    return may_empty(script, address) and not has_condition(without_text(script))


def has_condition(code: str) -> bool:
    """Whether an IF may keep some of its statements from running."""
    return bool(_CONDITION.search(code))


def cleared_tables(database: str, script: str) -> list[str]:
    """Those whose every row a script deletes, whatever it then puts in them."""
    code = without_text(script).replace("`", '"')
    is_sure = not (has_condition(code) or _DEFINITION.search(code))
    return [table_address(database, table) for table in _EMPTYING.findall(code) if is_sure]


def may_read(script: str, address: str) -> bool:
    """Whether a script selects from the table at a `sql:` address, or calls a procedure."""
    code, database = without_text(script).replace("`", '"'), address.partition("/")[0]
    named = table_keys([f"{database}/{table}" for table in _READING.findall(code)])
    return bool(named & table_keys([address]) or re.search(_CALL, code))


def takes_no_rows(code: str, table: str) -> bool:
    """Of what `with_procedures` gives: it only changes that table, or at most counts rows."""
    code = _COUNTING.sub(" ", code.replace("`", '"'))
    changed = {key[-1] for key in table_keys([f"sql:/{name}" for name in _CHANGING.findall(code)])}
    if _MAY_PASS_ON.search(code) or _EMPTYING.search(code):
        return False
    return changed == {table} or not _READING.search(code)


def may_take_rows(code: str, table: str) -> bool:
    """Of what `with_procedures` gives: it names the table for its rows, or runs unseen code."""
    is_named = re.search(rf"(?i)(?<!\w){re.escape(table)}(?!\w)", code)
    return bool(is_named or _MAY_PASS_ON.search(code)) and not takes_no_rows(code, table)


def with_procedures(database: str, script: str) -> str:
    """Its code, with that of each procedure in place of the call, where it can be read."""

    @cache
    def body(procedure: str) -> str:
        with suppress(PermanentError), sql.connect(database) as connection:
            return _DEFINITION.sub(" ", without_text(connection.definition(procedure), "''"))
        return ""

    code = without_text(script, "''")
    for _ in range(_DEEPEST_CALL):
        code = _CALLING.sub(lambda call: f";{body(call[1])};" if body(call[1]) else call[0], code)
    return code


def may_empty_a_table(code: str) -> bool:
    """Of what `with_procedures` gives. A call that is left in it may do anything."""
    return bool(_EMPTYING.search(code) or re.search(_CALL, code))


def deletes_from(database: str, script: str, table: str) -> bool:
    """Whether a script, or a procedure that it calls, deletes rows and names that table."""
    code, words = with_procedures(database, script), ("DELETE|TRUNCATE|DROP", re.escape(table))
    return all(re.search(rf"(?i)(?<!\w)(?:{word})(?!\w)", code) for word in words)


def filled_tables(database: str, script: str) -> list[str]:
    tables = dict.fromkeys(_FILLING.findall(without_text(script)))
    return [table_address(database, table) for table in tables]


def table_keys(addresses: list[str]) -> set[tuple[str, str, str]]:
    """The database, schema and name of each `sql:` address, however it was spelt."""
    keys = set()
    for address in addresses:
        database, _, table = address.lower().partition("/")
        if database.startswith("sql:"):
            with suppress(LakefeedError, ValueError):
                schema, name = split_name(table, "dbo")
                keys.add((database, "dbo" if schema in ("public", "main") else schema, name))
    return keys
