"""A step's row in the ledger: how it starts, and what the step's result makes of it."""

from typing import Any

from pydantic_core import to_jsonable_python

from activities.calls import (
    Call,
    Prepared,
    Reply,
    RunRef,
    StepRef,
    is_stored,
)
from activities.job import Outcome, log
from activities.stored_values import stored_if_large
from shared import settings
from shared.data.counts import Counts
from shared.data.digests import fingerprint
from shared.lake.base import ABSENT
from shared.redaction import MASK, redact, redact_json
from shared.runs import ledger
from shared.runs.ledger import Item, Status
from shared.runs.overwritten import refuse_reading_overwritten
from shared.runs.reuse import EarlierRuns
from shared.runs.shared_tables import first_done_to_tables
from shared.runs.used_listings import is_used_up
from shared.runs.written import versions_of
from shared.usage import MOST_FILES, Usage
from shared.wording import shortened_json

_LONGEST_SHOWN = 2000
_MOST_MADE = 20
_OUTCOME = {*Counts.model_fields, "output", "files", "rejects"}


def row_for(function: str, place: StepRef, given: Prepared, **fields: Any) -> Item:
    identity = given.arguments if given.identity is None else given.identity
    input = shown_input(given.arguments if given.shown is None else given.shown)
    input_hash = fingerprint(function, identity, place.upstream)
    return place.new_row(input=input, input_hash=input_hash, **fields)


def new_step(function: str, call: Call, given: Prepared) -> Item:
    """A named step as it begins: pending or, in a rerun, perhaps as it was done before."""
    assert call.step
    step = row_for(function, call.step, given)
    if not ((call.run.rerun_of or call.run.parent) and step.kind == "step"):
        return step
    earlier = EarlierRuns(call.run.id, call.run.rerun_of)
    found = earlier.latest(step.position)
    may_reuse = given.reuse or (found and is_used_up(found[0].id, found[1]))
    if not (may_reuse and (reused := earlier.reusable(step))):
        refuse_reading_overwritten(call.run.id, step, found and found[1])
        return step.model_copy(update={"kept_result": earlier.kept_result(step)})
    if found and reused.returns in ("stored", "sealed"):
        value = ledger.load_value(found[0].id, step.position)
        ledger.save_value(call.run.id, step.position, value, sealed=reused.returns == "sealed")
    return reused


def shown_input(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: shortened_json(value, _LONGEST_SHOWN)
        for name, value in redact_json(arguments).items()
    }


def shown(value: Any) -> Any:
    return shortened_json(redact_json(value), _LONGEST_SHOWN)


def usage_so_far(item: Item) -> Usage:
    """A long step takes several calls."""
    used = Usage(set(item.stores), dict(item.read or {}), set(item.removed), dict(item.tables))
    used.replaced, used.made, used.sql = set(item.replaced), set(item.made), dict(item.sql)
    return used


def _used_fields(item: Item, used: Usage, given: Prepared) -> dict[str, Any]:
    watched = dict.fromkeys(used.absent, ABSENT) | used.files if given.watches_files else {}
    read = {
        path: version
        for path, version in watched.items()
        if not (path.startswith("lakefeed-") or (version == ABSENT and path in used.made))
    }
    made = sorted(path for path in [*used.made] if not path.startswith("lakefeed-"))
    return {
        "stores": sorted(used.stores),
        "read": read if item.read is not None and len(read) <= MOST_FILES else None,
        "removed": sorted(used.removed),
        "made": made[:_MOST_MADE],
        "replaced": sorted(used.replaced),
        "may_refill": item.may_refill or used.may_refill,
        "tables": used.tables,
        "sql": used.sql,
    }


def read_so_far(item: Item, used: Usage, given: Prepared) -> dict[str, Any]:
    fields = _used_fields(item, used, given)
    return {name: fields[name] for name in ("stores", "read", "tables")}


def fields_of(call: Call, item: Item, value: Any, used: Usage, given: Prepared) -> dict[str, Any]:
    """What a step's return value changes in its row. With no status, it has more to do."""
    fields = {"error": None, "about_to": None} | _used_fields(item, used, given)
    # Whatever it returns, a step that has run again may have changed what later steps read.
    is_work = given.reuse and item.kind == "step"
    result = item.kept_result or fingerprint(call.run.id) if is_work else ""
    if isinstance(value, Outcome):
        given.secure_output |= value.secure
        given.expires |= value.expires
    if result and given.reuse_sealed and given.expires:  # A new token is no reason to redo work.
        result = item.input_hash
    if not isinstance(value, Outcome):
        output = _output_fields(call, item, to_jsonable_python(value), given)
        return fields | output | {"status": Status.SUCCEEDED, "result": result}
    counted = value.model_dump(mode="json", include=_OUTCOME) | {"returns": "outcome"}
    if value.output and call.is_prepared and not value.more:  # Later steps will read it whole.
        counted |= _output_fields(call, item, counted["output"], given)
    elif value.output:
        counted["output"] = redact_json(counted["output"])
    if given.secrets:
        counted["files"] = redact_json(counted["files"])
    if value.more:
        return fields | counted
    ended: dict[str, Any] = {"status": Status.SUCCEEDED, "result": value.digest or result}
    ended |= _for_previews(call.run, item, value, given)
    if value.error:
        ended |= {"status": Status.FAILED, "error": redact(value.error)}
    elif value.rows_rejected and not value.allow_rejects:
        ended |= {"status": Status.FAILED, "error": _rejections(value), "finished": True}
    return fields | counted | ended


