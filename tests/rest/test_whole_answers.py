"""Responses that look like the end and are not, and sources that move while they are read."""

import random
import re
import socket
import threading
import time

import pytest
from werkzeug import Response

from shared import http
from shared.errors import LakefeedError, PermanentError, TransientError
from shared.rest import records
from tests.rest.test_paging import SEVEN, answers, ids
from tests.support.fake_api import numbered, reply

NEWER = [{"id": 101}, {"id": 102}]


@pytest.mark.parametrize("size", [10, 25, 100, 1000])
@pytest.mark.parametrize("wrap", [list, lambda rows: {"rows": rows}])
def test_exactly_a_usual_page_with_no_sign_of_its_end_fails(api, size, wrap):
    answers(api, wrap(numbered(size)))
    with pytest.raises(PermanentError, match=r"exactly .* records.*Set `paging`.*paging=none"):
        ids(api)
    assert len(ids(api, paging="none")) == size


def test_so_does_exactly_the_size_that_was_asked_for(api):
    answers(api, numbered(7))
    for name in ("per_page", "maxResults", "maxRows", "sysparm_limit", "pagination[pageSize]"):
        with pytest.raises(PermanentError, match="exactly 7 records"):
            ids(api, query={name: 7})
    assert ids(api, query="store=7") == ids(api, query="per_page=8") == SEVEN


@pytest.mark.parametrize("end", [{"total": 100}, {"next": None}, {"has_more": False}, {"pages": 1}])
def test_a_usual_size_is_fine_where_the_response_says_that_it_is_all(api, end):
    answers(api, {"rows": numbered(100)} | end)
    assert len(ids(api)) == 100


@pytest.mark.parametrize(
    "beside",
    [
        {"summary": {"has_more": True}},
        {"result": {"state": {"nextPageToken": "abc"}}},
        {"summary": {"next": "/orders?p=2"}},
        {"resumptionToken": "abc"},
        {"pagination_token": "abc"},
        {"search_after": [2]},
        {"summary": {"total_count": 7}},
        {"summary": [{"isLastPage": False}]},
    ],
)
def test_a_sign_of_more_counts_wherever_it_is(api, beside):
    answers(api, {"rows": numbered(2)} | beside)
    with pytest.raises(PermanentError, match=f"has more than the 2 records.*{next(iter(beside))}"):
        ids(api, records="rows")


def test_another_lists_flag_neither_ends_nor_fails_it(api):
    first = {"rows": [{"id": 1}], "next": "?p=2", "notes": {"has_more": False}}
    answers(api, first, {"rows": [{"id": 2}], "has_more": False, "notes": {"has_more": True}})
    assert ids(api) == [1, 2]


@pytest.mark.parametrize("style", ["offset", "page"])
@pytest.mark.parametrize(
    "answer",
    [
        reply({"items": None, "message": "Rate limit exceeded"}),
        reply({"items": [], "message": "Too many requests"}),
        reply({"items": None, "message": "Session ended"}),
        reply({"meta": {"result_count": 0}, "message": "Session ended"}),
        reply({"meta": {"result_count": 0, "message": "Rate limit exceeded"}}),
        reply({"meta": {"result_count": 0}, "errors": [{"title": "Unavailable"}]}),
        reply({"meta": {"result_count": 10}}),
        reply({"items": None, "message": "Request unsuccessful"}),
        reply({"items": None, "message": "Could not complete the request"}),
        reply({"items": None, "message": "Data couldn't be retrieved"}),
        Response("null", content_type="application/json"),
        reply("<html><title>Not Found</title></html>", 404),
        reply("default backend - 404", 404),
    ],
)
def test_a_failure_in_place_of_the_second_page_is_not_the_end(api, style, answer):
    api.style, api.gives_total, api.page_size, api.records = style, False, 10, numbered(30)
    api.before = lambda request: answer if int(request.args.get(style, 0)) > 1 else None
    with pytest.raises(LakefeedError):
        ids(api)


