"""A rerun that would load a step's rows a second time, and not repeat the truncation before it.

To repeat the truncation unasked would lose what can't be loaded again, such as an archived file
or an incremental copy. So such a rerun is refused.
"""

from collections.abc import Iterator
from datetime import datetime
from os.path import commonprefix

from shared.errors import UsageError
from shared.lake.finding import LISTED
from shared.runs import catalog, ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.pipeline import known_orchestrators
from shared.runs.reuse import changed_files


def refuse_loading_twice(run: RunRecord) -> None:
    steps = dict(_own_steps(run))
    _refuse_rows_of_another_item(dict(_own_steps(run, built_in=True)))
    # One item stands for a loop of truncations.
    preparations = {
        path.removesuffix(step.path) + step.parent if step.is_item else path: (path, step)
        for path, step in steps.items()
        if _may_have_prepared(step)
    }
    for path, step in steps.items() if preparations else ():
        if not (cause := _why_it_loads_again(step)):
            continue
        for earlier_path, earlier in preparations.values():
            if _is_before(earlier, step) and not _in_two_items(earlier_path, path):
                raise UsageError(
                    f"{path} {cause}. A rerun would repeat it but not {earlier_path}, so its rows "
                    "could be loaded twice. Start a new run or, if the step replaces its own "
                    "rows, force the rerun."
                )


def _refuse_rows_of_another_item(steps: dict[str, Item]) -> None:
    """A step that is known to refill a table is repeated. To repeat any other could double rows."""
    unclear: dict[str, list[tuple[str, Item]]] = {}
    last: dict[str, tuple[datetime, str]] = {}
    for path, step in steps.items():
        if step.may_refill and step.ended and step.status == Status.SUCCEEDED:
            name = _without_item(path)
            last[name] = max(last.get(name, (step.ended, path)), (step.ended, path))
            if step.result and not (step.replaced or any(step.tables.values())):
                unclear.setdefault(path.removesuffix(step.key), []).append((path, step))
    for path, step in steps.items() if unclear else ():
        for filling, fill in unclear.get(path.removesuffix(step.key), []):
            other = last[_without_item(filling)][1]
            is_left = not step.status.is_fine and fill.key in step.after
            if is_left and other != filling and _is_before(fill, step):
                raise UsageError(
                    f"{filling} may have refilled a table, and {other} has run since. A rerun "
                    f"would not repeat it, so {path} could find another item's rows. Start a new "
                    "run or, if the items share no table, force the rerun."
                )


def _without_item(path: str) -> str:
    return path.rpartition("[")[0] + path.rpartition("]")[2]


def _own_steps(
    last: RunRecord, prefix: str = "", *, built_in: bool = False
) -> Iterator[tuple[str, Item]]:
    """By path, with those of child runs. Built-in pipelines know what they have loaded."""
    try:
        orchestrator = known_orchestrators[catalog.pipeline(last.pipeline).uses]
        if orchestrator.is_built_in and not built_in:
            return
    except (UsageError, KeyError):  # It is gone, or in error, and the rerun will say so.
        return
    chain = reversed(list(ledger.rerun_chain(last.id)))
    latest = {step.path: (run, step) for run in chain for step in ledger.list_steps(run.id)}
    for path, (run, step) in latest.items():
        if step.child and (child := ledger.find_run(step.child)):
            yield from _own_steps(
                ledger.whole_chain(child)[-1], f"{prefix}{path}/", built_in=built_in
            )
        elif step.kind == "step" and not (run.undone and _may_have_prepared(step)):
            yield prefix + path, step


def _may_have_prepared(step: Item) -> bool:
    is_reusable = step.status == Status.SUCCEEDED and step.result and step.returns != "masked"
    return bool(is_reusable) and step.read == {} and not (step.rows_written or step.files)


def _why_it_loads_again(step: Item) -> str | None:
    if step.status != Status.SUCCEEDED:
        return "has loaded some of its rows" if step.rows_written else None
    read = step.read or {}
    if "mode" in step.output_fields:  # A copy adds only the new files.
        read = {path: version for path, version in read.items() if not path.startswith(LISTED)}
    changed = next(changed_files(read), None)
    return changed and f"has read {changed}, which has changed since"


def _is_before(earlier: Item, step: Item) -> bool:
    """Whether it came first, and worked on the same database or on something that we can't see."""
    if not (earlier.ended and step.started and earlier.ended <= step.started):
        return False
    if not earlier.stores:
        return not earlier.output
    return any(name.startswith("sql") and name in step.stores for name in earlier.stores)


def _in_two_items(one: str, other: str) -> bool:
    """Of one loop."""
    shared = commonprefix([one, other])  # noqa: RUF071 - a key may hold slashes.
    return shared.count("[") > shared.count("]")
