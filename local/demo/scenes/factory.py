import os
from pathlib import Path

from local.demo.scenes.institutes import INSTITUTES
from local.demo.stage import Stage
from shared import sql
from shared.runs import catalog
from shared.samples import sql_objects
from shared.samples.institutes.registry import register_institute

ORDER = 70

FACTORY = Path(__file__).parents[1] / "factory"


def play(stage: Stage) -> None:
    """It reads the files, and calls the API, that the earlier scenes left."""
    staging = sql.server("Staging")
    sql_objects.prepare_embedded(staging, "Staging", ["dbo.LogEvent", "dbo.GetDatabaseName"])
    for number, name in INSTITUTES.items():
        own = f"Institute_{name}"
        os.environ[f"SQL__{own.upper()}__CONNECTION"] = f"sqlite:///{Path(own).resolve()}.db"
        sql.server(own).create(own)
        with sql.connect(own) as database, sql.connect("Staging") as registry:
            sql_objects.create_absent(database, ["institute"])
            register_institute(registry, number, name)
    catalog.other_factory = FACTORY
    try:
        stage.run("the same four jobs as Azure Data Factory's JSON, unchanged", "Load weather")
        stage.run("ADF's GetMetadata, Filter and Copy", "Convert orders to CSV")
        stage.run("ADF's Lookup and stored procedures", "Log events", file="2025-03-14.json")
        stage.run("ADF's parameterised linked service", "Load institutes", files="1-*.csv")
    finally:
        catalog.other_factory = None