@pytest.mark.parametrize("beside", [{}, {"previous_token": "a"}])
def test_a_page_that_counts_no_records_may_leave_them_out(api, beside):
    answers(
        api,
        {"data": [{"id": 1}], "meta": {"result_count": 1, "next_token": "a"}},
        {"meta": {"result_count": 0, "next_token": "b"}},
        {"data": [{"id": 2}], "meta": {"result_count": 1, "next_token": "c"}},
        {"meta": {"result_count": 0} | beside},
    )
    assert ids(api, paging="cursor", next_path="meta.next_token") == [1, 2]


@pytest.mark.parametrize(
    ("relation", "reach", "refuses", "error"),
    [
        ("gte", 6, False, "stopped counting at 6"),
        ("gte", 6, True, "window is too large"),
        ("gte", 9, True, "window is too large"),
        ("gte", 9, False, None),
        ("eq", 6, True, None),
    ],
)
def test_a_total_that_is_a_lower_bound_confirms_no_end(api, relation, reach, refuses, error):
    def search(request):
        start = int(request.args.get("offset", 0))
        if refuses and start >= reach:
            return reply({"error": "Result window is too large"}, 400)
        total = {"value": 6, "relation": relation}
        return reply({"hits": {"total": total, "hits": numbered(reach)[start : start + 3]}})

    api.before = search
    if error:
        with pytest.raises(PermanentError, match=error):
            ids(api, paging="offset")
    else:
        assert len(ids(api, paging="offset")) == reach


@pytest.mark.parametrize("style", ["offset", "page"])
def test_one_stray_404_is_not_the_end(api, style):
    api.style, api.gives_total = style, False
    api.on_request(3, reply({"message": "No route"}, 404))
    assert ids(api) == SEVEN


@pytest.mark.parametrize("style", ["offset", "page"])
@pytest.mark.parametrize(
    "end",
    [
        reply({"items": None, "message": "No more records"}),
        reply({"items": None, "message": "Completed without errors"}),
        reply("<html>Not Found</html>", 404),
    ],
)
def test_ordinary_ends_with_no_total(api, style, end):
    api.style, api.gives_total = style, False
    last = {"offset": 6, "page": 4}[style]
    api.before = lambda request: end if int(request.args.get(style, 0)) > last else None
    assert ids(api) == SEVEN


@pytest.mark.parametrize("style", ["next", "cursor", "offset", "page"])
@pytest.mark.parametrize("recurs", [False, True])
def test_a_total_that_falls_at_the_end_must_hold_on_a_second_reading(api, style, recurs):
    api.style, sent = style, []

    def faltering(request):
        if api._start(request) >= 3 and (recurs or len(sent) < 1 + (style == "offset")):
            sent.append(request)
            return reply({"items": [], "total": 3})
        return None

    api.before = faltering
    if recurs:
        with pytest.raises(PermanentError, match="fell to 3"):
            ids(api)
    else:
        assert sorted(ids(api)) == SEVEN


@pytest.mark.parametrize("style", ["next", "cursor", "offset", "page"])
def test_a_total_that_has_truly_fallen_holds(api, style):
    api.style = style

    def deleting(request):
        if api._start(request) >= 3:
            del api.records[3:]

    api.before = deleting
    assert ids(api)[:3] == [1, 2, 3]


@pytest.mark.parametrize("count", [1, 2, 6, 7])
@pytest.mark.parametrize("name", ["id", "number"])
@pytest.mark.parametrize("paging", ["next_link", "cursor"])
def test_the_last_page_may_link_to_itself_and_repeat_its_last_record(api, count, name, paging):
    def exporting(request):
        start = int(request.args.get("cursor", 0))
        page = [n for n in range(1, count + 1) if n > start][:3] or [count]
        following = page[-1] if paging == "cursor" else f"?cursor={page[-1]}"
        return reply({"items": [{name: n} for n in page], "next": following})

    api.before = exporting
    assert ids(api, name, paging=paging, next_path="next") == list(range(1, count + 1))


