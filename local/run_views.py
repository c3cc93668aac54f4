"""Runs as the command line shows them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.text import Text

from local.terminal import print_json, print_table, say, text
from shared import settings
from shared.data.counts import Counts
from shared.monitor.run_json import whole_run
from shared.monitor.tree import Tree, tree_of
from shared.runs.ledger import Item, RunRecord, Status
from shared.wording import count_of

_ITEMS_SHOWN = 20
_COLOURS = {Status.SUCCEEDED: "green", Status.RUNNING: "cyan", Status.FAILED: "red"}


def show_run(run: RunRecord, as_json: bool = False) -> None:
    show_whole_run(whole_run(run), as_json)


def show_whole_run(whole: dict[str, Any], as_json: bool = False) -> None:
    """From the JSON that this ledger gives, or a deployed app."""
    if as_json:
        print_json(whole)
        return
    run, tree = RunRecord(**whole), tree_of(Item(**step) for step in whole["steps"])
    shown = list(_show_steps(run, tree, "", "  "))
    items = sum(run.item_counts.values())
    counts = count_of(items, "item") if items or not shown else count_of(len(shown), "step")
    unit = _unit(*(step for steps in tree.values() for step in steps))
    ending = f" {run.id} in {_duration(run)}: {counts}{_counts(run, unit)}."
    say(Text.assemble(_status(run.status), ending))
    if run.note:
        say(run.note, "dim")
    # The run's error repeats the first failures, and counts the rest.
    shown_errors = tuple(line for s in shown for line in (s.error or "").splitlines() if line)
    for line in (run.error or "").splitlines():
        if not (line.startswith("And ") or line.endswith(shown_errors)):
            say(line, "red")
    _show_links(run, whole["chain"])


def show_runs(runs: list[RunRecord]) -> None:
    unnamed = any(not run.id.startswith(run.pipeline) for run in runs)
    linked = any(run.rerun_of or run.rerun_by or run.parent for run in runs)
    print_table(
        [
            "Run",
            *["Pipeline"] * unnamed,
            "Status",
            "Trigger",
            "Started",
            "Took",
            "Written",
            "Rejected",
            *["Link"] * linked,
        ],
        (
            (
                run.id,
                *[run.pipeline] * unnamed,
                _status(run.status),
                f"{run.trigger}, mocked" if run.mocked else run.trigger,
                local_time(run.started),
                _duration(run),
                run.rows_written,
                run.rows_rejected,
                *[_link(run)] * linked,
            )
            for run in runs
        ),
    )


def local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(settings.time_zone()):%Y-%m-%d %H:%M %Z}"


def _show_steps(run: RunRecord, tree: Tree, path: str, indent: str) -> Iterator[Item]:
    """Yields those that it shows: of a long loop, the first few items, failures first."""
    steps = shown = tree.get(path, [])
    if steps and steps[0].is_item:
        shown = sorted(steps, key=lambda item: (item.status.is_fine, item.error is None))
        del shown[_ITEMS_SHOWN:]
    for step in shown:
        _show_step(step, indent, _unit(*_with_inner(tree, step)))
        yield step
        if step.holds_steps and not (step.is_item and step.status.is_fine and len(steps) > 3):
            yield from _show_steps(run, tree, step.path, f"{indent}  ")
    if more := len(steps) - len(shown):
        say(f"{indent}… and {more:,} more: lakefeed runs {run.id} --json", "dim")


def _with_inner(tree: Tree, step: Item) -> Iterator[Item]:
    yield step
    for inner in tree.get(step.path, []) if step.holds_steps else []:
        yield from _with_inner(tree, inner)


def _show_step(step: Item, indent: str, unit: str) -> None:
    """Not a table, which would fold paths and causes so that they can't be copied."""
    attempts = f"; {step.attempts} attempts" if step.attempts > 1 else ""
    status = text("Reused", "blue") if step.reused_from else _status(step.status)
    about = text(f"{_counts(step, unit)}{attempts}", "dim")
    say(Text.assemble(indent, status, " ", text(step.key), about))
    files = step.files[:3] + ([f"and {len(step.files) - 3} more"] if len(step.files) > 3 else [])
    remark = step.output_fields.get("note")
    child = step.child and f"lakefeed runs {step.child}"
    for line in filter(None, [*(f"→ {file}" for file in files), remark, child]):
        say(f"{indent}  {line}")
    if step.error and step.kind != "loop":
        for line in step.error.splitlines()[: 1 if step.holds_steps else None]:
            say(f"{indent}  {line}", "red")


def _show_links(run: RunRecord, chain: list[dict[str, Any]]) -> None:
    if run.parent:
        say(f"It was started by {run.parent}.")
    last = {"id": run.id, "status": run.status}
    if chain:
        say("Reruns: " + " → ".join(f"{each['id']} ({each['status']})" for each in chain))
        last = chain[-1]
    if Status(last["status"]).ended and last["status"] != Status.SUCCEEDED:
        say(f"To run what is left: lakefeed rerun {run.parent or last['id']}")


def _link(run: RunRecord) -> str:
    links = {"rerun of": run.rerun_of, "rerun as": run.rerun_by, "child of": run.parent}
    return "; ".join(f"{how} {other}" for how, other in links.items() if other)


def _unit(*steps: Item) -> str:
    """What their counts are of. A step that takes whole files gives their bytes too."""
    outputs = [step.output for step in steps if step.rows_read and step.kind != "loop"]
    of_files = [isinstance(each, dict) and each.keys() >= {"files", "bytes"} for each in outputs]
    return "rows" if not any(of_files) else "files" if all(of_files) else "rows and files"


def _counts(counts: Counts, unit: str) -> str:
    if not counts.rows_read:
        return ""
    others = {"rejected": counts.rows_rejected, "skipped": counts.rows_skipped}
    rest = "".join(f", {count:,} {name}" for name, count in others.items() if count)
    return f"; {unit}: {counts.rows_read:,} read, {counts.rows_written:,} written{rest}"


def _status(status: Status) -> Text:
    return text(status, _COLOURS.get(status, "yellow"))


def _duration(run: RunRecord) -> str:
    seconds = ((run.ended or settings.now()) - run.started).total_seconds()
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
