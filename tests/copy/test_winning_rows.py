"""Which of a key's rows an upsert from SQL keeps."""

import pytest

STAMPS = {
    "sqlite": "CREATE TRIGGER stamp AFTER INSERT ON t BEGIN UPDATE t SET v = 50; END",
    "tsql": "CREATE TRIGGER stamp ON t AFTER INSERT AS UPDATE t SET [v] = 50",
    "postgres": "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS "
    "'BEGIN NEW.v := 50; RETURN NEW; END';"
    "CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
}


@pytest.mark.parametrize("dialect", STAMPS)
def test_a_watermark_that_the_targets_trigger_sets_hides_no_update(
    scratch, new_connection, dialect
):
    db = new_connection(dialect)
    db.script("CREATE TABLE t (id int PRIMARY KEY, n int, v int)")
    db.script(STAMPS[dialect])
    for n in (1, 2):
        scratch.write(f"raw/in/{n}.csv", f"id,n,v\n1,{n},{n}\n")
        run = scratch.run("copy", source="lake:raw/in", target=db.at("t"), key="id", watermark="v")
        assert (run.error, db.rows("SELECT n FROM t")) == (None, [(n,)])


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"query": "SELECT id, n FROM s"}, None),
        ({"query": "SELECT id, n FROM (SELECT * FROM s ORDER BY n) o"}, None),
        ({"source": "sql:src/v"}, None),
        ({"query": "SELECT id, n FROM s ORDER BY n DESC"}, [5, 7]),
        ({"query": "SELECT id, n FROM s", "watermark": "n"}, [6, 7]),
        ({"query": "SELECT id, 1 AS n FROM s"}, [1, 1]),
        ({"source": "sql:src/s"}, [5, 7]),
    ],
)
def test_rows_that_share_a_key_need_an_order(scratch, given, kept):
    scratch.execute(
        "src",
        "CREATE TABLE s (id INT, n INT); INSERT INTO s VALUES (1, 6), (2, 7), (1, 5);"
        "CREATE VIEW v AS SELECT * FROM s",
    )
    run = scratch.run("copy", **{"source": "sql:src", "target": "sql:dw/t", "key": "id"} | given)
    if kept:
        assert [row["n"] for row in scratch.query("dw", "SELECT n FROM t ORDER BY id")] == kept
    else:
        assert "different rows for the key 1" in run.error