def test_a_full_page_that_links_to_itself_may_be_stuck(api):
    answers(api, {"items": numbered(100), "next": "?since=5"})
    with pytest.raises(PermanentError, match="has_more=none"):
        ids(api)
    assert len(ids(api, has_more="none")) == 100


def test_a_last_page_may_give_its_own_cursor_and_then_nothing(api):
    answers(api, *({"items": rows, "next": "s"} for rows in ([{"id": 1}], [{"id": 2}], [])))
    assert ids(api, paging="cursor", next_path="next") == [1, 2]


@pytest.mark.parametrize("cursor", ['[1700000000,"b",1.10]', '{"id":{"N":"2"}}'])
def test_a_cursor_that_is_an_array_or_an_object_is_posted_as_one(api, cursor):
    answers(api, f'{{"items": [{{"id": 1}}], "after": {cursor}}}', {"items": [{"id": 2}]})
    paging = {"paging": "cursor", "next_path": "after", "page_in": "body", "method": "POST"}
    assert ids(api, **paging) == [1, 2]
    assert api.requests[1].data.decode() == f'{{"cursor":{cursor}}}'


@pytest.mark.parametrize("given", [{}, {"records": "data.orders.nodes"}])
def test_throttling_under_status_200_is_a_transient_error(api, given):
    cost = {"requestedQueryCost": 502, "throttleStatus": {"currentlyAvailable": 2}}
    cost["throttleStatus"]["restoreRate"] = 50.0
    errors = [{"message": "Slow", "extensions": {"code": "THROTTLED"}}]
    answers(api, {"errors": errors, "extensions": {"cost": cost}})
    with pytest.raises(TransientError) as raised:
        ids(api, **given)
    assert raised.value.retry_after == 10


def test_a_response_too_big_to_hold_is_refused_with_the_way_round(api, monkeypatch):
    monkeypatch.setattr(records, "MAX_VALUES", 100)
    answers(api, numbered(3, text="a," * 100))
    assert ids(api) == [1, 2, 3]
    answers(api, numbered(101))
    with pytest.raises(PermanentError, match=r"over 100 values.*smaller pages.*land_response"):
        ids(api)


def test_headers_that_trickle_are_cut_off(monkeypatch):
    monkeypatch.setattr(http, "RESPONSE_SECONDS", 0.05)

    def trickle(server):
        with server.accept()[0] as connection:
            connection.recv(4096)
            for byte in b"HTTP/1.1 200 OK\r\nX-Slow: " + b"a" * 300:
                try:
                    connection.send(bytes([byte]))
                except OSError:
                    return
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=[server], daemon=True).start()
        started = time.monotonic()
        with pytest.raises(TransientError, match="took over"):
            http.send("GET", f"http://127.0.0.1:{server.getsockname()[1]}")
    assert time.monotonic() - started < 2


@pytest.mark.parametrize("style", ["offset", "page", "next"])
@pytest.mark.parametrize("gives_total", [False, True])
@pytest.mark.parametrize("name", ["id", "number"])
def test_a_deletion_that_no_total_shows_loses_no_record(api, style, gives_total, name):
    api.style, api.gives_total, api.page_size = style, gives_total, 4
    for seed in range(8):
        dice, api.records = random.Random(seed), [{name: n} for n in range(20)]

        def churn(request, dice=dice):
            if dice.random() < 0.3:
                del api.records[dice.randrange(len(api.records))]
                api.records += [{name: 1000 + len(api.requests)}] * gives_total

        api.before = churn
        read = ids(api, name)
        assert len(read) == len(set(read))
        assert {record[name] for record in api.records if record[name] < 1000} <= set(read)


