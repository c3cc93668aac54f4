import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug import Request

from shared import http, stores
from shared.copy import reading
from shared.copy.entities import Key, _legal
from shared.errors import TransientError
from shared.rest import client
from shared.tables import Entity, decode_key, writer
from shared.tables.azure import AzureTables
from shared.tables.rules import entity_fault
from shared.tables.sqlite import SqliteTables
from tests.support.fake_api import numbered, reply
from tests.support.helpers import items


def rows(table="orders"):
    return {decode_key(entity.row): entity.values for entity in stores.tables().scan(table)}


def counts(run):
    return run.rows_read, run.rows_written, run.rows_rejected, run.rows_skipped


@pytest.mark.parametrize("mirror", ["pages", "bare array"])
def test_two_runs_leave_82_characters(storage, public_data, serve, run, monkeypatch, mirror):
    @Request.application
    def swapi(request):
        if mirror == "bare array":
            if request.path.endswith("/"):
                return reply("", 308, Location=request.path.rstrip("/"))
            return reply((public_data / "swapi/swapi.info/people.json").read_bytes())
        page = f"swapi/derived-swapi.dev-pages/people_page_{request.args.get('page', 1)}.json"
        text = (public_data / page).read_text("utf-8")
        return reply(text.replace('"next":"https://swapi.dev/', f'"next":"{request.host_url}'))

    monkeypatch.setenv("API__SWAPI__URL", f"{serve(swapi)}/api")
    for _ in range(2):
        ended = run("characters")
        assert (ended.status, counts(ended)) == ("Succeeded", (82, 82, 0, 0))
    people = rows("characters")
    assert set(people) == {str(number) for number in range(1, 84) if number != 17}
    assert set(people["16"]) == {"name", "height", "mass", "homeworld"}
    assert (people["16"]["mass"], people["35"]["name"]) == ("1,358", "Padmé Amidala")
    assert sum(person["mass"] == "unknown" for person in people.values()) == 23


def test_the_default_mirror_updates_the_rows_that_swapi_dev_gave(public_data, run, monkeypatch):
    """The mirror's files and redirect, at its own addresses, with no request leaving the test."""
    files = public_data / "swapi"
    pages = {
        f"https://swapi.dev/api/people/{f'?page={n}' * (n > 1)}": f"people_page_{n}.json"
        for n in range(1, 10)
    }
    served = {url: files / "derived-swapi.dev-pages" / name for url, name in pages.items()}
    served["https://swapi.info/api/people/all.json"] = files / "swapi.info/people.json"

    def send(method, url, headers, body, endpoint):
        if url == "https://swapi.info/api/people/":
            return http.Response(url, 308, {"Location": "/api/people/all.json"}, b"", endpoint)
        return http.Response(url, 200, {}, served[url].read_bytes(), endpoint)

    monkeypatch.setattr(client, "send", send)
    monkeypatch.setenv("API__SWAPI__URL", "https://swapi.dev/api")
    assert run("characters").rows_written == 82
    before = {key: person["name"] for key, person in rows("characters").items()}
    monkeypatch.delenv("API__SWAPI__URL")
    assert run("characters").status == "Succeeded"
    assert {key: person["name"] for key, person in rows("characters").items()} == before
    assert rows("characters")["1"]["homeworld"] == "https://swapi.info/api/planets/1"


def test_forbidden_characters_in_a_key(storage, api, copy):
    keys = ["bay/7", "bay#7", "bay_7", "bay%2F7", "o'é +&\t?\\😀"]
    api.records = [{"id": key} for key in keys]
    assert counts(copy(table="orders", partition_key="id")) == (5, 5, 0, 0)
    assert rows() == {key: {"id": key} for key in keys}


def test_no_number_is_rounded(storage, api, copy):
    exact = [2**31 - 1, 2**31, -(2**31), 2**63 - 1, -(2**63), 0.1, 2.0, 1e300, True]
    as_text = [str(2**63), "0.12345678901234567890", "1e400", "1e99999999999999999999"]
    numbers = [*map(json.dumps, exact), *as_text]
    body = ",".join(f'{{"id":{at},"grams":{text}}}' for at, text in enumerate(numbers))
    api.before = lambda request: reply(f"[{body}]")
    assert copy(table="orders").status == "Succeeded"
    stored = rows()
    grams = [stored[str(at)]["grams"] for at in range(len(numbers))]
    assert list(map(repr, grams)) == list(map(repr, exact + as_text))


def test_batches_are_legal_and_the_later_value_wins(azurite, api, copy, monkeypatch):
    batches, commit = [], AzureTables.commit

    def spy(self, table, changes):
        batches.extend([[change.entity for change in changes]] * (table == "orders"))
        commit(self, table, changes)

    monkeypatch.setattr(AzureTables, "commit", spy)
    api.page_size = 200
    api.records = [*numbered(101, zone="east"), {"id": 0, "zone": "west"}]
    api.records.append({"id": 5, "zone": "east", "new": True})
    ended = copy(table="orders", partition_key="zone")
    assert (ended.status, counts(ended)) == ("Succeeded", (103, 102, 0, 1))
    assert (len(rows()), rows()["5"]["new"]) == (102, True)
    assert sorted(map(len, batches)) == [1, 1, 100]
    assert all(len({entity.partition for entity in batch}) == 1 for batch in batches)

    batches.clear()
    api.records = numbered(30, text="é" * 30_000)
    assert counts(copy(table="orders")) == (30, 30, 0, 0)
    sizes = [sum(len(json.dumps(entity.values)) for entity in batch) for batch in batches]
    assert max(sizes) < 4_000_000 < sum(sizes)


