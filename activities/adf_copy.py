"""The steps of ADF's Copy and Lookup, on the Copy engine."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from activities.adf_late_files import note_copied, without_late
from activities.copy import Phase, run_copy
from activities.file_work import run_file_work
from activities.job import Job, Outcome
from activities.steps import step
from shared import settings
from shared.adf.copying import file_names, whole_files
from shared.adf.copying.engine_parameters import engine_parameters
from shared.adf.copying.output import copy_output, in_adf_words, lookup_output
from shared.adf.copying.spec import CopyPlan, InputFile
from shared.adf.failures import failed_copy
from shared.copy import connectors
from shared.copy.model import Copy, Extension
from shared.copy.whole_files.plans import FilePlan, FileWork
from shared.data.counts import total
from shared.errors import NotFoundError, PermanentError
from shared.parameters import validate
from shared.runs import ledger
from shared.runs.ledger import Status

_EXTENSION = "adf"
_FILES_AT_A_TIME = 4
_FILES_SHOWN = 20


@contextmanager
def _errors_in_adf_words() -> Iterator[None]:
    try:
        yield
    except PermanentError as error:
        raise type(error)(in_adf_words(str(error))) from None


@step
@_errors_in_adf_words()
def adf_copy(job: Job, **given: Any) -> Outcome:
    """`given` are the fields of a `CopyPlan`."""
    item = ledger.get_item(job.run.id, job.position)
    key, plan = _planned(job, f"{job.position}-{item.attempts}", lambda: _new_plan(job, given))
    done = _copy(job, key, plan)
    if done.more:
        return done
    output = copy_output(plan, done, done.output, done.rejects, item.started or job.run.started)
    if _replaces(plan):  # By this a rerun tells when another step has taken its staging table.
        output["mode"] = "replace"
    failure = done.error and in_adf_words(done.error)
    output = failed_copy(output, failure) if failure else output
    return done.model_copy(update={"output": output, "error": failure})


@step
def adf_copy_file(job: Job, key: str, output: str, inputs: list[InputFile]) -> Outcome:
    """One of the files that a Copy of many files to many writes."""
    return _load(job, key, output, inputs)


@step
@_errors_in_adf_words()
def adf_lookup(job: Job, first_row_only: Any = None, **given: Any) -> dict[str, Any]:
    from shared.copy.lookups import look_up

    is_first_only = str(first_row_only).lower() != "false"
    copy, source = opened_source(job, given)
    rows = look_up(copy, 1 if is_first_only else None, source)
    return lookup_output(rows, is_first_only=is_first_only) | dict(source.noted)


def opened_source(job: Job, given: dict[str, Any]) -> tuple[Copy, Any]:
    """For an activity that reads a source, and has no sink."""
    from shared.adf.copying.ends import MappedSource

    plan = _new_plan(job, given)
    about = {"run_id": job.run.id, "pipeline": job.run.pipeline, "started": job.run.started}
    copy = Copy(params=engine_parameters(plan), **about)
    return copy, MappedSource(copy, plan)


def _new_plan(job: Job, given: dict[str, Any]) -> CopyPlan:
    given = {name: value for name, value in given.items() if value not in (None, "")}
    plan = validate(CopyPlan, given, "The activity's properties are wrong")
    plan.origin = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{job.first_run_id}/{job.path}"))
    if not (_is_binary(plan) and whole_files.is_plain(plan)):  # The engine keeps that listing.
        plan.inputs = file_names.input_files(plan.source)
    return plan


def _planned(job: Job, name: str, make: Callable[[], CopyPlan]) -> tuple[str, CopyPlan]:
    """One listing holds for all of an attempt's activities. A URL or a query may hold a secret."""
    key = f"adf-copy-{name}"
    with suppress(NotFoundError):
        return key, _stored_plan(job.run.id, key)
    plan = make()
    if plan.inputs:
        note_copied(job, (each.file for each in plan.inputs))
    is_sealed = bool(plan.source.request or plan.sink.request or plan.source.sql or plan.sink.sql)
    ledger.save_value(job.run.id, key, plan.model_dump(mode="json"), sealed=is_sealed)
    return key, _stored_plan(job.run.id, key)


@lru_cache(16)
def _stored_plan(run_id: str, key: str) -> CopyPlan:
    return CopyPlan.model_validate(ledger.load_value(run_id, key))


def _replaces(plan: CopyPlan) -> bool:
    return bool(plan.sink.sql and plan.sink.sql.replaces_rows)