@pytest.mark.parametrize("style", ["offset", "page", "next"])
@pytest.mark.parametrize("gives_total", [False, True])
def test_an_insertion_that_undoes_a_deletion_hides_no_record(api, style, gives_total):
    api.style, api.gives_total, api.page_size = style, gives_total, 3
    for first in range(2, 7):
        for gap in (1, 2):
            api.records, api.requests, api.before = numbered(8), [], lambda request: None
            api.on_request(first, lambda: api.records.pop(0))
            api.on_request(first + gap, lambda: api.records.insert(0, {"id": 0}))
            assert sorted(n for n in ids(api) if n > 1) == list(range(2, 9))


@pytest.mark.parametrize(
    ("style", "seed"),
    [("offset", 84), ("offset", 194), ("offset", 816), ("page", 115), ("page", 117), ("page", 213)],
)
@pytest.mark.parametrize("name", ["id", "number"])
def test_heavy_churn_loses_and_doubles_no_record(api, style, seed, name):
    api.style, api.gives_total, api.page_size = style, False, 4
    dice, api.records = random.Random(seed), [{name: n} for n in range(20)]

    def churn(request):
        if dice.random() < 0.25:
            del api.records[dice.randrange(len(api.records))]
        if dice.random() < 0.25:
            at = dice.randrange(len(api.records) + 1)
            api.records.insert(at, {name: 1000 + len(api.requests)})

    api.before = churn
    read = ids(api, name)
    assert len(read) == len(set(read))
    assert {record[name] for record in api.records if record[name] < 1000} <= set(read)


@pytest.mark.parametrize("request_number", [3, 4])
def test_the_last_record_is_not_doubled_when_it_is_pushed_past_the_end(api, request_number):
    api.style, api.page_size, api.records = "offset", 4, [{"n": n} for n in range(1, 7)]

    def insert_and_delete():
        api.records.insert(0, {"n": 0})
        api.on_request(request_number + 1, lambda: api.records.pop(0))

    api.gives_total = False
    api.on_request(request_number, insert_and_delete)
    assert sorted(n for n in ids(api, "n") if n) == list(range(1, 7))


@pytest.mark.parametrize("style", ["offset", "page", "next"])
def test_an_insertion_doubles_no_record_that_has_no_id(api, style):
    api.style, api.page_size = style, 3
    for request in range(2, 7):
        api.records, api.requests, api.gives_total = [{"n": n} for n in SEVEN], [], request % 2
        api.before = lambda request: None
        api.on_request(request, lambda: api.records.insert(0, {"n": 0}))
        assert sorted(n for n in ids(api, "n") if n) == SEVEN


def test_equal_records_with_no_id_fail_if_they_move(api):
    api.records = [{"n": n} for n in (1, 1, 2, 3, 4, 5)]
    api.on_request(2, lambda: api.records.insert(0, {"n": 0}))
    with pytest.raises(PermanentError, match="equal and have no id"):
        ids(api, "n")


@pytest.mark.parametrize("style", ["offset", "page"])
def test_a_page_of_insertions_is_not_the_end(api, style):
    api.style, api.gives_total = style, False
    for request in range(2, 8):
        api.records, api.requests, api.before = numbered(10), [], lambda request: None
        api.on_request(request, lambda: setattr(api, "records", [*NEWER, *api.records]))
        assert sorted(n for n in ids(api) if n < 100) == list(range(1, 11))


@pytest.mark.parametrize("link", ["?p=N", "?startRow=N", "/page/N", "N"])
def test_pages_are_checked_however_their_number_is_sent(api, link):
    def paged(request):
        number = int(re.sub(r"\D", "", request.full_path) or 0)
        following = link.replace("N", str(number + 1)) * (2 * number + 2 < len(api.records))
        return reply({"items": api.records[2 * number :][:2], "next": following})

    api.on_request(2, lambda: api.records.pop(0))
    api.before = lambda request, before=api.before: before(request) or paged(request)
    cursor = {"paging": "cursor", "next_path": "next", "page_param": "page"}
    assert sorted(ids(api, **cursor if link == "N" else {})) == SEVEN


