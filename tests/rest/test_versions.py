"""A record that an API sends in two versions, or without a field that it had."""

import pytest

from tests.support.fake_api import PAGING

SOURCE = {"source": "api:shop/orders", "target": "sql:dw/t"}


def landed(scratch):
    return sorted((row["id"], row["v"]) for row in scratch.query("dw", "SELECT * FROM t"))


@pytest.mark.parametrize("style", ["next", "cursor", "offset", "page"])
def test_a_snapshot_does_not_hold_an_edited_record_twice(api, scratch, style):
    def edit(request):
        if len(api.requests) == 3:
            api.records = [*api.records[1:], {"id": 1, "v": 2}]
            api.records[:0] = [{"id": 0, "v": 1}] * (style == "cursor")  # A cursor keeps its place.

    api.style, api.page_size, api.before = style, 2, edit
    api.records = [{"id": n, "v": 1} for n in range(1, 8)]
    assert "was edited while" in scratch.run("copy", **SOURCE, **PAGING[style]).error
    assert scratch.run("copy", **SOURCE, **PAGING[style]).error is None
    assert landed(scratch)[-7:] == [(1, 2), *((n, 1) for n in range(2, 8))]


@pytest.mark.parametrize("style", ["next", "cursor", "offset", "page"])
def test_an_id_may_repeat_on_a_later_page(api, scratch, style):
    rows = [(1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (1, 2)]
    api.style, api.page_size, api.records = style, 2, [{"id": n, "v": v} for n, v in rows]
    assert scratch.run("copy", **SOURCE, **PAGING[style]).error is None
    assert landed(scratch) == sorted(rows)


def test_a_longer_overlap_after_a_lost_field_doubles_no_record(api, scratch):
    given = SOURCE | {"watermark": "v", "watermark_param": "after"}
    api.records = [{"id": 1, "v": 1, "note": "a"}, {"id": 2, "v": 9, "note": "b"}]
    scratch.run("copy", **given)
    api.records = [{"id": 1, "v": 1}, {"id": 2, "v": 9}]
    assert "reload=true" in scratch.run("copy", **given, overlap="20").error
    assert landed(scratch) == [(1, 1), (2, 9)]


def test_a_record_that_is_pushed_onto_the_next_page_may_gain_a_null(api, scratch):
    def change():
        api.records = [each | {"note": None} for each in [{"id": 0, "v": 1}, *api.records]]

    api.style, api.page_size, api.gives_total = "offset", 3, False
    api.records = [{"id": n, "v": 1} for n in range(1, 6)]
    api.on_request(2, change)
    assert scratch.run("copy", **SOURCE, paging="offset", watermark="v").error is None
    assert landed(scratch) == [(n, 1) for n in range(6)]