@pytest.mark.parametrize("failures", [1, 3])
def test_a_batch_whose_answer_is_lost_is_sent_again(api, copy, monkeypatch, failures):
    commit, left = SqliteTables.commit, [failures]

    def breaking(self, table, changes):
        commit(self, table, changes)
        if table == "orders" and left[0]:
            left[0] -= 1
            raise TransientError("Connection reset.")

    monkeypatch.setattr(SqliteTables, "commit", breaking)
    monkeypatch.setattr(writer, "_RETRY_PAUSES", [0])
    ended = copy(table="orders")
    assert (counts(ended), len(rows())) == ((7, 7, 0, 0), 7)
    assert items(ended)["shop/orders"].attempts == (1 if failures == 1 else 2)


def test_a_repeated_key_is_counted_across_activities(api, copy, monkeypatch):
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    api.records = [*numbered(6), {"id": 1, "new": True}, {"name": "no key"}]
    assert counts(copy(table="orders")) == (8, 6, 1, 1)
    assert rows()["1"] == {"id": 1, "new": True}


def test_a_value_that_became_null_is_gone(storage, api, copy):
    for note in ("fragile", None):
        api.records = numbered(1, note=note)
        copy(table="orders")
    assert rows() == {"1": {"id": 1}}


def test_names_are_legal_distinct_and_the_same_on_every_run(storage, api, copy):
    record = {"id": 1, "ship": {"zone": "a"}, "ship.zone": "b", "ship_zone": "c", "RowKey": "d"}
    record |= {"Timestamp": "e", "1st-try": "f", "": "g", "größe": "h", "tags": ["i"], "etag": "j"}
    api.records = [record]
    ended = copy(table="orders")
    assert rows()["1"] == {
        "id": 1,
        "ship_zone_2": "a",
        "ship_zone_3": "b",
        "ship_zone": "c",
        "RowKey_2": "d",
        "Timestamp_2": "e",
        "_1st_try": "f",
        "_": "g",
        "größe": "h",
        "tags": '["i"]',
        "etag": "j",
    }
    assert items(ended)["shop/orders"].output["properties"]["ship.zone"] == "ship_zone_2"
    api.records = [{"id": 1, "ship.zone": "b"}]
    copy(table="orders")
    assert rows()["1"] == {"id": 1, "ship_zone_3": "b"}


def test_unfit_rows_are_rejected_with_the_reason(storage, api, copy, landed):
    unfit = {
        "no key": {"id": None},
        "not a single value": {"id": [1]},
        "key is longer": {"id": "k" * 513},
        "longer than 32,768": {"id": 2, "text": "x" * 40_000},
        "larger than 1 MiB": {"id": 3} | {f"t{n}": "x" * 30_000 for n in range(20)},
        "a table holds 252": {"id": 4} | {f"n{n}": n for n in range(252)},
    }
    api.records = [{"id": 1}, *unfit.values()]
    ended = copy(table="orders")
    assert (ended.status, counts(ended), list(rows())) == ("Failed", (7, 1, 6, 0), ["1"])
    rejected = landed(*items(ended)["shop/orders"].rejects)
    for entry, record in zip(rejected, unfit.values(), strict=True):
        assert entry["row"].items() >= record.items()
    assert all(reason in entry["reason"] for reason, entry in zip(unfit, rejected, strict=True))
    assert rejected[1]["position"] == {"record": 3}


def test_a_failed_copy_writes_nothing(api, copy):
    api.on_request(3, reply({"detail": "No"}, 403))
    ended = copy(table="orders")
    assert (ended.status, counts(ended), len(rows())) == ("Failed", (0, 0, 0, 0), 0)


def test_a_wrong_key_is_pointed_out(api, copy):
    absent = copy(table="orders", row_key="idd")
    assert (absent.status, absent.rows_rejected) == ("Failed", 7)
    assert "nothing is at idd" in items(absent)["shop/orders"].error
    api.records = numbered(7, zone="a")
    shared = items(copy(table="orders", row_key="zone"))["shop/orders"]
    assert "6 of the rows were superseded by a newer one" in shared.output["note"]


def test_a_column_that_no_record_has_is_pointed_out(api, copy):
    ended = copy(table="orders", columns="number=id,nmae", row_key="number")
    assert rows()["7"] == {"number": 7}
    assert "No record has a value for nmae" in items(ended)["shop/orders"].output["note"]


@given(st.text(min_size=1).filter(str.strip), st.text(min_size=1).filter(str.strip), st.text())
def test_any_keys_can_be_read_back_and_any_name_is_legal(first, second, column):
    key = Key(["a", "b"]).joined([first, second])
    assert [decode_key(part) for part in key.split("|")] == [first, second]
    assert entity_fault(Entity("p", key, {_legal(column) + "_2": 1})) is None
