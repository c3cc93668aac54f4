"""The steps of ADF's GetMetadata, Validation and Delete."""

from posixpath import join
from typing import Any

from activities.adf_copy import opened_source
from activities.adf_late_files import without_late
from activities.file_work import CAME_LATE, planned_files, run_file_work
from activities.job import LONGEST_PAUSE_SECONDS, Job, Outcome
from activities.steps import step
from shared import settings
from shared.adf import metadata
from shared.adf.copying.output import RUNTIME
from shared.adf.datasets import SqlTable
from shared.adf.declarations import seconds_of
from shared.adf.file_sets import FileSet
from shared.adf.options import AdfOptions, Text
from shared.convert.csv_text import write_csv
from shared.copy.files.file_stores import Place
from shared.copy.model import Window
from shared.copy.whole_files.plans import FilePlan, FileTask, FileWork
from shared.data.columns import Column
from shared.errors import NotFoundError, PermanentError
from shared.lake import File
from shared.lake.paths import has_wildcard
from shared.runs import ledger


class Awaited(AdfOptions):
    timeout: Text = ""
    sleep: int = 10
    minimum_size: int = 0
    child_items: bool | None = None


@step
def adf_get_metadata(
    job: Job,
    fields: list[str],
    files: FileSet | None = None,
    table: SqlTable | None = None,
    source: dict[str, Any] | None = None,
) -> dict[str, Any]:
    wanted = list(map(metadata.field_named, fields))
    found, address = _looked_at(files, table, wanted)
    if not found["exists"]:
        if "exists" not in wanted:
            raise NotFoundError(f"There is no {address}. To test for it, ask for the field exists.")
        return found | RUNTIME
    if source and found["itemType"] == "File" and metadata.OF_CONTENTS & {*wanted}:
        found |= metadata.described(_columns(job, source))
    if absent := [name for name in wanted if name not in found]:
        kind = found.get("itemType", "table").lower()
        raise PermanentError(f"{address} is a {kind} that has no {', '.join(absent)}.")
    return {name: found[name] for name in wanted} | RUNTIME


def _looked_at(
    files: FileSet | None, table: SqlTable | None, wanted: list[str]
) -> tuple[dict[str, Any], str]:
    if files:
        return metadata.of_files(files, wanted), files.item.address
    assert table
    return metadata.of_table(table), table.address


def _columns(job: Job, source: dict[str, Any]) -> list[Column]:
    from shared.copy.lookups import plain_rows
    from shared.data.batches import WHOLE_RECORD, declared_column, visible

    _, reader = opened_source(job, {"source": source})
    for part in reader.plan(Window()).parts:
        for batch in reader.read(part, Window(), None):
            if WHOLE_RECORD in batch.rows.schema.names:
                if not batch.rows.num_rows:
                    continue
                keys = (key for record in plain_rows(batch.rows) for key in record)
                return [Column(key, "", "text") for key in dict.fromkeys(keys)]
            fields = visible(batch.rows).schema
            return [declared_column(field) or Column(field.name, "", "text") for field in fields]
    return []


@step
def adf_validation(
    job: Job, wanted: Awaited, files: FileSet | None = None, table: SqlTable | None = None
) -> Outcome:
    fields = ["childItems"] * (wanted.child_items is not None)
    found, address = _looked_at(files, table, fields)
    if found["exists"] and _is_met(wanted, found):
        shown = ("exists", "size", *fields)
        return Outcome(output={name: found[name] for name in shown if name in found} | RUNTIME)
    timeout, now = seconds_of(wanted.timeout or "7.00:00:00"), settings.now().timestamp()
    began, slept = job.progress.get("began", now), job.progress.get("slept", 0)
    if (left := timeout - max(slept, now - began)) <= 0:
        state = "is not as its settings ask" if found["exists"] else "does not exist"
        raise PermanentError(f"It timed out after {timeout:g} s: {address} {state}.")
    pause = min(max(wanted.sleep, 1), left, LONGEST_PAUSE_SECONDS)
    job.save({"began": began, "slept": slept + pause})
    return Outcome(more=True, pause=pause, output={"note": f"Waiting for {address}."})


def _is_met(wanted: Awaited, found: dict[str, Any]) -> bool:
    if "childItems" in found:
        return bool(found["childItems"]) == wanted.child_items
    return bool(found.get("size", wanted.minimum_size) >= wanted.minimum_size)


@step
def adf_delete(
    job: Job,
    files: FileSet,
    dataset: str,
    is_older: bool,
    is_logged: bool,
    log: FileSet | None = None,
) -> Outcome:
    literal = files.folder.path + files.file_name * (not (is_older or files.wildcard_file_name))
    if has_wildcard(literal):
        raise PermanentError(
            f"The dataset is {files.item_path}, and ADF's Delete takes a wildcard only in "
            "wildcardFileName. Nothing was deleted."
        )
    root, about = files.root, {"run_id": job.run.id, "run_date": job.run.started.date()}
    work = FileWork(action="delete", source=root.address, **about)
    done = run_file_work(job, work, lambda _: _chosen(job, files))
    if done.more:
        return done
    if not done.error and files.recursive and _names_a_whole_folder(files):
        _remove_folders(files.folder, is_kept=files.folder.path == root.path)
    output = {"datasetName": dataset, "recursive": files.recursive}
    output |= {"wildcardUsed": has_wildcard(files.wildcard_file_name or files.file_name)}
    output |= {"filesDeleted": done.rows_written}
    if CAME_LATE in (note := done.output.get("note", "")):
        output["note"] = note
    if log and is_logged:
        output["logPath"] = _write_log(job, log, root, planned_files(job, work), done)
    return done.model_copy(update={"output": output | RUNTIME})


def _chosen(job: Job, files: FileSet) -> FilePlan:
    chosen = files.choose(must_exist=False)
    is_deep = files.recursive or bool(files.file_list_path)
    wanted = [file for file in chosen.files if is_deep or "/" not in chosen.relative(file)]
    return without_late(job, files.root, FilePlan(tasks=list(map(FileTask, wanted))))


def _names_a_whole_folder(files: FileSet) -> bool:
    others = set(FileSet.model_fields) - {"service", "container", "folder_path", "recursive"}
    return not any(getattr(files, name) for name in others)


def _remove_folders(folder: Place, *, is_kept: bool = False) -> None:
    """Only empty ones go, so a file that has just arrived keeps its folder."""
    for name in folder.lake.names(folder.path) or ():
        if not folder.lake.stat(path := join(folder.path, name)):
            _remove_folders(folder._replace(path=path))
    if not is_kept:
        folder.lake.remove_folder(folder.path)


def _write_log(job: Job, log: FileSet, root: Place, files: list[File], done: Outcome) -> str:
    def row(file: File) -> list[str | None]:
        failure = done.error if done.error and root.lake.stat(file.path) else None
        name = file.path.removeprefix(root.path).lstrip("/")
        return [name, "File", "Failed" if failure else "Deleted", failure]

    activity_run = ledger.guid_of(job.run.id, job.path)
    place = log.below(f"{activity_run}/{activity_run}.csv")
    with place.lake.create(place.path) as stream:
        write_csv(stream, ["Name", "Category", "Status", "Error"], map(row, files))
    return place.address
