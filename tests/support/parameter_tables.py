"""Compares the manual's tables of parameters with the models that they describe."""

import json
import re

from pydantic_core import to_jsonable_python


def section(page, title):
    """The text under a heading, with its sub-sections."""
    found = re.search(rf"(?ms)^(#+) {re.escape(title)}\n(.*?)(?=^(?!\1#)#+ [^\n]*\n\n|\Z)", page)
    assert found, f"no heading {title}"
    return found[2]


def table_faults(text, model, elsewhere=()):
    """How the tables in `text` whose first column is Parameter or Key differ from `model`.

    A row's first cell names one parameter or several, in backticks. Under Default, a required
    one has `Required`, and a value stands alone in backticks. Words may describe a default only
    if it is null, empty or computed. Fields in `elsewhere` need no row.
    """
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    rows = list(_rows(text))
    known = {name for name, _ in rows} | set(elsewhere)
    faults = [f"{name} has no row" for name in fields if name not in known]
    for name, default in rows:
        if name not in fields:
            faults.append(f"{name} is no parameter")
        elif default is not None and not _is_default(default, fields[name]):
            faults.append(f"{name} has another default than {default}")
    return faults


def _rows(text):
    """Each name, with its cell under Default, or None if its table has no such column."""
    for table in re.findall(r"(?m)^\| (?:Parameter|Key) \|.*\n(?:\|.*\n)+", text):
        header, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        for row in rows:
            cells = {title.strip(): cell.strip() for title, cell in zip(header, row, strict=True)}
            yield from ((name, cells.get("Default")) for name in re.findall(r"`(\w+)`", row[0]))


def _is_default(cell, field):
    if field.is_required() or cell == "Required":
        return field.is_required() and cell == "Required"
    default = None if field.default_factory else to_jsonable_python(field.default)
    if stated := re.fullmatch(r"`([^`]*)`", cell):
        listed = ",".join(map(str, default)) if isinstance(default, list) else default
        return stated[1] in (listed, json.dumps(default, ensure_ascii=False))
    values = default.values() if isinstance(default, dict) else [default]
    return all(value in (None, "", [], {}) for value in values)
