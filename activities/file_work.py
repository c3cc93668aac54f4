"""A step's work on whole files: it lists them once, and shares many out among activities."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from posixpath import dirname
from typing import Any

from activities.job import Job, Outcome
from activities.late_files import came_too_late, follows_a_copy, was_passed_over
from activities.steps import step
from activities.unread_files import is_still_to_load, refuse_replacing_unread
from shared import usage
from shared.batching import in_batches
from shared.copy.model import Copy
from shared.copy.sources.named_days import days_in
from shared.copy.whole_files.plans import FilePlan, FileTask, FileWork, plan_files
from shared.copy.whole_files.tasks import FileTally, do_tasks
from shared.data.digests import fingerprint
from shared.disk import folded
from shared.errors import NotFoundError, PermanentError
from shared.lake import File
from shared.lake.finding import note_listing
from shared.runs import ledger
from shared.runs.ledger import Status
from shared.runs.replacements import note_whole_files
from shared.wording import count_of

CAME_LATE = "for the next run, as the earlier steps did not see them"
_PART_BYTES = 256 * 1024 * 1024
_FEWEST_IN_A_PART, _MOST_IN_A_PART = 8, 100
_FILES_SHOWN = 20
_DONE = {"copy": "copied", "move": "moved", "delete": "deleted"}

Planner = Callable[[FileWork], FilePlan]


def copy_whole_files(job: Job, copy: Copy) -> Outcome:
    given = copy.params.model_dump(include=set(FileWork.model_fields))
    return run_file_work(
        job, FileWork(action="copy", run_id=job.first_run_id, fields=copy.fields, **given)
    )


def run_file_work(job: Job, work: FileWork, planner: Planner = plan_files) -> Outcome:
    name = _name_of(job, work)
    plan, by, tally = (
        _plan(job, work, f"files-{name}", planner),
        f"{job.run.id}/{name}",
        FileTally(),
    )
    if work.target and plan.tasks:
        step = ledger.get_item(job.run.id, job.position)
        note_whole_files(work.place(work.target).name, job.run.id, step)
    shares = _shares(plan.tasks, work.concurrency)
    if len(shares) <= 1:
        tally = do_tasks(work, plan.tasks, by, job.is_cancelled)
    else:
        common = {"work": work.model_dump(mode="json"), "by": by}
        tasks = iter(plan.model_dump(mode="json")["tasks"])
        inputs = [
            (f"files {n + 1}", common | {"tasks": [next(tasks) for _ in share]})
            for n, share in enumerate(shares)
        ]
        if (parts := job.in_parts(name, do_file_tasks.name, inputs, work.concurrency)) is None:
            return Outcome(more=True)
        for part, share in zip(parts, shares, strict=True):
            failure = FileTally(failed=len(share), errors=[str(part.error)])
            tally.add(FileTally(**part.output) if part.status == Status.SUCCEEDED else failure)
    _note_sources(work, plan)
    return _outcome(work, plan, tally)


def planned_files(job: Job, work: FileWork) -> list[File]:
    """Those that `run_file_work` has set out to take."""
    plan = _plan(job, work, f"files-{_name_of(job, work)}", plan_files)
    return [task.file for task in plan.tasks]


def _name_of(job: Job, work: FileWork) -> str:
    return fingerprint(job.path, work.model_dump(mode="json", exclude={"run_id"}))


@step
def do_file_tasks(job: Job, work: FileWork, tasks: list[FileTask], by: str) -> dict[str, Any]:
    return do_tasks(work, tasks, by, job.is_cancelled).model_dump()


def _plan(job: Job, work: FileWork, name: str, planner: Planner) -> FilePlan:
    """The first listing holds for every retry.

    It also holds for the rerun of a move or a delete, whose earlier steps are reused and so have
    not seen the files that came since.
    """
    for run in ledger.rerun_chain(job.run.id):
        with suppress(NotFoundError):
            saved = ledger.load_value(run.id, name)
            is_same = work.action != "copy" and not run.undone and saved["input"] == job.input_hash
            if run.id == job.run.id or is_same:
                return FilePlan(**saved["plan"])
            if work.action != "copy" or work.archive:  # That run may have taken the source away.
                work = work.model_copy(update={"allow_empty": True})
            break
    plan = planner(work)
    if planner is plan_files:
        _spare_unloaded_files(job, work, plan)
    if plan.resumed and not follows_a_copy(job, work.source_place()):
        _refuse_delivering_twice(work, plan)
    if work.target and plan.tasks:  # Wrong credentials should fail once, not for each file.
        work.place(work.target).lake.stat(plan.tasks[0].target)
    saved = {"input": job.input_hash, "plan": plan.model_dump(mode="json")}
    ledger.save_value(job.run.id, name, saved)
    return FilePlan(**ledger.load_value(job.run.id, name)["plan"])  # A duplicate may be first.


def _spare_unloaded_files(job: Job, work: FileWork, plan: FilePlan) -> None:
    source = work.source_place()
    if work.action == "copy":
        refuse_replacing_unread(job, work, plan)
    else:
        plan.leave(came_too_late(job, source), CAME_LATE)
    if work.action == "delete":
        plan.leave(was_passed_over(job, source), "as the copy passed them over")
        plan.leave(is_still_to_load(job, source), "for a load that has yet to succeed")
    if work.archive:
        is_late = came_too_late(job, source, to_archive=True)
        plan.tasks = [t._replace(archive="") if is_late(t.file) else t for t in plan.tasks]


def _refuse_delivering_twice(work: FileWork, plan: FilePlan) -> None:
    """Under the same path, a reader knows a file that has grown. Under a new one, it doesn't."""
    target = work.target or ""
    if work.overwrite or work.reload or not ("{run_id" in target or days_in(target, work.run_date)):
        return
    for file, path, _ in plan.tasks:
        if file.path in plan.resumed and not work.place(target).lake.stat(path):
            raise PermanentError(
                f"The upload of {file.path} went on after an earlier run had delivered its start "
                f"under another path, so {path} would repeat those rows. Undo what was loaded "
                f"from it, and run once with {'reload' if work.action == 'copy' else 'overwrite'}"
                "=true."
            )


