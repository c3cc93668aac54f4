"""The step that sets up the samples' databases."""

from activities.job import Job
from activities.steps import step
from shared import sql
from shared.samples.sql_objects import prepare_embedded


@step(reuse=False)
def prepare_database(job: Job, database: str, objects: list[str]) -> None:
    """On SQLite, create whichever of these are shipped and absent."""
    prepare_embedded(sql.server(database), database, objects)
