"""The steps that turn landed forecasts into CSV."""

from typing import BinaryIO

from activities.converting import convert_once
from activities.file_items import add_files
from activities.job import Job, Outcome
from activities.steps import step
from shared.convert import write_csv
from shared.copy.converted import conversions
from shared.copy.files.source_files import FileSource
from shared.samples.weather.table import csv_path, is_forecast_name, read_forecast


@step
def list_forecasts(job: Job, files: FileSource) -> int:
    return add_files(job, files, is_forecast_name)


@step
def convert_forecast(job: Job, path: str, target: str) -> Outcome:
    main = csv_path(target, path)

    def write(stream: BinaryIO, held: conversions.HeldTarget) -> Outcome:
        header, rows = read_forecast(path, stream)
        held.claim([main])
        with held.create(main) as file:
            write_csv(file, header, rows)
        return Outcome(rows_read=len(rows), rows_written=len(rows))

    return convert_once(job, path, main, {}, write)
