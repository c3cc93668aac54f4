"""The steps that list JSON files and convert them."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, BinaryIO

from activities.converting import convert_once
from activities.file_items import add_files
from activities.job import Job, Outcome
from activities.steps import step
from shared import stores
from shared.convert import ConvertOptions, convert, output_name
from shared.convert.csv_text import OwnCsv
from shared.convert.own_csv import note_own, note_place
from shared.copy.converted import conversions
from shared.copy.converted.mirroring import is_json_source, target_stem
from shared.copy.files.source_files import FileSource
from shared.endings import is_lines_name
from shared.runs import ledger

_TABLES_DESCRIBED = 50


@step
def list_json_files(job: Job, files: FileSource) -> int:
    return add_files(job, files, lambda path: is_json_source(files.source, path))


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

        def on_csv(table: str, own: OwnCsv) -> None:
            note_own(own)
            written[path_of(table)] = own

        written: dict[str, OwnCsv] = {}
        with ExitStack() as until_written:
            result = convert(
                stream,
                lambda table: held.create(path_of(table)),
                options,
                lines=is_lines_name(path),
                claim=lambda tables: held.claim(list(map(path_of, tables))),
                share=share,
                on_csv=on_csv,
            )
        for name, own in written.items():
            note_place(own, stores.lake(), name)
        output = asdict(result) | {"note": " ".join(result.remarks())}
        del output["tables"][_TABLES_DESCRIBED:], output["notes"]
        return Outcome(rows_read=result.rows, rows_written=result.rows, output=output)

    return convert_once(job, path, output_name(stem, "", options), options.recorded(), write)
