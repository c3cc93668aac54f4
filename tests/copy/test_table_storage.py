"""Table Storage as a copy's target and as its source."""

import io
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.data.tables import EdmType, EntityProperty, TableServiceClient

from shared import stores
from shared.copy import reading, spool
from shared.copy.sinks.table import TableSink
from shared.copy.sources import table as table_source
from shared.errors import TransientError
from shared.tables import Change, EdmValue, Entity
from shared.tables.writer import TableWriter
from tests.copy.test_file_sink import copied, step
from tests.support.helpers import put, read

GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
ORDERS = "table:orders"


def rows(table="orders"):
    return {entity.row: entity.values for entity in stores.tables().scan(table)}


def lines(path="out/o.jsonl"):
    return list(map(json.loads, read(path).splitlines()))


def store(*entities):
    for entity in entities:
        stores.tables().commit("orders", [Change("put", entity)])


def test_records_are_upserted_by_their_keys(storage, run):
    records = [
        {"url": "https://x.test/a/1/?v=2", "at": "2026-01-01T10:00:00+05:30", "n": 1.5},
        {"url": "a/2", "ship": {"zone": "e/1"}, "n": 2**63, "tags": ["x"]},
        {"url": "b/1", "n": "later"},
    ]
    put("raw/in/a.json", json.dumps(records[::-1]))
    for _ in range(2):
        done = copied(run, target=ORDERS, key="url:last_segment", reload=True)
        assert (done.rows_written, done.rows_skipped, done.files) == (2, 1, [ORDERS])
    second = {"url": "a/2", "ship_zone": "e/1", "n": str(2**63), "tags": '["x"]'}
    assert rows() == {"1": records[0], "2": second}
    assert done.output["properties"] == {"ship.zone": "ship_zone"}


def test_a_csv_s_keys_are_spelt_as_read_and_need_not_be_chosen(run):
    put("raw/in/a.csv", "Item No,zone,price\n1.5,e/1,2.50\n1.25,w,3\n")
    chosen = {"columns": "price", "add_columns": {"shop": "a"}, "partition_key": "shop,zone"}
    copied(run, target=ORDERS, key="item_no", **chosen)
    assert [(e.partition, e.row, e.values["price"]) for e in stores.tables().scan("orders")] == [
        ("a|e%2F1", "1.5", "2.50"),
        ("a|w", "1.25", "3"),
    ]


@pytest.mark.parametrize("count", [1, 6])  # The SDK sends a few, and we encode more ourselves.
def test_no_typed_value_is_changed(storage, run, count):
    values = {
        "big": (2**63 - 1, 2**63 - 1),
        "money": (Decimal("12.50"), "12.50"),
        "double": (0.1, 0.1),
        "day": (date(2026, 1, 2), "2026-01-02"),
        "local": (datetime(2026, 1, 2, 3), "2026-01-02T03:00:00"),
        "zoned": (datetime(2026, 1, 2, tzinfo=UTC), EdmValue("DateTime", "2026-01-02T00:00:00Z")),
        "early": (datetime(1500, 1, 2, tzinfo=UTC), "1500-01-02T00:00:00Z"),
        "bytes": (b"\0\xff", EdmValue("Binary", "AP8=")),
        "guid": (pa.scalar(uuid.UUID(GUID).bytes, pa.uuid()), EdmValue("Guid", GUID)),
    }
    columns = {name: pa.repeat(given, count) for name, (given, _) in values.items()}
    pq.write_table(pa.table(columns | {"id": range(count)}), source := io.BytesIO())
    put("raw/in/a.parquet", source.getvalue())
    copied(run, target=ORDERS, key="id")
    assert rows()["0"] == {"id": 0} | {name: stored for name, (_, stored) in values.items()}


def test_a_rejected_row_holds_the_watermark_back(run):
    good, bad = {"id": 1, "v": 2}, {"id": 2, "v": 1, "text": "x" * 40_000}
    put("raw/a.json", json.dumps([good, bad, {"v": 1}]))
    parameters = {"source": "lake:raw/a.json", "target": ORDERS, "key": "id", "watermark": "v"}
    ended = run("copy", **parameters)
    assert (ended.status, ended.rows_rejected, list(rows())) == ("Failed", 2, ["1"])
    reasons = " ".join(each["reason"] for each in lines(step(ended).rejects[0]))
    assert "longer than 32,768" in reasons
    put("raw/a.json", json.dumps([good, {"id": 2, "v": 1}]))
    assert (copied(run, **parameters).output["watermark"], list(rows())) == ("2", ["1", "2"])


