"""Whether a step has read a table, going by its input in the ledger."""

import json
import re
from typing import Any

from shared.runs.ledger import Item, Status
from shared.sql.called_code import has_call, with_procedures
from shared.sql.names import split_table_address, table_keys
from shared.tsql.database_facts import add_facts
from shared.tsql.row_flow import FETCHED, RowFlow, statements_in, table_at
from shared.tsql.table_use import takes_no_rows


def code_of(given: dict[str, Any]) -> str:
    """Of an `sql` step, with its procedures' code. Empty if its input doesn't show it all."""
    procedure = given.get("procedure")
    database, script = given.get("database"), given.get("query") or given.get("script")
    text = f"EXEC {procedure}" if procedure else script
    if not (isinstance(database, str) and isinstance(text, str)) or "{" in database:
        return ""
    is_hidden = (
        "…" in text or text.startswith("{") or text.endswith(".sql") or "{" in str(procedure)
    )
    return "" if is_hidden else with_procedures(database, text)


def selects_of(given: dict[str, Any]) -> list[RowFlow]:
    """What a copy, a lookup or a loop with these parameters reads of a database."""
    source, query = str(given.get("source", "")), given.get("query")
    database = split_table_address(source)[0] if source[:4] == "sql:" else given.get("database")
    if not isinstance(database, str):
        return []
    if isinstance(query, str):
        return statements_in(database, query)
    return [RowFlow("select", FETCHED, {table_at(source)})] if source else []


def reads(step: Item, address: str) -> bool:
    """Whether its SQL is seen to take that table's rows."""
    table, found = table_at(address), statements_in(_database(step), code_of(step.input))
    return any(table in each.reads and each.may_need(table) for each in found)


def may_have_read(step: Item, address: str) -> bool:
    table = table_at(address)
    code = code_of(step.input) if "rows_affected" in step.output_fields else ""
    if code and takes_no_rows(_database(step), code, table):
        return False
    if step.kind != "step" or not step.input or "procedure" in step.input:
        return True
    shown = {name: value for name, value in step.input.items() if name != "target"}
    text = json.dumps(shown, ensure_ascii=False).replace("\\n", " ").replace("\\t", " ")
    name = re.escape(table.key[2])
    return bool(re.search(rf"(?i)\b{name}\b|…", text))  # A long input is cut short.


def passes_by(step: Item, address: str) -> bool:
    """Whether all its SQL can be read, and none of it takes that table's rows."""
    code = code_of(step.input)
    return bool(code) and not has_call(code) and not may_need(step, address)


def is_seen_to_read(step: Item, address: str) -> bool:
    """A table or a file, by its input or by what it did."""
    if address.startswith("sql:"):
        is_source = table_keys([str(step.input.get("source"))]) & table_keys([address])
        table = table_at(address)
        return bool(is_source) or any(table in s.reads and s.may_need(table) for s in _flows(step))
    path = address.removeprefix("lake:")
    source = str(step.input.get("source")).removeprefix("lake:")
    return path in (step.read or {}) or path == source


def may_need(step: Item, address: str) -> bool:
    """As `is_seen_to_read`, or by a query, through a view, or in code that can't be read."""
    flows = [*_flows(step), *selects_of(step.input)] if address.startswith("sql:") else []
    is_hidden = any(add_facts(each).may_need(table_at(address)) for each in flows)
    return is_hidden or is_seen_to_read(step, address)


def may_change_unseen(step: Item, address: str) -> bool:
    flows = _flows(step) if address.startswith("sql:") else []
    return any(each.is_unreadable_beside(table_at(address)) for each in flows)


def may_take_rows(step: Item, address: str) -> bool:
    """Of a table or a file. A view, a driver of its own or another program may hide that."""
    if step.status == Status.SKIPPED:
        return False
    if is_seen_to_read(step, address):
        return True
    is_copy = "mode" in step.output_fields
    if not address.startswith("sql:"):
        given = {name: value for name, value in step.input.items() if name != "target"}
        is_named = address.rpartition("/")[2] in str(given)
        return is_named or not (is_copy or step.sql) or "procedure" in given
    if is_copy:
        return str(step.input.get("source")).startswith("sql:")
    table, scripts = table_at(address), scripts_of(step).items()
    return not (scripts and all(takes_no_rows(name, code, table) for name, code in scripts))


def changes(step: Item, address: str) -> bool:
    """Whether it is seen to write to that table or file."""
    if not address.startswith("sql:"):
        return address in (*step.files, *step.made)
    is_loaded = table_keys([address]) & table_keys([*step.files, *step.tables])
    return bool(is_loaded) or any(each.target == table_at(address) for each in _flows(step))


def may_add_rows(step: Item, address: str) -> bool:
    """Whether to repeat it could double something outside that table."""
    if step.files:
        return table_keys(step.files) != (table_keys([address]) or None)
    table, flows = table_at(address), _flows(step)
    return not flows or any(s.verb not in ("select", "delete") and s.target != table for s in flows)


def scripts_of(step: Item) -> dict[str, str]:
    """By database: what its input shows, or else what it was seen to run."""
    given = step.input
    if isinstance(service := given.get("service"), dict):  # A factory's activity.
        blocks = given["blocks"] if isinstance(given.get("blocks"), list) else []
        script = ";\n".join(block["text"] for block in blocks)
        used = (name[4:] for name in step.stores if name.startswith("sql:"))
        given = given | {"database": next(used, service.get("name")), "script": script}
    if code := code_of(given):
        return {given["database"]: code}
    return {database: with_procedures(database, code) for database, code in step.sql.items()}


def _flows(step: Item) -> list[RowFlow]:
    return [each for name, code in scripts_of(step).items() for each in statements_in(name, code)]


def _database(step: Item) -> str:
    return str(step.input.get("database"))
