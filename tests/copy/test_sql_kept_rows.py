"""A table's own conflict clauses, triggers and rules lose no row unseen."""

import pytest

NOT_KEPT = "did not keep all"


@pytest.fixture
def load(scratch):
    def copy(db, rows, **parameters):
        scratch.write("raw/in.csv", "\n".join(["id,x", *rows.split(), ""]))
        run = scratch.run("copy", source="lake:raw/in.csv", target=db.at("t"), **parameters)
        return run.error or ""

    return copy


def rows_of(db, table="t"):
    return " ".join(",".join(row) for row in db.text(table))


def add_trigger(db, body, name="a"):
    """It runs after each row is inserted, or on SQL Server after the statement."""
    db.script(
        sqlite=f"CREATE TRIGGER {name} AFTER INSERT ON t BEGIN {body}; END",
        tsql=f"CREATE TRIGGER {name} ON t AFTER INSERT AS {body}",
        postgres=f"CREATE FUNCTION {name}() RETURNS trigger AS $$ BEGIN {body}; RETURN NULL; END $$"
        f" LANGUAGE plpgsql; CREATE TRIGGER {name} AFTER INSERT ON t FOR EACH ROW "
        f"EXECUTE FUNCTION {name}()",
    )


@pytest.mark.parametrize(
    ("clause", "cause"), [("REPLACE", "REPLACE in t would"), ("IGNORE", NOT_KEPT)]
)
def test_a_conflict_clause_drops_no_row(load, new_connection, clause, cause):
    db = new_connection("sqlite")
    db.script(
        f"CREATE TABLE t (id INT PRIMARY KEY, x TEXT, UNIQUE (x) ON CONFLICT {clause});"
        "INSERT INTO t VALUES (2, 'b'), (9, 'z')"
    )
    assert cause in load(db, "1,a 2,a", mode="replace")
    assert cause in load(db, "2,z", key="id")
    assert cause in load(db, "3,z", mode="append")
    assert rows_of(db) == "2,b 9,z"
    assert (load(db, "1,a 8,z", key="x"), rows_of(db)) == ("", "1,a 2,b 8,z")


def test_triggers_keep_their_own_clauses_beside_the_tables(load, new_connection):
    db = new_connection("sqlite")
    db.script(
        "CREATE TABLE t (id INT, x TEXT UNIQUE ON CONFLICT REPLACE); INSERT INTO t VALUES (0, 'z');"
        "CREATE TABLE seen (n INT PRIMARY KEY)"
    )
    add_trigger(db, "INSERT OR IGNORE INTO seen VALUES (1); DELETE FROM t WHERE id = 0")
    assert "ON CONFLICT REPLACE" in load(db, "1,a 2,a", key="id")
    assert (load(db, "1,a 2,b", key="id"), rows_of(db)) == ("", "1,a 2,b")


def test_a_trigger_may_delete_older_rows_but_not_the_loads(load, db):
    db.script("CREATE TABLE t (id INT, x VARCHAR(5)); INSERT INTO t VALUES (0, 'a')")
    add_trigger(db, "DELETE FROM t WHERE id < (SELECT MAX(u.id) FROM t u WHERE u.x = t.x)")
    assert NOT_KEPT in load(db, "1,a 2,a", key="id")
    assert NOT_KEPT in load(db, "1,b 2,b", mode="append")
    assert rows_of(db) == "0,a"
    assert (load(db, "1,a 2,b", mode="append"), rows_of(db)) == ("", "1,a 2,b")
    assert (load(db, "3,a", key="id"), rows_of(db)) == ("", "2,b 3,a")


@pytest.mark.parametrize("db", ["postgres", "tsql"], indirect=True)
def test_nor_may_a_procedure_that_it_calls(load, db):
    db.script("CREATE TABLE t (id INT, x VARCHAR(5))")
    tidy = "DELETE FROM t WHERE id < (SELECT MAX(u.id) FROM t u WHERE u.x = t.x)"
    db.script(
        tsql=f"CREATE PROCEDURE tidy AS {tidy}",
        postgres=f"CREATE FUNCTION tidy(n int) RETURNS void AS '{tidy}' LANGUAGE sql",
    )
    add_trigger(db, "IF UPDATE(x) EXEC tidy" if db.dialect == "tsql" else "PERFORM tidy(abs(1))")
    assert NOT_KEPT in load(db, "1,a 2,a", mode="append")
    assert (load(db, "1,a 2,b", mode="append"), rows_of(db)) == ("", "1,a 2,b")


MOVE, CLEAR = "INSERT INTO final VALUES (new.id, new.x)", "DELETE FROM t WHERE id = new.id"


@pytest.mark.parametrize(
    ("triggers", "left", "moved"),
    [
        ([f"{MOVE}; {CLEAR}"], "", "1,2000-01-01 2,2999-01-01"),
        ([MOVE, CLEAR], "", "1,2000-01-01 2,2999-01-01"),
        (["DELETE FROM t WHERE x < date('now', '-90 days')"], "2,2999-01-01", ""),
    ],
)
def test_a_trigger_may_move_rows_onward_or_expire_them(load, new_connection, triggers, left, moved):
    db = new_connection("sqlite")
    db.script("CREATE TABLE t (id INT, x TEXT); CREATE TABLE final (id INT, x TEXT)")
    for name, body in zip("ab", triggers, strict=False):
        add_trigger(db, body, name)
    assert load(db, "1,2000-01-01 2,2999-01-01", mode="append") == ""
    assert (rows_of(db), rows_of(db, "final")) == (left, moved)


