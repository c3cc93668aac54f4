"""JSON wrappers, files of another kind and renamed fields, none of which may load unseen."""

import json

import pytest

SALES = [{"sku": "a"}]
PAGE = "<html>\n<body>Session expired</body>\n</html>\n"


@pytest.fixture
def load(scratch):
    """Adds a file to the folder for each text or document, copies it, and gives the error."""

    def load(*files, **given):
        for file in files:
            name = f"raw/in/{len(scratch.files('raw/in'))}"
            ending, text = ("csv", file) if isinstance(file, str) else ("json", json.dumps(file))
            scratch.write(f"{name}.{ending}", text)
        return scratch.run("copy", **{"source": "lake:raw/in", "target": "sql:dw/t"} | given).error

    return load


@pytest.fixture
def rows(scratch):
    return lambda table="t": scratch.query("dw", f"SELECT * FROM {table}")


def test_a_wrappers_data_is_in_each_row_and_a_mere_envelope_is_not(load, rows):
    envelope = {"count": 1, "generated_at": "2026-03-01", "paging": {"n": 1}, "errors": []}
    assert load(envelope | {"data": SALES}) is None
    assert rows() == SALES
    assert load({"store": "north", "sales": SALES}, {"store": "south", "sales": []}) is None
    assert [row["_root.store"] for row in rows()] == [None, "north"]
    assert load(target="sql:dw/u", columns="sku,store=_root.store,n=_root.count") is None
    assert [tuple(row.values()) for row in rows("u")] == [("a", None, 1), ("a", "north", None)]


def test_data_whose_name_is_like_an_envelopes_is_kept(load, rows):
    beside = [{"account": "A"}, {"code": "N"}, {"code": 200, "type": "FeatureCollection"}]
    assert load(*(each | {"sales": SALES} for each in beside)) is None
    assert [list(row.values())[1:] for row in rows()] == [["A", None], [None, "N"], [None, None]]


def test_an_object_keyed_by_id_keeps_its_keys(load, rows):
    assert load({f"k{n}": {"n": n} for n in range(20)}, key="_key") is None
    assert {row["_key"]: row["n"] for row in rows()} == {f"k{n}": n for n in range(20)}


@pytest.mark.parametrize(
    ("document", "key"),
    [
        ({"id": 1, "customer": "A", "lines": SALES}, []),
        ({"order_id": 1, "items": []}, []),
        ({"code_name": "A", "variants": []}, "code_name"),
    ],
)
def test_a_file_that_may_be_one_record_is_asked_about(load, rows, document, key):
    assert "Set `records` to $" in load(document, key=key, mode="upsert" if key else "append")
    assert load(records="$") is None
    assert [list(row) for row in rows()] == [list(document)]


def test_someone_elses_table_takes_a_wrappers_value_only_if_it_has_a_column_for_it(
    load, rows, scratch
):
    scratch.execute("dw", "CREATE TABLE t (sku text); CREATE TABLE u (sku text, store text)")
    assert load({"store": "north", "sales": SALES}) is None
    assert rows() == SALES
    assert load(target="sql:dw/u") is None
    assert rows("u") == [{"sku": "a", "store": "north"}]


def test_a_wrappers_value_fills_no_column_that_may_mean_something_else(load, rows, scratch):
    scratch.execute("dw", "CREATE TABLE t (sku text, store text, status text)")
    document = {"store": "north", "status": "ok", "sales": [{"sku": "a", "Store": "own"}]}
    assert "status=_root.status" in load(document)
    assert load(new_columns="ignore") is None
    assert rows() == [{"sku": "a", "store": "own", "status": None}]


def test_a_wrapper_that_is_too_large_for_each_row_is_not_dropped(load, rows):
    assert load({"meta": {"about": "x" * 11_000}, "sales": SALES}) is None
    assert "over 10 KB" in load({"store": "north", "terms": "x" * 11_000, "sales": SALES})
    assert load(columns="sku") is None
    assert rows() == SALES * 2


def test_the_date_of_a_rolling_export_does_not_make_its_rows_new(load, rows):
    def export(day, store="north"):
        return {"store": store, "date": f"2026-03-0{day}", "count": day, "sales": sales[:day]}

    sales = [{"v": n, "sku": "a"} for n in (1, 2, 3)]
    assert load(export(1), export(2), watermark="v") is None
    assert load(export(3), watermark="v") is None
    assert [row["v"] for row in rows()] == [1, 2, 3]


def till(*sales):
    return "sold,item\n" + "".join(f"2026-03-01{time},{item}\n" for time, item in sales)


NORTH = till(("T10:00", "tea"), ("T10:02", "bun"), ("T10:05", "coffee"), ("T10:09", "pie"))
SOUTH = till(("T09:59", "jam"), ("T10:03", "egg"), ("T10:05", "coffee"), ("T10:07", "ham"))


