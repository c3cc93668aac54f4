"""What a target holds, as the model's rows."""

import csv
import io
from datetime import datetime

from shared import sql, stores
from tests.model.rules import Row

ADDRESSES = {
    "sql": "sql:dw/landed",
    "csv": "lake:out/feed.csv",
    "parquet": "lake:out/feed.parquet",
    "entities": "table:landed",
}


def in_table(database="dw", table="landed", query="SELECT * FROM landed"):
    with sql.connect(database) as opened:
        return list(opened.select(query)) if opened.object_type(table) else []


def in_files():
    for file in stores.lake().list("out"):
        with stores.lake().open(file.path) as opened:
            content = opened.read()
        if file.path.endswith(".csv"):
            yield from csv.DictReader(io.StringIO(content.decode()))
        else:
            import pyarrow.parquet

            yield from pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist()


def in_entities():
    return [entity.values for entity in stores.tables().scan("landed")]


def landed(target):
    records = {"sql": in_table, "entities": in_entities}.get(target, in_files)()
    return sorted(map(as_row, records), key=lambda row: row.id)


def as_row(record):
    stamp = record.get("stamp") or None
    stamp = stamp and datetime.fromisoformat(str(stamp)).isoformat()
    return Row(int(record["id"]), stamp, str(record["v"]), record.get("note") or None)
