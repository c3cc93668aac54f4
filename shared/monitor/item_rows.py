"""The first rows that an item wrote or rejected.

A caller picks among the item's own files by number, and so can name no other. Every cell is
text, as a browser would round a long number.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from shared import stores
from shared.copy.files.file_stores import noted_file
from shared.data.json_values import parse, text_of
from shared.data.samples import SAMPLE_ROWS
from shared.errors import NotFoundError
from shared.redaction import MASK
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord
from shared.runs.written import is_as_left, is_in_the_lake
from shared.wording import shortened

REJECTED_ROWS = 100
_LONGEST_CELL = 2000
_TABLES = ("table:", "sql:")


def written_rows(run: RunRecord, item: Item, number: int) -> dict[str, Any]:
    """`shows` is `sample`, `file`, `table` (as it is now), or `nothing` with a `note`."""
    if number >= max(len(item.files), bool(item.sample)):
        raise NotFoundError(f"Item {item.key} wrote {len(item.files)} files; there is no such one.")
    target = item.files[number] if item.files else None
    if item.sample and (target is None or target.startswith(_TABLES)):
        sample = ledger.load_value(item.reused_from or run.id, item.sample)
        return _table("sample", target, sample)
    assert target
    if note := _why_not_shown(run, item, target):
        return _table("nothing", target, []) | {"note": note}
    from shared.copy.preview import preview_rows

    rows = preview_rows(f"lake:{target}" if is_in_the_lake(target) else target, SAMPLE_ROWS)
    return _table("table" if target.startswith(_TABLES) else "file", target, rows)


def _why_not_shown(run: RunRecord, item: Item, target: str) -> str | None:
    if item.returns in ("masked", "sealed") and item.output == MASK:
        return "Its output is secure, so its rows are not shown."
    if target.startswith(_TABLES):
        later = next((each.id for each in ledger.later_runs(run) if each.rows_written), None)
        return later and f"A later run, {later}, may have replaced its rows in {target}."
    if not (is_in_the_lake(target) or target.startswith("files:")):
        return f"{target} is on the disk of the machine that ran it."
    if (file := noted_file(target)) is None:
        return f"{target} has been deleted or moved since."
    return None if is_as_left(item, target, file) else f"{target} has been replaced since."


def _table(shows: str, source: str | None, rows: list[dict[str, Any]]) -> dict[str, Any]:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[_cell(row.get(name)) for name in columns] for row in rows]
    return {"shows": shows, "source": source, "columns": columns, "rows": cells}


def rejected_rows(item: Item) -> dict[str, Any]:
    rows = [
        {
            "position": _place(entry["position"]),
            "reason": entry["reason"],
            "row": _cell(entry["row"]),
        }
        for entry in islice(_rejected(item), REJECTED_ROWS)
    ]
    return {"total": item.rows_rejected, "files": item.rejects, "rows": rows}


def _rejected(item: Item) -> Iterator[Any]:
    for path in item.rejects:
        with stores.lake().open(path) as file:
            yield from map(parse, file)


def _place(position: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in position.items() if value is not None)


def _cell(value: Any) -> str | None:
    text = text_of(value)
    return text and shortened(text, _LONGEST_CELL)
