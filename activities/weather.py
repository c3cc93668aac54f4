"""The weather pipeline's steps."""

from datetime import date, timedelta

from activities.job import Job, Outcome
from activities.steps import step
from activities.weather_to_csv import convert_forecast
from shared import settings, stores
from shared.csvfile.rows import OnRow
from shared.data.text import open_text
from shared.errors import ConflictError, NotFoundError, PermanentError, UsageError
from shared.lake import ABSENT, File, finished
from shared.samples.weather import open_meteo
from shared.samples.weather.cities import City, file_name, is_csv_text, read_cities
from shared.samples.weather.table import CSV_FOLDER, NotAForecastError
from shared.wording import count_of


@step(reuse=False)
def weather_lanes(job: Job, concurrency: int) -> int:
    return min(concurrency, open_meteo.FREE_CONCURRENCY) if open_meteo.is_free() else concurrency


@step
def plan_weather(
    job: Job,
    cities: list[City] | str,
    first: date,
    last: date,
    days: int,
    variables: int,
    lanes: int,
) -> int:
    """An item for each city and date."""
    if isinstance(cities, str):
        cities = _cities_in_csv(job, cities)
    dates = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    pace = {}
    if open_meteo.is_free():
        seconds = open_meteo.seconds_between_calls(len(cities) * len(dates), variables, days)
        pace = {"pause": seconds * lanes} if seconds else {}
    return job.add_items(
        (f"{file_name(city.name)} {day}", {"city": city, "day": day, **pace})
        for day in dates
        for city in cities
    )


@step
def land_weather(
    job: Job, city: City, day: date, days: int, daily: list[str], overwrite: bool, pause: float = 0
) -> Outcome:
    lake = stores.lake()
    path = f"raw/weather/date={day}/weather_{file_name(city.name)}_{day:%Y%m%d}.json"
    # A past date's file is the forecast as it stood, which can't be fetched again.
    keep = day < settings.today() and not overwrite
    if not job.progress:
        old = lake.stat(path)
        if keep and old:
            return _kept(job, path)
        asked = _as_wide_as(old, day, days, daily) if old and not overwrite else (days, daily)
        response = open_meteo.fetch(city, day, *asked)
        replaces = None if overwrite else old.version if old else ABSENT
        try:
            with lake.create(path, replaces) as file:
                file.write(response)
        except ConflictError:
            # Another run's forecast is as fresh as ours, and will do if it is as wide.
            had_days, had = _coverage(path, day)
            if had_days < asked[0] or not set(asked[1]) <= set(had):
                raise
        # Waiting to write the CSV must not spend another request.
        job.save({"days": asked[0], "widened": asked != (days, daily)})
    days = job.progress.get("days", days)
    note = "Refreshed with the days and variables that it had. To narrow it, set overwrite."
    csv = convert_forecast(job, path=path, target=CSV_FOLDER)
    return Outcome(
        rows_read=days,
        rows_written=days,
        files=[path, *csv.files],
        output={"note": note} if job.progress.get("widened") else {},
        more=csv.more,
        pause=max(pause, csv.pause),
    )


def _as_wide_as(old: File, day: date, days: int, daily: list[str]) -> tuple[int, list[str]]:
    """The days and variables to ask for, so that a refreshed file loses none."""
    had_days, had = _coverage(old.path, day, old.version)
    return max(days, had_days), daily if set(had) <= set(daily) else [*dict.fromkeys(had + daily)]


def _coverage(path: str, day: date, version: str | None = None) -> tuple[int, list[str]]:
    with stores.lake().open(path, version) as file:
        return open_meteo.coverage(file.read(), day)


def _kept(job: Job, path: str) -> Outcome:
    note = "Kept as it was landed before."
    try:
        csv = convert_forecast(job, path=path, target=CSV_FOLDER)
    except NotAForecastError as error:  # It must not fail every backfill that passes it.
        note += f" It has no CSV: {error} To replace it, set overwrite."
        return Outcome(files=[path], output={"note": note})
    return Outcome(files=[path, *csv.files], output={"note": note}, more=csv.more, pause=csv.pause)


def _cities_in_csv(job: Job, given: str) -> list[City]:
    skipped: list[int] = []

    def skip(line: int, text: str, reason: str) -> None:
        skipped.append(line)

    cities = read_cities(given, skip) if is_csv_text(given) else _cities_in_lake(given, skip)
    if skipped:
        job.note(f"cities: {count_of(len(skipped), 'row')} of totals or headings left out.")
    return cities


def _cities_in_lake(path: str, on_skipped: OnRow) -> list[City]:
    try:
        file = stores.lake().open(path, finished(stores.lake(), path).version)
    except NotFoundError:
        raise UsageError(
            f"cities: there is no {path} in the lake. "
            "At the command line, -p cities=@FILE reads a local file."
        ) from None
    try:
        with open_text(file) as text:
            return read_cities(text.read(), on_skipped)
    except UsageError as error:
        raise UsageError(f"cities: in {path}, {error}") from None
    except PermanentError:  # Its advice is to set `encoding`, which this pipeline lacks.
        raise UsageError(f"cities: {path} is not UTF-8 text. Save it as CSV UTF-8.") from None