def _is_binary(plan: CopyPlan) -> bool:
    return bool(plan.sink.format and plan.sink.format.type == "Binary")


def _copy(job: Job, key: str, plan: CopyPlan) -> Outcome:
    if _is_binary(plan):
        return _copy_bytes(job, plan) if whole_files.is_plain(plan) else _repack(plan)
    if not plan.sink.files:
        return _load(job, key)
    outputs, source = file_names.outputs_of(plan), plan.source.files
    if source and source.service != plan.sink.files.service:
        guard = whole_files.overwriting_guard(plan)
        for name, _ in outputs:
            guard(plan.sink.files.below(name))
    if len(outputs) == 1:
        name, inputs = outputs[0]
        return _load(job, key, name, inputs if len(inputs) == 1 else None)
    parts = [
        (name, {"key": key, "output": name, "inputs": [i.model_dump(mode="json") for i in inputs]})
        for name, inputs in outputs
    ]
    done = job.in_parts(key, adf_copy_file.name, parts, _FILES_AT_A_TIME) if parts else []
    if done is None:
        return Outcome(more=True)
    return _added_up(done)


def _load(job: Job, key: str, output: str = "", inputs: list[InputFile] | None = None) -> Outcome:
    own = {"output": output} | ({"inputs": inputs} if inputs else {})
    plan = _stored_plan(job.run.id, key).model_copy(update=own)
    extension = Extension(name=_EXTENSION, options={"key": key} | own, replaces=_replaces(plan))
    parameters, sql = engine_parameters(plan), plan.source.sql
    if sql and sql.may_change_data and not Phase(**job.progress).reading:
        job.about_to(f"run its source's SQL in {sql.dataset.service.name}")
    return run_copy(job, parameters, {}, extension=extension)


def _open_ends(copy: Copy, options: dict[str, Any]) -> Any:
    from shared.adf.copying.ends import ActivityEnds

    plan = _stored_plan(copy.run_id, options["key"])
    inputs = list(map(InputFile.model_validate, options.get("inputs", []))) or plan.inputs
    return ActivityEnds(
        copy, plan.model_copy(update={"output": options["output"], "inputs": inputs})
    )


connectors.extensions[_EXTENSION] = _open_ends


def _added_up(parts: list[ledger.Item]) -> Outcome:
    outputs = [part.output or {} for part in parts]
    sums = ("files_written", "bytes_written", "rounded")
    output: dict[str, Any] = {name: sum(each.get(name, 0) for each in outputs) for name in sums}
    output["note"] = next(filter(None, (each.get("note") for each in outputs)), "")
    failed = [part for part in parts if part.status != Status.SUCCEEDED]
    return Outcome(
        **total(parts),
        output=output,
        files=[file for part in parts for file in part.files][:_FILES_SHOWN],
        rejects=[file for part in parts for file in part.rejects][:_FILES_SHOWN],
        error=f"{len(failed):,} of {len(parts):,} files failed. {failed[0].error}"
        if failed
        else None,
        allow_rejects=True,
    )


def _copy_bytes(job: Job, plan: CopyPlan) -> Outcome:
    source, sink = plan.source.files, plan.sink.files
    assert source
    assert sink
    work = FileWork(
        action="move" if plan.source.delete_files_after_completion else "copy",
        source=source.root.address,
        target=sink.root.address,
        run_id=job.run.id,
        run_date=settings.today(),
        overwrite=True,
        reload=True,
    )

    def chosen(work: FileWork) -> FilePlan:
        tasks = whole_files.file_tasks(plan, work)
        note_copied(job, (task.file for task in tasks.tasks))
        return without_late(job, source.root, tasks) if work.action == "move" else tasks

    done = run_file_work(job, work, chosen)
    files, size = done.output.get("files", 0), done.output.get("bytes", 0)
    done.output = {"files_read": files, "files_written": files, "size": size, "bytes_written": size}
    return done


def _repack(plan: CopyPlan) -> Outcome:
    done = whole_files.repack(plan)
    size = sum(file.size for place in done.written if (file := place.lake.stat(place.path)))
    output = {"files_read": done.files_read, "size": done.bytes_read}
    return Outcome(
        rows_read=len(done.written),
        rows_written=len(done.written),
        files=[place.name for place in done.written[:_FILES_SHOWN]],
        output=output | {"files_written": len(done.written), "bytes_written": size},
    )