@pytest.mark.parametrize("in_one_load", [True, False])
@pytest.mark.parametrize(
    ("answer", "coffees"), [({"mode": "append"}, 2), ({"watermark": "sold", "overlap": "1h"}, 1)]
)
def test_a_sale_that_two_tills_both_made_is_not_taken_for_a_repeat(
    load, rows, in_one_load, answer, coffees
):
    if in_one_load:
        error = load(NORTH, SOUTH, watermark="sold")
    else:
        error = load(NORTH, watermark="sold") or load(SOUTH, watermark="sold")
    assert "1.csv shares a few rows" in error
    assert load(**answer) is None
    items = [row["item"] for row in rows()]
    assert (items.count("coffee"), len(items)) == (coffees, 6 + coffees)


def test_exports_that_repeat_the_start_of_a_day_load_each_row_once(load, rows):
    sales = [("", f"item{n}") for n in range(12)]
    morning = till(*sales[:2])
    assert load(morning, morning + "\n", till(*sales[:3]), watermark="sold") is None
    assert load(till(*sales), watermark="sold") is None
    assert [row["item"] for row in rows()] == [item for _, item in sales]


@pytest.mark.parametrize("failure", [{"errors": [{"message": "timed out"}]}, {"success": False}])
def test_records_beside_an_error_may_not_be_all(load, rows, failure):
    assert "reports an error beside" in load({"data": SALES} | failure)
    assert load(allow_rejects=True) is None
    assert rows() == SALES


@pytest.mark.parametrize("target", ["sql:dw/t", "lake:out/t.csv", "table:rows"])
def test_an_error_page_does_not_take_the_place_of_the_rows(load, scratch, target):
    given = {"target": target} | ({"key": "id"} if target == "table:rows" else {})
    assert load("id,amt\n1,10\n", **given) is None
    scratch.write("raw/in/0.csv", PAGE)
    assert "none of the columns" in load(**given)
    assert load(source=target, target="sql:dw/back") is None
    assert [row["amt"] for row in scratch.query("dw", "SELECT amt FROM back")] == [10]


def test_a_file_that_was_misread_can_be_read_again_in_another_way(load, rows):
    assert load("a^b\nx^y\n") is None
    assert load(delimiter="^") is None
    assert rows()[0]["b"] == "y"


def test_a_later_dates_file_is_compared_with_the_last(load, scratch):
    given = {"source": "lake:raw/{run_date}.csv", "target": "lake:out/t.parquet"}
    scratch.write("raw/2025-03-01.csv", "id\n1\n")
    scratch.write("raw/2025-03-02.csv", PAGE)
    assert load(run_date="2025-03-01", **given) is None
    assert "none of the columns" in load(run_date="2025-03-02", **given)


def test_an_appended_file_of_another_kind_is_left_out_alone(load, rows):
    load("name,city\nAsha,Pune\n", mode="append")
    error = load("Li,Oslo\nBo,Rome\n", "Name,age\nEva,3\n", mode="append")
    assert "1.csv: It has 'Li', 'Oslo', and none of the columns of sql:dw/t" in error
    assert [list(row.values()) for row in rows()] == [["Asha", "Pune", None], ["Eva", None, 3]]
    assert load(mode="append", new_columns="add") is None
    assert rows()[-1]["Li"] == "Bo"


def test_the_files_of_a_first_load_are_compared_with_each_other(load):
    given = {"mode": "append", "add_columns": {"by": "me"}}
    assert "none of the columns of the files before" in load(PAGE, "id\n1\n", **given)


def test_json_with_none_of_the_chosen_columns_is_not_rows_of_nulls(load):
    assert "No record has any of sku" in load(SALES, [{"message": "Expired"}], columns="sku")


@pytest.mark.parametrize("given", [{}, {"columns": "id,paid.amount"}, {"new_columns": "ignore"}])
def test_a_renamed_field_does_not_empty_its_column(load, rows, given):
    load([{"id": n, "paid": {"amount": n or None}} for n in range(3)], key="id", **given)
    error = load(*([{"id": n, "paid": {"amt": 11}}] for n in range(3)), key="id", **given)
    assert "have paid.amt in place of paid.amount" in error
    assert [row["paid.amount"] for row in rows()] == [None, 1, 2]
    assert load(key="id", **given | {"new_columns": "add"}) is None


@pytest.mark.parametrize(("shipped", "cancelled"), [(1, 1), (2, 3), (3, 2)])
def test_two_records_do_not_show_that_a_field_was_renamed(load, rows, shipped, cancelled):
    assert load([{"id": n, "shipped_by": "air"} for n in range(shipped)], key="id") is None
    assert load([{"id": 9 - n, "reason": "late"} for n in range(cancelled)], key="id") is None
    assert len(rows()) == shipped + cancelled


PRICED = [{"id": n, "price": 5} for n in range(1, 11)]


@pytest.mark.parametrize("given", [{}, {"columns": "id,price"}])
@pytest.mark.parametrize("key", [1, 20])
def test_one_record_with_a_new_name_and_a_new_value_empties_nothing(load, rows, key, given):
    assert load(PRICED, key="id", **given) is None
    assert "have cost in place of price," in load([{"id": key, "cost": 6}], key="id", **given)
    assert rows() == PRICED