def _shares(tasks: list[FileTask], concurrency: int) -> list[list[FileTask]]:
    most = min(max(math.ceil(len(tasks) / concurrency), _FEWEST_IN_A_PART), _MOST_IN_A_PART)
    return list(in_batches(((t, t.file.size) for t in tasks), count=most, size=_PART_BYTES))


def _note_sources(work: FileWork, plan: FilePlan) -> None:
    """A rerun copies again if a file has changed or come, but not if it has a moved file's name."""
    usage.forget_files()
    source = work.source_place()
    for address in filter(None, [work.target, work.archive]):
        work.place(address)  # Notes its store, which only the parts may have used.
    if work.action == "copy":
        made = (path for _, *paths in plan.tasks for path in paths if path)
        files = [task.file for task in plan.tasks]
        note_listing(source.name, files, [*plan.unwanted, *made], plan.markers)
    if work.action == "copy" and not work.archive:
        for file, *_ in plan.tasks:
            usage.note_file(source.name_of(file.path), file.version)


def _outcome(work: FileWork, plan: FilePlan, tally: FileTally) -> Outcome:
    verb, error, files = _DONE[work.action], None, []
    if tally.failed:
        error = f"{count_of(tally.failed, 'file')} could not be {verb}. {' '.join(tally.errors)}"
    elif work.target and plan.tasks:
        target = work.place(work.target)
        shown = [task.target for task in plan.tasks]
        shown = shown if len(shown) <= _FILES_SHOWN else [target.path]
        files = [target.name_of(path) for path in shown] * bool(tally.done)
        error = _merged_names(work, plan)
    summary = f"{count_of(tally.done, 'file')} {verb}, {tally.bytes:,} bytes"
    summary += f"; {tally.unchanged:,} unchanged." if tally.unchanged else "."
    return Outcome(
        rows_read=tally.done + tally.unchanged + tally.failed,
        rows_written=tally.done,
        rows_skipped=tally.unchanged,
        rows_rejected=tally.failed,
        files=files,
        output={
            "files": tally.done,
            "bytes": tally.bytes,
            "note": f"{summary} {plan.note or ''}".strip(),
        },
        error=error,
    )


def _merged_names(work: FileWork, plan: FilePlan) -> str | None:
    """On a disk that ignores letter case, A.pdf has been written over a.pdf."""
    uses, lake = Counter(folded(task.target) for task in plan.tasks), work.place(work.target).lake
    alike = {task.target for task in plan.tasks if uses[folded(task.target)] > 1}
    kept = {file.path for folder in set(map(dirname, alike)) for file in lake.list(folder)}
    if alike <= kept:
        return None
    return (
        f"The target ignores letter case, so it can't hold all of {', '.join(sorted(alike)[:4])}. "
        "Rename them at the source."
    )
