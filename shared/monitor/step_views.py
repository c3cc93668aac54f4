"""What the monitor says of one step: a little for its box or row, and the rest once it is open."""

from contextlib import suppress
from datetime import date
from typing import Any

from shared.errors import NotFoundError
from shared.rest.placeholders import Placeholders
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.wording import shortened_json

_LONGEST_OUTPUT = 4000
_ADDRESSES = ("source", "target", "parent", "archive", "url")
_IN_A_SUMMARY = {"kind", "status", "started", "ended", "attempts", "handled"}


def summary_of(run: RunRecord, step: Item) -> dict[str, Any]:
    note = step.output_fields.get("note")
    return step.model_dump(mode="json", include=_IN_A_SUMMARY) | {
        "id": step.position,
        "name": step.key,
        "error": step.error and step.error.removeprefix(f"{step.path}/" * step.holds_steps),
        "note": note if isinstance(note, str) else None,
        "written": step.rows_written if step.rows_read or step.files else None,
        "reused": bool(step.reused_from),
        "mocked": _is_mocked(run, step),
        "finishing": is_finishing(run, step),
        "holds": step.holds_steps or step.kind == "pipeline",
        "tally": step.tally if step.kind == "loop" else None,
    }


def _is_mocked(run: RunRecord, step: Item) -> bool:
    return not step.is_item and step.key in run.mocked and step.status != Status.SKIPPED


def is_finishing(run: RunRecord, step: Item) -> bool:
    """A cancel has cut it short, and its activity is still at work."""
    if step.status != Status.CANCELLED or step.working_since is None:
        return False
    return ledger.is_at_work(run.id, step.position)


def details_of(run: RunRecord, step: Item, loop: Item | None) -> dict[str, Any]:
    """An item of a Python pipeline is given its `loop`'s arguments as well as its own."""
    input = (loop.input if loop else {}) | step.input
    is_plain_mock = _is_mocked(run, step) and isinstance(input.get("given"), dict)
    input = input["given"] if is_plain_mock else _filled(run, input)
    shown = step.shown() | {"input": input, "has_sample": bool(step.sample)}
    if step.returns == "stored":
        with suppress(NotFoundError):
            shown["output"] = _start_of(ledger.load_value(run.id, step.position))
    return shown


def _filled(run: RunRecord, input: dict[str, Any]) -> dict[str, Any]:
    """A built-in step is given its addresses as templates, and their fields as `row`."""
    fields = input["row"] if isinstance(input.get("row"), dict) else {}
    try:
        day = date.fromisoformat(str(input.get("run_date") or run.day))
        placeholders = Placeholders(ledger.first_run(run).id, day, fields, allow_empty=True)
        return input | {n: placeholders.in_json(input[n]) for n in _ADDRESSES if n in input}
    except ValueError:  # It is masked, or the step has failed over the same mistake.
        return input


def _start_of(output: Any) -> Any:
    if isinstance(output, dict) and len(output) < 100:
        return {name: shortened_json(value, _LONGEST_OUTPUT) for name, value in output.items()}
    return shortened_json(output, _LONGEST_OUTPUT)