def test_a_field_that_came_later_may_be_renamed_too_and_in_only_some_records(load, rows):
    assert load([{"id": 1}], key="id") is None
    assert load(PRICED, key="id") is None
    assert "have cost in place of price," in load([{"id": 1, "cost": 6}, {"id": 2}], key="id")
    assert rows() == PRICED


def test_one_record_shows_a_rename_if_its_row_has_that_value(scratch, load, db):
    old = {"mail": "a@b.c", "sum": 12.5, "at": "2026-03-01T09:30:00", "utc": "2026-03-01T09:30:00Z"}
    given = {"target": db.at("t"), "key": "id"}
    assert load([{"id": 1} | old, {"id": 2} | old], **given) is None
    for name in old:
        renamed = {"new" if each == name else each: value for each, value in old.items()}
        scratch.write("raw/in/1.json", json.dumps([{"id": 2} | old, {"id": 1} | renamed]))
        assert f"have new in place of {name}," in load(**given)
    assert load(new_columns="add", **given) is None


def test_an_optional_field_is_known_by_its_values_under_a_new_name(load, rows):
    plain = [{"id": n} for n in range(150)]
    assert load([*plain, {"id": 150, "phone": "+47 1"}], key="id") is None
    later = [*(each | {"tier": "a"} for each in plain), {"id": 150, "phone_number": "+47 1"}]
    assert "have phone_number in place of phone," in load(later, key="id")
    assert rows()[-1] == {"id": 150, "phone": "+47 1"}
    assert load(key="id", new_columns="add") is None


@pytest.mark.parametrize("second", [{"rating": 3}, {"discount": 10}])
def test_an_optional_field_may_have_a_new_ones_value_by_chance(load, rows, second):
    assert load([{"id": 1, "discount": 5}, {"id": 2, "discount": 10}, {"id": 3}], key="id") is None
    assert load([{"id": 1, "rating": 5}, {"id": 2} | second], key="id") is None
    assert rows()[0] == {"id": 1, "discount": None, "rating": 5}


def test_a_row_may_lose_a_field_that_has_come_and_gone_and_gain_another(load, rows):
    for fields in ({"shipped_by": "air"}, {}, {"shipped_by": "air", "open": 1}):
        assert load([{"id": 1} | fields, {"id": 2, "open": 1}], key="id") is None
    later = [{"id": 1, "reason": "late", "closed": 1}, {"id": 3, "reason": "air"}]
    assert load(later, key="id") is None
    assert (rows()[0]["shipped_by"], rows()[0]["reason"]) == (None, "late")


def test_optional_fields_come_and_go(load, rows):
    for records in (
        [
            {"id": 1, "v": 1, "hold": "x", "ship": {"zone": 1}},
            {"id": 2, "v": 1, "ship": {"zone": 2}},
        ],
        [{"id": 1, "v": 2, "coupon": "y", "ship": {"zone": 1}}],
        [{"id": 2, "v": 2, "ship": None}],
        [{"id": 1, "v": 3, "gift": True}, {"id": 3}],
    ):
        assert load(records, key="id") is None
    assert len(rows()) == 3


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize("name", ["{}.csv", "export_{}_2026.csv", "{}/part-1.csv"])
def test_two_tables_in_a_folder_do_not_go_into_one(load, rows, scratch, name, is_later):
    scratch.write(f"raw/in/{name.format('customers')}", "id,name\n1,Li\n")
    assert not (is_later and load(mode="append"))
    scratch.write(f"raw/in/{name.format('orders')}", "id,total\n1,5\n")
    assert "may be another table, as it has the column total" in load(mode="append")
    assert not is_later or rows() == [{"id": 1, "name": "Li"}]
    assert load(mode="append", new_columns="add") is None
    assert len(rows()) == 2


@pytest.mark.parametrize(
    ("first", "second", "shared", "given"),
    [
        ("sales.csv", "Sales_2026.tsv", "id", {}),
        ("2025/jan.csv", "2026/february (1).csv", "id", {}),
        ("umsatz_Mai.csv", "umsatz_März.csv", "id,n", {}),
        ("london.csv", "paris.csv", "id,n", {}),
        ("north.csv", "south.csv", "id", {"columns": "id"}),
        ("north.csv", "south.csv", "id", {"new_columns": "ignore"}),
    ],
)
def test_one_feeds_columns_may_drift(load, rows, scratch, first, second, shared, given):
    for name, own in ((first, "old"), (second, "new")):
        scratch.write(f"raw/in/{name}", f"{shared},{own}\n{'1,' * shared.count(',')}1,2\n")
    assert load(**given) is None
    assert len(rows()) == 2


def test_someone_elses_table_may_be_meant_for_files_with_different_columns(load, rows, scratch):
    scratch.execute("dw", "CREATE TABLE t (id int, vat int, tax int)")
    scratch.write("raw/in/france.csv", "id,vat\n1,5\n")
    scratch.write("raw/in/ohio.csv", "id,tax\n2,6\n")
    assert load() is None
    assert len(rows()) == 2