def _for_previews(run: RunRef, item: Item, outcome: Outcome, given: Prepared) -> dict[str, Any]:
    """The file versions and sample by which the monitor tells its rows from a later run's."""
    if given.secure_output or given.secrets or MASK in item.input.values():
        return {}
    name = None
    if outcome.sample:
        ledger.save_value(run.id, name := f"sample-{item.position}", outcome.sample)
    return {"wrote": versions_of(outcome.files), "sample": name}


def _output_fields(call: Call, item: Item, value: Any, given: Prepared) -> dict[str, Any]:
    if call.item:
        value = value if isinstance(value, dict) else {} if value is None else {"value": value}
    masked = MASK if given.secure_output else redact_json(value)
    if masked != value or given.expires:
        lasts = given.reuse_sealed and not given.expires
        if call.is_prepared or lasts:
            ledger.save_value(call.run.id, item.position, value, sealed=True)
        return {
            "output": shortened_json(masked, _LONGEST_SHOWN),
            "returns": "sealed" if lasts else "masked",
        }
    output = stored_if_large(call.run, item.position, value)
    return {"output": output, "returns": "stored" if is_stored(output) else "output"}


def _rejections(outcome: Outcome) -> str:
    advice = "Correct them at the source, and run again."
    if outcome.first_reason:
        advice = f"The first: {outcome.first_reason}"
    return (
        f"{outcome.rows_rejected:,} of {outcome.rows_read:,} rows were rejected; the reasons are "
        f"in {', '.join(outcome.rejects[:3])}. {advice}"
    )


def reply_of(call: Call, item: Item) -> Reply:
    """For a step that has ended. An item's output goes no further than the ledger."""
    if item.status != Status.SUCCEEDED and not item.finished:
        return Reply(state="failed", error=item.error or f"It ended as {item.status}.")
    if call.item or call.is_prepared:
        return Reply(state="done", result="" if call.item else item.result)
    if item.returns == "sealed":
        whole = ledger.load_value(call.run.id, item.position)
        return Reply(state="done", value=whole, result=item.result)
    is_counted = item.returns == "outcome"
    value = item.model_dump(mode="json", include=_OUTCOME) if is_counted else item.output
    return Reply(state="done", value=value, result=item.result)


def record(run: RunRef, position: str, fields: dict[str, Any]) -> Item:
    """Change a step after an activity's work, unless a duplicate of it has already ended it."""

    def change(item: Item) -> Item | None:
        # A step cut short by a cancel may still finish, and the ledger should say what it did.
        is_final = item.status == Status.SUCCEEDED or (item.status.ended and "output" not in fields)
        new = item.model_copy(update={"working_since": None} | ({} if is_final else fields))
        if not is_final:
            new.ended = settings.now() if new.status.ended else None
        elif item.status == Status.CANCELLED and item.working_since and fields.get("error"):
            new.error, new.ended = fields["error"], settings.now()
        return new

    item = ledger.update_item(run.id, position, change)
    if item.is_item and item.status.ended:
        log.info("%s %s: %s.", run.id, item.key, item.status, extra={"item_ended": item})
    return item


def result_of(steps: list[Item]) -> str:
    """One result for them all. It is empty if none has changed anything that later steps read."""
    results = sorted(
        (step.path, step.result if step.status.is_fine else str(step.started))
        for step in steps
        if step.result or not step.status.is_fine
    )
    return fingerprint(results) if results else ""


def used_by(steps: list[Item]) -> dict[str, Any]:
    """The stores, files and tables of them all, as one step's fields."""
    read = {path: version for step in steps for path, version in (step.read or {}).items()}
    is_whole = len(read) <= MOST_FILES and all(s.read is not None for s in steps)
    stores = sorted({store for step in steps for store in step.stores})
    tables = first_done_to_tables(steps)
    return {"stores": stores, "read": read if is_whole else None, "tables": tables}