DOUBLES = "DELETE FROM t WHERE id < (SELECT MAX(u.id) FROM t u WHERE u.x = t.x)"
FILTER = "DELETE FROM t WHERE x = 'a'"
TAKEN = "DELETE FROM t WHERE id IN (SELECT new.id FROM inserted new)"


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"INSERT INTO other (id) SELECT new.id FROM inserted new; {DOUBLES}", None),
        (f"INSERT INTO other (id) SELECT new.id FROM inserted new; {FILTER}", None),
        (f"INSERT INTO other (id) SELECT COUNT(*) FROM t; {TAKEN}", None),
        (f"UPDATE other SET id = id + 1; {TAKEN}", None),
        (f"INSERT INTO other SELECT * FROM t WHERE id > 5; {DOUBLES}", None),
        (f"INSERT INTO other SELECT * FROM t WHERE x = 'b'; {FILTER}", None),
        (f"INSERT INTO other SELECT * FROM t WHERE x = 'a'; {FILTER}", ""),
        (f"INSERT INTO other SELECT new.id, UPPER(new.x) FROM inserted new; {DOUBLES}", "2,a"),
        (f"INSERT INTO other (id) SELECT new.id FROM inserted new; {TAKEN}", ""),
    ],
)
def test_a_trigger_moves_only_the_rows_that_it_passes_on(load, db, body, left):
    db.script("CREATE TABLE t (id INT, x VARCHAR(5)); CREATE TABLE other (id INT, x VARCHAR(5))")
    add_trigger(db, body if db.dialect == "tsql" else body.replace(" FROM inserted new", ""))
    error = load(db, "1,a 2,a", mode="append")
    assert NOT_KEPT in error if left is None else not error
    assert (rows_of(db), len(db.text("other"))) == (left or "", 0 if left is None else 2)


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
def test_a_trigger_that_logs_the_rows_that_it_picks_has_not_moved_them(load, db):
    db.script("CREATE TABLE t (id INT, x TEXT); CREATE TABLE log (id INT)")
    body = f"INSERT INTO log VALUES (new.id); {CLEAR}"
    if db.dialect == "sqlite":
        db.script(f"CREATE TRIGGER a AFTER INSERT ON t WHEN new.x = 'no' BEGIN {body}; END")
    else:
        add_trigger(db, f"IF new.x = 'no' THEN {body}; END IF")
    assert NOT_KEPT in load(db, "1,no", mode="append")
    assert (load(db, "1,a", mode="append"), rows_of(db)) == ("", "1,a")


@pytest.mark.parametrize(
    ("trigger", "kept"),
    [
        ("AFTER INSERT AS DELETE FROM t OUTPUT deleted.id INTO other (id) WHERE x = 'no'", None),
        ("AFTER INSERT AS DELETE FROM t OUTPUT deleted.* INTO other WHERE x = 'no'", "1,a"),
        ("INSTEAD OF INSERT AS INSERT INTO other (id) SELECT id FROM inserted", ""),
        (
            "INSTEAD OF INSERT AS INSERT INTO other (id) SELECT id FROM inserted "
            "INSERT INTO t SELECT * FROM inserted WHERE x <> 'no'",
            None,
        ),
    ],
)
def test_a_log_hides_no_lost_row_on_sqlserver(load, new_connection, trigger, kept):
    db = new_connection("tsql")
    db.script("CREATE TABLE t (id INT, x VARCHAR(5)); CREATE TABLE other (id INT, x VARCHAR(5))")
    db.script(f"CREATE TRIGGER a ON t {trigger}")
    error = load(db, "1,a 2,no", mode="append")
    assert (NOT_KEPT in error, bool(error), rows_of(db)) == (kept is None, kept is None, kept or "")


def test_a_trigger_may_move_rows_to_a_namesake_in_another_schema(load, new_connection):
    db = new_connection("postgres")
    db.script("CREATE TABLE t (id INT, x TEXT); CREATE SCHEMA dw; CREATE TABLE dw.t (LIKE t)")
    add_trigger(db, f"{MOVE.replace('final', 'dw.t')}; {CLEAR}")
    assert (load(db, "1,a", mode="append"), rows_of(db, "dw.t")) == ("", "1,a")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("INSERT TO t DO ALSO DELETE FROM t WHERE id = 1", NOT_KEPT),
        ("INSERT TO t WHERE new.id = 1 DO INSTEAD NOTHING", NOT_KEPT),
        ("DELETE TO t DO INSTEAD NOTHING", "can't be emptied"),
    ],
)
def test_a_rule_neither_drops_new_rows_nor_keeps_replaced_ones(load, new_connection, rule, cause):
    db = new_connection("postgres")
    db.script("CREATE TABLE t (id INT, x TEXT); INSERT INTO t VALUES (0, 'z')")
    db.script(f"CREATE RULE r AS ON {rule}")
    assert cause in load(db, "1,a 2,b", mode="replace")
    assert rows_of(db) == "0,z"


def test_a_trigger_that_runs_instead_skips_no_row_on_sqlserver(load, new_connection):
    db = new_connection("tsql")
    db.script(
        "CREATE TABLE t (id INT PRIMARY KEY, x VARCHAR(5)); CREATE TABLE seen (id INT)\nGO\n"
        "CREATE TRIGGER a ON t INSTEAD OF INSERT AS "
        "INSERT INTO t SELECT * FROM inserted WHERE x <> 'no'\nGO\n"
        "CREATE TRIGGER b ON t INSTEAD OF UPDATE AS "
        "INSERT INTO seen SELECT id FROM inserted "
        "UPDATE t SET x = i.x FROM t JOIN inserted i ON i.id = t.id WHERE i.x <> 'no'"
    )
    assert NOT_KEPT in load(db, "1,a 2,no", mode="append")
    assert load(db, "1,a", key="id") == ""
    assert NOT_KEPT in load(db, "1,no", key="id")
    assert (load(db, "1,b 2,c", key="id"), rows_of(db)) == ("", "1,b 2,c")