@pytest.mark.parametrize("style", ["next", "link_header", "offset", "page"])
def test_a_record_that_an_update_moves_to_the_end_hides_no_other(api, style):
    api.style = style
    api.on_request(3, lambda: api.records.append(api.records.pop(0) | {"changed": True}))
    assert set(ids(api)) == set(SEVEN)


@pytest.mark.parametrize("style", ["next", "offset", "page"])
@pytest.mark.parametrize("name", ["id", "number"])
def test_records_that_differ_in_every_response_are_read_once(api, style, name):
    api.style, api.gives_total = style, False

    def stamping(request):
        api.records = [{name: n, "served": len(api.requests)} for n in SEVEN]

    api.before = stamping
    assert ids(api, name, query={"page": 1} if style == "page" else {}) == SEVEN


@pytest.mark.parametrize("odd_offset", ["refused", "rounded down"])
def test_an_api_whose_offsets_must_be_whole_pages(api, odd_offset):
    def paged(request):
        offset = int(request.args["offset"])
        if offset % 3 and odd_offset == "refused":
            return reply({"error": "Not a multiple of limit"}, 400)
        return reply(numbered(9)[offset // 3 * 3 :][:3])

    api.before = paged
    assert ids(api, paging="offset") == list(range(1, 10))


def test_offsets_overlap_so_that_no_page_is_asked_for_twice(api):
    api.style, api.page_size, api.records = "offset", 10, numbered(25)
    assert len(ids(api)) == 25
    assert [request.args["offset"] for request in api.requests] == ["0", "9", "18", "24", "25"]


def test_an_api_that_sends_another_encoding(api):
    answers(api, '[{"id": "é€"}]'.encode("cp1252"))
    with pytest.raises(PermanentError, match="set `encoding`"):
        ids(api)
    assert ids(api, encoding="cp1252") == ["é€"]


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        ({"recordsTotal": 99}, "counts 99"),
        ({"page": 1, "per_page": 7}, "exactly 7"),
        ({"meta": {"pageSize": 7}}, "exactly 7"),
        ({"startAt": 0, "maxResults": 7}, "exactly 7"),
        ({"limit": 500, "max_page_size": 7}, "exactly 7"),
        ({"success": False}, "reports an error"),
    ],
)
def test_a_response_that_shows_itself_to_be_a_part_fails(api, beside, message):
    answers(api, {"rows": numbered(7)} | beside)
    with pytest.raises(PermanentError, match=message):
        ids(api)


@pytest.mark.parametrize(
    "beside",
    [
        {"recordsTotal": 99, "recordsFiltered": 7},
        {"per_page": 8},
        {"size": 7, "count": 7},
        {"maxResults": 7, "total": 7},
        {"maxResults": 7, "isLast": True},
    ],
)
def test_one_that_only_describes_itself_does_not(api, beside):
    answers(api, {"rows": numbered(7)} | beside)
    assert ids(api) == SEVEN


@pytest.mark.parametrize("style", ["page", "offset"])
@pytest.mark.parametrize("hidden", [range(4, 7), range(4, 10), range(7, 10)])
def test_a_page_that_a_filter_has_emptied_is_not_the_end(api, style, hidden):
    def filtered(request):
        at = int(request.args.get(style, 1))
        page = numbered(14)[at * 3 - 3 if style == "page" else at :][:3]
        return reply([record for record in page if record["id"] not in hidden])

    api.before = filtered
    assert ids(api, paging=style) == [n for n in range(1, 15) if n not in hidden]


SIGNS = {
    "link": lambda style, at: {"next": f"?{style}={at}" if at else None},
    "cursor": lambda style, at: {"meta": {"next_cursor": f"c{at}" if at else ""}},
    "flag": lambda style, at: {"has_more": bool(at)},
}


