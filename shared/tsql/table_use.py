"""Which tables a script empties, fills or reads, going by its `row_flow`."""

from shared.sql.called_code import defines_code, has_call, with_procedures
from shared.sql.has_rows import has_rows
from shared.sql.names import split_table_address
from shared.sql.statements import without_text
from shared.tsql.row_flow import RowFlow, Table, has_condition, statements_in, table_at

_DELETING = r"(?i)\b(?:DELETE|TRUNCATE|DROP)\b"


def emptied_tables(database: str, script: str) -> list[str]:
    """Of a script that has run. The database is asked, as the statement may be under an IF."""
    return [table for table in _may_empty(database, script) if not has_rows(table)]


def cleared_tables(database: str, script: str) -> list[str]:
    """Those whose every row a script deletes, whatever it then puts in them."""
    code = without_text(script)
    return [] if has_condition(code) or defines_code(code) else _may_empty(database, script)


def may_empty_a_table(database: str, code: str) -> bool:
    """Of what `with_procedures` gives. Code that can't be read may do anything."""
    found = statements_in(database, code, having=rf"{_DELETING}|\b(?:EXEC|CALL)")
    return any(each.empties or each.verb == "call" for each in found)


def deletes_from(script: str, address: str) -> bool:
    """Whether a script, or a procedure that it calls, may delete rows of that table."""
    found, table = deleting_statements(split_table_address(address)[0], script), table_at(address)
    return any(table in (each.reads if each.verb == "call" else {each.target}) for each in found)


def deleting_statements(database: str, script: str) -> list[RowFlow]:
    """Those that may delete rows, in it or in a procedure that it calls."""
    return statements_in(database, with_procedures(database, script), having=_DELETING)


def filled_tables(database: str, script: str) -> list[str]:
    return _targets(database, statements_in(database, script, having=r"(?i)\bINSERT\s+INTO\b"))


def may_read(script: str, address: str) -> bool:
    """Whether a script may select from the table at a `sql:` address."""
    found, table = statements_in(split_table_address(address)[0], script), table_at(address)
    return any(each.may_need(table) or table in each.counted for each in found)


def takes_no_rows(database: str, code: str, table: Table) -> bool:
    """Of what `with_procedures` gives: it only changes that table, or at most counts rows."""
    return not has_call(code) and not any(
        each.verb == "call" or each.empties or (each.reads - each.counted and each.target != table)
        for each in statements_in(database, code)
    )


def _may_empty(database: str, script: str) -> list[str]:
    found = statements_in(database, script, having=_DELETING)
    return _targets(database, [each for each in found if each.empties])


def _targets(database: str, statements: list[RowFlow]) -> list[str]:
    """But for temporary tables, and those of other databases."""
    own = (each.target for each in statements if each.target.key[0] == f"sql:{database.lower()}")
    return [
        table.address for table in dict.fromkeys(own) if table.key[2] and not table.is_temporary
    ]
