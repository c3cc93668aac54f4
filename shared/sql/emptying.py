"""The tables that a script empties or fills, by which a run's other steps know what is in them."""

import re
from contextlib import suppress

from shared import sql
from shared.errors import LakefeedError
from shared.sql.names import split_name

_PART = r'(?:\[[^\]]+\]|"[^"]+"|\w+)'
_TABLE = rf"((?>{_PART}(?:\.{_PART})?))"
_NEXT_STATEMENT = (
    r"\s*(?:;|\Z|(?:GO|END|CREATE|DROP|DELETE|TRUNCATE|EXEC|EXECUTE|RESTART|CASCADE)\b)"
)
_HINT = r"(?:\s+WITH\s*\(\w+\))?"
_VERBS = r"TRUNCATE(?:\s+TABLE)?|DELETE(?:\s+FROM)?|DROP\s+TABLE(?:\s+IF\s+EXISTS)?"
_EMPTYING = re.compile(rf"(?i)\b(?:{_VERBS})\s+{_TABLE}{_HINT}(?={_NEXT_STATEMENT})")
_FILLING = re.compile(rf"(?i)\bINSERT\s+INTO\s+{_TABLE}")
_READING = re.compile(rf"(?i)\bDELETE\s+FROM\b|\b(?:FROM|JOIN|USING)\s+{_TABLE}")
_CONDITION = re.compile(r"(?i)\bIF\b(?![\s(]*OBJECT_ID|\s+EXISTS\s+[\w\[\"])")
_DEFINITION = re.compile(r"(?i)\b(?:CREATE|ALTER|REPLACE)\s+(?:PROC|FUNCTION|TRIGGER)")
NO_CODE = re.compile(r"'[^']*'|--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def emptied_tables(database: str, script: str) -> list[str]:
    """Of a script that has run. The database is asked, as the statement may be under an IF."""
    found = []
    for table in dict.fromkeys(_EMPTYING.findall(NO_CODE.sub(" ", script))):
        with suppress(LakefeedError), sql.connect(database) as connection:
            if not (connection.bulk.exists(table) and connection.bulk.has_rows(table)):
                found.append(f"sql:{database}/{table}")
    return found


def always_empties(script: str, address: str) -> bool:
    """Of a script that has yet to run, and the table at a `sql:` address."""
    code, database = NO_CODE.sub(" ", script), address.partition("/")[0]
    named = table_keys([f"{database}/{table}" for table in _EMPTYING.findall(code)])
    return bool(named & table_keys([address])) and not _CONDITION.search(code)


def cleared_tables(database: str, script: str) -> list[str]:
    """Those whose every row a script deletes, whatever it then puts in them."""
    code = NO_CODE.sub(" ", script).replace("`", '"')
    is_sure = not (_CONDITION.search(code) or _DEFINITION.search(code))
    return [f"sql:{database}/{table}" for table in _EMPTYING.findall(code) if is_sure]


def may_read(script: str, address: str) -> bool:
    """Whether a script selects from the table at a `sql:` address, or calls a procedure."""
    code, database = NO_CODE.sub(" ", script).replace("`", '"'), address.partition("/")[0]
    named = table_keys([f"{database}/{table}" for table in _READING.findall(code)])
    return bool(named & table_keys([address]) or re.search(r"(?i)\b(?:EXEC|EXECUTE|CALL)\b", code))


def filled_tables(database: str, script: str) -> list[str]:
    tables = dict.fromkeys(_FILLING.findall(NO_CODE.sub(" ", script)))
    return [f"sql:{database}/{table}" for table in tables]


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