@pytest.mark.parametrize("style", ["page", "offset"])
@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("hidden", [range(1, 19), range(4, 22), range(7, 25)])
def test_empty_pages_are_followed_while_they_show_more(api, style, sign, hidden):
    def filtered(request):
        at = int(request.args.get(style, 1))
        start, following = (at * 3 - 3, at + 1) if style == "page" else (at, at + 3)
        rows = [record for record in numbered(24)[start:][:3] if record["id"] not in hidden]
        more = SIGNS[sign](style, following if start + 3 < 24 else None)
        return reply({"rows": rows, "count": len(rows)} | more)

    api.before = filtered
    assert ids(api, paging=style, records="rows") == [n for n in range(1, 25) if n not in hidden]


@pytest.mark.parametrize(
    "end",
    [
        lambda at: {"next_cursor": "the last"},
        lambda at: {"next_offset": at},
        lambda at: {"next": f"?offset={at}"},
        lambda at: {"next": f"?offset={at + 3}", "total": 7},
    ],
)
def test_a_cursor_that_leads_no_further_is_the_end(api, end):
    def feed(request):
        rows = numbered(7)[(at := int(request.args["offset"])) :][:3]
        return reply({"rows": rows} | end(at + len(rows)))

    api.before = feed
    assert ids(api, paging="offset") == SEVEN


@pytest.mark.parametrize("given", [{"paging": "page"}, {}])
def test_an_api_that_always_links_to_another_page_is_asked_about(api, given):
    def endless(request):
        at = int(request.args.get("page", 1))
        return reply({"rows": numbered(7) * (at == 1), "next": f"?page={at + 1}"})

    api.before = endless
    with pytest.raises(PermanentError, match=r"nothing new in 200 pages.*has_more=none"):
        ids(api, **given)
    assert ids(api, has_more="none", **given) == SEVEN


def test_an_empty_first_page_with_a_cursor_is_not_an_empty_source(api):
    answers(api, {"items": [], "nextPageToken": "a"})
    with pytest.raises(PermanentError, match="next_path=nextPageToken"):
        ids(api)


def test_a_failure_past_the_last_page_loses_no_record_that_slipped_back(api, copy, landed):
    api.style, api.gives_total, api.records = "page", False, numbered(5)
    failures = [reply({}, 503)]

    def before(request):
        page = request.args.get("page")
        if page == "3":
            api.records = numbered(5)[1:]
        return failures.pop() if page == "4" and failures else None

    api.before = before
    assert (copy().status, landed()) == ("Succeeded", numbered(5))


@pytest.mark.parametrize(("first", "count"), [(0, 7), (1, 12), (0, 60)])
def test_an_offset_that_counts_pages_is_refused(api, first, count):
    def paged(request):
        return reply(numbered(count)[max(int(request.args.get("offset", 0)) - first, 0) * 5 :][:5])

    api.before = paged
    with pytest.raises(PermanentError, match="paging=page and page_param=offset"):
        ids(api, paging="offset")
    assert len(ids(api, paging="page", page_param="offset")) == count


def test_a_field_that_the_api_renames_does_not_empty_its_column(api, scratch):
    given = {"source": "api:shop/o", "target": "sql:dw/t", "key": "id", "columns": "id,amount"}
    api.records = numbered(3, amount=5)
    assert scratch.run("copy", **given).error is None
    api.records = numbered(3, total=6)
    assert "have total in place of amount" in scratch.run("copy", **given).error
    assert scratch.run("copy", **given | {"columns": "id,amount=total"}).error is None
    assert scratch.query("dw", "SELECT DISTINCT amount FROM t") == [{"amount": 6}]


def test_a_later_key_is_not_merged_with_one_that_is_equal_only_as_a_number(api, scratch):
    given = {"source": "api:shop/o", "target": "sql:dw/t", "key": "id"}
    api.before = lambda _: reply(b'[{"id": 1.1, "n": 1}]')
    assert scratch.run("copy", **given).error is None
    api.before = lambda _: reply(b'[{"id": 1.10, "n": 2}]')
    assert "set types to id=text" in scratch.run("copy", **given).error
    assert scratch.query("dw", "SELECT n FROM t") == [{"n": 1}]