def test_a_cut_before_the_watermark_loses_nothing(run, monkeypatch):
    put("raw/a.json", '[{"id":1,"v":1},{"id":1,"v":2},{"id":2,"v":2}]')
    commit, calls = TableSink.commit, []

    def cut(*arguments):
        calls.append(len(calls) and commit(*arguments))
        raise TransientError("Cut off, first before the commit and then after it.")

    monkeypatch.setattr(TableSink, "commit", cut)
    done = copied(run, "lake:raw/a.json", ORDERS, key="id", watermark="v")
    assert (len(calls), done.rows_written, done.rows_skipped, done.files) == (2, 2, 1, [ORDERS])
    assert rows() == {"1": {"id": 1, "v": 2}, "2": {"id": 2, "v": 2}}


def test_a_stalled_duplicate_does_not_undo_a_later_row(run, monkeypatch):
    put("raw/in/a.csv", "id,v\n1,old\n")
    put("raw/in/b.csv", "id,v\n1,new\n")
    stage, send, staged = TableSink.stage, TableWriter.put, []

    def stall(writer, entity):
        monkeypatch.setattr(TableWriter, "put", send)
        for arguments in staged:
            stage(*arguments)
        send(writer, entity)

    def with_a_duplicate(*arguments):
        staged.append(arguments)
        if len(staged) == 2:
            monkeypatch.setattr(TableWriter, "put", stall)
            stage(*staged[0])
        return []

    monkeypatch.setattr(TableSink, "stage", with_a_duplicate)
    done = copied(run, target=ORDERS, key="id", file_order="name")
    assert (done.rows_written, done.rows_skipped, rows()) == (1, 1, {"1": {"id": 1, "v": "new"}})


def test_a_dropped_table_is_loaded_again(azurite, run):
    put("raw/in/a.csv", "id,v\n1,1\n")
    copied(run, target=ORDERS, key="id", watermark="v")
    TableServiceClient.from_connection_string(azurite).delete_table("orders")
    copied(run, target=ORDERS, key="id", watermark="v")
    assert list(rows()) == ["1"]


def test_a_table_is_read_in_pages_with_its_keys_decoded(storage, run, monkeypatch):
    monkeypatch.setattr(table_source, "BATCH_ENTITIES", 2)
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    monkeypatch.setattr(spool, "CHUNK_BYTES", 1)
    keys = [("a", "bay%2F7"), ("a", "o'x"), ("a", "z"), ("b", "100%"), ("c", "a")]
    values = [1, "1", 2.5, True, 2**40]
    store(*(Entity(*key, {"v": value}) for key, value in zip(keys, values, strict=True)))
    copied(run, ORDERS, "lake:out/o.jsonl")
    assert [repr(line["v"]) for line in lines()] == list(map(repr, values))
    assert [line["RowKey"] for line in lines()] == ["bay/7", "o'x", "z", "100%", "a"]


def test_azure_s_own_types_are_kept(azurite, run):
    theirs = {
        "at": EntityProperty("2026-01-02T03:04:05.1234567Z", EdmType.DATETIME),
        "guid": uuid.UUID(GUID),
        "bytes": b"\0\xff",
        "long": EntityProperty(2**62, EdmType.INT64),
        "double": 2.0,
    }
    service = TableServiceClient.from_connection_string(azurite)
    service.create_table("orders").create_entity({"PartitionKey": "p", "RowKey": "r"} | theirs)
    copied(run, ORDERS, "table:twin", key="RowKey", partition_key="PartitionKey")
    before, after = (service.get_table_client(t).get_entity("p", "r") for t in ("orders", "twin"))
    assert (after, after["at"].tables_service_value) == (before, theirs["at"].value)
    copied(run, ORDERS, "lake:out/o.parquet")
    stored = pq.read_table(io.BytesIO(read("out/o.parquet")))
    assert stored["at"][0].value % 10**9 == 123_456_700
    expected = {"guid": GUID, "bytes": b"\0\xff", "long": 2**62}
    assert stored.select(list(expected)).to_pylist() == [expected]


def test_a_property_of_several_types_loses_no_value(run, monkeypatch):
    monkeypatch.setattr(table_source, "BATCH_ENTITIES", 2)
    at = EdmValue("DateTime", "2026-01-02T03:04:05Z")
    values = [at, at, EdmValue("Binary", "AP8="), 7, "soon"]
    store(*(Entity("p", str(n), {"v": value}) for n, value in enumerate(values)))
    copied(run, ORDERS, "lake:out/o.jsonl")
    assert [line["v"] for line in lines()] == [at.text, at.text, "0x00ff", 7, "soon"]


def test_timestamp_serves_as_a_watermark(storage, run):
    written = []
    for number in (1, 2, None):
        store(*[Entity("p", str(number), {"n": number})] * bool(number))
        written.append(copied(run, ORDERS, "lake:out/o.jsonl", watermark="Timestamp").rows_written)
    assert written == [1, 1, 0]


def test_a_missing_table_is_named(run):
    ended = run("copy", source=ORDERS, target="lake:out/o.csv")
    assert "There is no table orders" in step(ended).error
