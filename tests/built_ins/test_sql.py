"""The step `sql`, on each kind of database."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from shared import sql
from shared.errors import TransientError, UsageError
from shared.sql.base import BusyError

TABLE = "CREATE TABLE notes (id int PRIMARY KEY, note varchar(100), amount decimal(30,20))"
INSERT = "query = \"INSERT INTO notes (id, note) VALUES (1, 'x')\""
ADD = {
    "sqlite": """CREATE PROCEDURE add_note @id int, @note varchar(100), @total int OUTPUT AS
        INSERT INTO notes (id, note) VALUES (@id, @note);
        SELECT count(*) AS total FROM notes;
        SELECT id FROM notes ORDER BY id;""",
    "tsql": """CREATE PROCEDURE add_note @id int, @note varchar(100), @total int OUTPUT AS
        INSERT INTO notes (id, note) VALUES (@id, @note);
        SELECT @total = count(*) FROM notes;
        SELECT 1, 2;
        SELECT id FROM notes ORDER BY id;""",
    "postgres": """CREATE PROCEDURE add_note(id int, note text, INOUT total int) AS $$ BEGIN
        INSERT INTO notes (id, note) VALUES (add_note.id, add_note.note);
        SELECT count(*) INTO total FROM notes; END $$ LANGUAGE plpgsql""",
}


@pytest.fixture
def step(db, steps):
    db.script(TABLE)
    start = f'\n[a]\nuses = "sql"\ndatabase = "{db.name}"\n'
    return lambda keys, *params, **given: steps(start + keys, *params, **given)


def test_a_placeholder_is_a_value_whatever_it_holds(step, db):
    text = "it's'); DROP TABLE notes; -- {run_id}"
    run = step(
        '''script = """
        INSERT INTO notes VALUES (1, {params.text}, {params.amount});
        INSERT INTO notes (id, note) VALUES (2, 'On {run_date}; {params.empty}?');
        GO
        SELECT id, note FROM notes WHERE id >= {params.n} ORDER BY id -- {item} is no item
        """'''.replace("{item}", "{nothing}"),
        '{ text = "", n = 1, empty = "", amount = 0.1 }',
        text=text,
        run_date="2026-03-01",
    )
    rows = [{"id": 1, "note": text}, {"id": 2, "note": "On 2026-03-01; ?"}]
    expected = {"count": 2, "first": rows[0], "rows": rows, "outputs": {}, "rows_affected": 2}
    expected["tables_filled"] = [db.at("notes")]
    assert (run.error, run.outputs["a"]) == (None, expected)
    assert str(db.rows("SELECT amount FROM notes WHERE id = 1")[0][0]).rstrip("0") == "0.1"


def test_a_script_that_fails_keeps_nothing(step, db):
    insert = "INSERT INTO notes (id) VALUES (1);"
    run = step(f'script = """{insert}\nGO\nSELECT 1; {insert} SELECT 2"""')
    assert (run.status, db.rows("SELECT id FROM notes")) == ("Failed", [])
    assert "Outcome unknown" not in run.error


def test_a_procedure_gives_its_rows_and_its_output_values(step, db, hooks):
    db.script(**ADD)
    db.script("INSERT INTO notes (id) VALUES (1)")
    run = step(
        """procedure = "add_{params.what}"
        arguments = { id = 2, note = "{params.what} of {run_date:%Y}" }
        [tell]
        uses = "http"
        url = "api:hooks/{a.outputs.total}"
        """,
        '{ what = "note" }',
        run_date="2026-03-01",
    )
    assert (run.error, hooks.calls()) == (None, ["GET /2"])
    assert db.rows("SELECT note FROM notes WHERE id = 2") == [("note of 2026",)]
    rows = [{"total": 2}] if db.dialect == "postgres" else [{"id": 1}, {"id": 2}]
    assert run.outputs["a"]["rows"] == rows


CATCHING = {
    "sqlite": """CREATE PROCEDURE load_notes AS INSERT INTO notes (id) VALUES (1);
        SELECT 8134 AS ErrorNumber, 'Divide by zero' AS ErrorMessage;""",
    "tsql": """CREATE PROCEDURE load_notes AS INSERT INTO notes (id) VALUES (1);
        SELECT 8134 AS ErrorNumber, 1 AS ErrorLine, 'Divide by zero' AS ErrorMessage""",
    "postgres": """CREATE FUNCTION load_notes(OUT error_number int, OUT error_message text) AS $$
        INSERT INTO notes (id) VALUES (1); SELECT 8134, 'Divide by zero' $$ LANGUAGE sql""",
}


def test_a_procedure_that_selects_its_error_has_failed(step, db):
    db.script(**CATCHING)
    assert "Divide by zero" in step('procedure = "load_notes"').error
    assert db.rows("SELECT id FROM notes") == []
    assert step('procedure = "load_notes"\nok_return_values = ["any"]').error is None
    assert db.rows("SELECT id FROM notes") == [(1,)]


def test_a_script_in_a_file_makes_a_procedure_and_takes_placeholders(step, db):
    Path("pipelines").mkdir()
    script = f"{ADD[db.dialect]}\nGO\nINSERT INTO notes (id) VALUES ({{item}})"
    Path("pipelines/add.sql").write_text(script, "utf-16", newline="\r\n")
    assert step('script = "pipelines/add.sql"\nfor_each = [7]').error is None
    assert (db.rows("SELECT id FROM notes"), db.has("add_note")) == ([(7,)], True)


@pytest.mark.parametrize("db", ["postgres", "tsql"], indirect=True)
def test_its_rows_keep_every_digit(step, db):
    kind = "datetime2(7)" if db.dialect == "tsql" else "timestamp"
    run = step(
        'query = "SELECT CAST(98765432109876543.21 AS decimal(20,2)) AS big, 1.50 AS small, '
        f"CAST('2026-03-01 10:00:00.654321' AS {kind}) AS seen\""
    )
    exact = {"big": "98765432109876543.21", "small": 1.5, "seen": "2026-03-01T10:00:00.654321"}
    assert run.outputs["a"]["first"] == exact


def test_a_placeholder_for_a_tables_name_is_explained(step):
    with pytest.raises(UsageError, match="is bound as a value, so it can't be a table's name"):
        step('query = "DELETE FROM {params.table}"', '{ table = "notes" }')


@pytest.mark.parametrize("is_known", [True, False])
def test_it_is_repeated_only_if_it_was_surely_rolled_back(step, db, monkeypatch, is_known):
    with sql.connect(db.name) as database:
        real, faults = type(database).transaction, [1]

    @contextmanager
    def transaction(self):
        with real(self):
            yield
            if is_known and faults and faults.pop():
                raise BusyError("Locked.")
        if faults and faults.pop():
            raise TransientError("The connection was lost.")

    monkeypatch.setattr(type(database), "transaction", transaction)
    run = step(INSERT)
    assert db.rows("SELECT id FROM notes") == [(1,)]
    assert run.error is None if is_known else "Outcome unknown: it had begun to run" in run.error


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_call_whose_connection_is_cut_is_not_repeated(step):
    run = step('query = "SELECT pg_terminate_backend(pg_backend_pid())"')
    assert "Outcome unknown" in run.error


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "give one of query, script and procedure"),
        ('query = "SELECT {params.n}"\narguments = { a = 1 }', "are for a procedure"),
        ('script = "pipelines/absent.sql"', "Can't read pipelines/absent.sql"),
        ('script = "../build.sql"', "into pipelines/"),
        (
            INSERT + '\n[b]\nuses = "wait"\nseconds = "{a.rows_written}"',
            "a gives no rows_written. .*rows_affected",
        ),
    ],
)
def test_a_mistake_is_refused_before_the_run(step, keys, message):
    with pytest.raises(UsageError, match=message):
        step(keys, "{ n = 1 }")


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("id NOT IN ({params.ids})", [1, 2]),
        ("id not in (abs(4), /* ) */ '{params.ids}') AND id > {params.n}", [1, 2, 4]),
        ("note IN ({params.notes}) OR id IN ({look.rows})", [2]),
    ],
)
def test_a_list_after_in_is_one_value_for_each_element(steps, db, condition, left):
    db.script(TABLE)
    db.script("INSERT INTO notes (id, note) VALUES (1, 'a''?'), (2, 'b'), (3, 'c'), (4, 'd')")
    run = steps(
        f"""
        [look]
        uses = "lookup"
        source = "sql:{db.name}"
        query = "SELECT id FROM notes WHERE id > 2"
        [a]
        uses = "sql"
        database = "{db.name}"
        query = "DELETE FROM notes WHERE {condition}"
        """,
        """{ ids = [1, 2], n = 0, notes = ["a'?", "b, c"] }""",
    )
    assert (run.error, [id for (id,) in db.rows("SELECT id FROM notes ORDER BY id")]) == (
        None,
        left,
    )


@pytest.mark.parametrize(
    ("ids", "error"),
    [("[]", "list is empty"), ("'1,2'", "as a list"), ("[{ id = 1, n = 2 }]", "one column")],
)
def test_a_list_that_in_cannot_take_deletes_nothing(step, db, ids, error):
    db.script("INSERT INTO notes (id) VALUES (1)")
    run = step('query = "DELETE FROM notes WHERE id NOT IN ({params.ids})"', f"{{ ids = {ids} }}")
    assert (error in run.error, db.rows("SELECT id FROM notes")) == (True, [(1,)])


def test_a_list_elsewhere_is_its_json(step, db):
    run = step(
        'query = "INSERT INTO notes (id, note) SELECT 1, {params.ids} WHERE 1 IN ({params.ids})"',
        "{ ids = [1, 2] }",
    )
    assert (run.error, db.rows("SELECT note FROM notes")) == (None, [("[1,2]",)])


def test_an_incremental_copy_follows_a_list_that_grows(steps, db):
    db.script(TABLE)
    db.script("INSERT INTO notes (id) VALUES (1), (5), (9)")
    text = f"""
        [a]
        uses = "copy"
        source = "sql:{db.name}"
        query = "SELECT id FROM notes WHERE id IN ({{params.ids}})"
        target = "sql:{db.name}/chosen"
        key = "id"
        watermark = "id"
        """
    for ids in ([9], [1, 9]):
        assert steps(text, "{ ids = [0] }", ids=ids).error is None
        assert [id for (id,) in db.rows("SELECT id FROM chosen ORDER BY id")] == ids


def test_a_go_line_in_a_comment_or_a_string_ends_no_batch(step):
    run = step(
        '''script = """
        INSERT INTO notes (id, note) VALUES (1, 'ready
        GO
        done');
        GO -- for real
        /* not for now
        GO
        DELETE FROM notes;
        GO
        --*/
        SELECT note FROM notes
        """'''
    )
    assert run.outputs["a"]["rows"] == [{"note": "ready\nGO\ndone"}]


def test_a_name_in_a_schema_may_hold_a_quote(scratch):
    scratch.execute("dw", 'CREATE TABLE stg."a""b" (n int); INSERT INTO stg.[a"b] VALUES (1)')
    assert scratch.query("dw", 'SELECT n FROM [stg.a"b]') == [{"n": 1}]
