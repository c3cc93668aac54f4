"""raw/weather → cleansed/weather/date=YYYY-MM-DD/weather_<city>_YYYYMMDD.csv"""

from activities.weather_to_csv import convert_forecast, list_forecasts
from orchestrators.frame import Flow, Run, pipeline
from shared.copy.converted import conversions
from shared.copy.files.source_files import FileSource
from shared.lake import File, LakeFolder, LakePattern, matches
from shared.parameters import Concurrency
from shared.samples.weather.table import CSV_FOLDER, csv_path, is_forecast_name
from shared.scheduling.folders import Watchable


class WeatherToCsvParameters(Watchable, FileSource):
    source: LakePattern = "raw/weather"
    """A landed forecast, a folder of them, or either with wildcards."""
    target: LakeFolder = CSV_FOLDER
    """The folder for the date=… folders."""
    concurrency: Concurrency = 4
    """Files at a time."""

    def wants(self, path: str) -> bool:
        return matches(self.source, path) and is_forecast_name(path)

    def has_done(self, file: File) -> bool:
        return conversions.has_version(csv_path(self.target, file.path), file)


@pipeline
def weather_to_csv(run: Run, params: WeatherToCsvParameters) -> Flow[None]:
    """Turn landed forecasts into CSV: a row for each day."""
    files = yield from run.list(list_forecasts, files=params.file_source())
    yield from run.for_each(files, convert_forecast, params.concurrency, target=params.target)
