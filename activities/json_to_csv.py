"""The steps that list JSON files and convert them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, BinaryIO

from activities.file_items import add_files
from activities.job import Job, Outcome
from activities.steps import step
from shared import stores
from shared.convert import ConvertOptions, convert, is_lines_name, output_name
from shared.copy.converted import conversions
from shared.copy.converted.mirroring import is_json, target_stem
from shared.copy.files.source_files import FileSource
from shared.lake import finished
from shared.runs import ledger

_WAIT_SECONDS = 2
_TABLES_DESCRIBED = 50


@step
def list_json_files(job: Job, files: FileSource) -> int:
    return add_files(job, files, lambda path: is_json(files.source, path))


@step
def convert_json_file(
    job: Job,
    path: str,
    source: str,
    target: str,
    options: ConvertOptions,
    schema_folder: str | None = None,
) -> Outcome:
    stem = target_stem(source, target, path)
    folder = schema_folder or target

    def write(stream: BinaryIO, held: conversions.HeldTarget) -> Outcome:
        def path_of(table: str) -> str:
            return output_name(stem, table, options)

        def share(tables: dict[str, Any]) -> dict[str, Any]:
            from shared.copy.converted.parquet_folders import holding_folder

            hold = holding_folder(folder, options.types, job.run.id, path, ledger.is_running)
            files = until_written.enter_context(hold)
            return files.make_room(tables, lambda t: path_of(t).removeprefix(f"{folder}/"))

        with ExitStack() as until_written:
            result = convert(
                stream,
                lambda table: held.create(path_of(table)),
                options,
                lines=is_lines_name(path),
                claim=lambda tables: held.claim(list(map(path_of, tables))),
                share=share,
            )
        output = asdict(result) | {"note": " ".join(result.remarks())}
        del output["tables"][_TABLES_DESCRIBED:], output["notes"]
        return Outcome(rows_read=result.rows, rows_written=result.rows, output=output)

    return convert_once(job, path, output_name(stem, "", options), options.recorded(), write)


def convert_once(
    job: Job,
    path: str,
    main: str,
    options: dict[str, Any],
    write: Callable[[BinaryIO, conversions.HeldTarget], Outcome],
) -> Outcome:
    """Have `write` make the target `main` from the file at `path`, unless that has been done."""
    lake = stores.lake()
    source = finished(lake, path)
    if done := conversions.up_to_date(main, source, options):
        return _skipped(done)
    try:
        with conversions.holding(main, source, job.run.id, ledger.is_running) as held:
            if done := conversions.up_to_date(main, source, options):  # A duplicate has finished.
                return _skipped(done)
            with lake.open(path, source.version) as stream:
                outcome = write(stream, held)
            outcome.files = held.finish(options, outcome.rows_written)
            return outcome
    except conversions.TargetBusyError as busy:
        return Outcome(more=True, pause=_WAIT_SECONDS, output={"note": str(busy)})


def _skipped(done: conversions.ConversionRecord) -> Outcome:
    note = "Unchanged since it was converted."
    return Outcome(
        rows_read=done.rows, rows_skipped=done.rows, files=done.files, output={"note": note}
    )
