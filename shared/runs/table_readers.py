"""Whether a step has read a table, going by its input in the ledger."""

import json
import re
from typing import Any

from shared.runs.ledger import Item
from shared.sql.emptying import may_read, table_keys, takes_no_rows, with_procedures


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


def reads(step: Item, table: str) -> bool:
    code = re.sub(r"(?i)\b(EXEC|EXECUTE|CALL)\b", "", code_of(step.input))
    names = [name for *_, name in table_keys([table])]
    return may_read(code, table) and not any(takes_no_rows(code, name) for name in names)


def may_have_read(step: Item, table: str) -> bool:
    if (
        "rows_affected" in step.output_fields
        and (code := code_of(step.input))
        and takes_no_rows(code, table)
    ):
        return False
    if step.kind != "step" or not step.input or "procedure" in step.input:
        return True
    shown = {name: value for name, value in step.input.items() if name != "target"}
    text = json.dumps(shown, ensure_ascii=False).replace("\\n", " ").replace("\\t", " ")
    return bool(re.search(rf"(?i)\b{re.escape(table)}\b|…", text))  # A long input is cut short.
