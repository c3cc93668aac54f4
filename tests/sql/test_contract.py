"""What both back ends promise."""

from contextlib import closing

import pytest

from shared.errors import LakefeedError, PermanentError, UsageError
from shared.samples.institutes.lock import StagingLock
from shared.samples.institutes.staging import copy_rows
from shared.samples.sql_objects import is_shipped
from shared.sql import RefusedError
from shared.sql.base import DuplicateKeyError
from shared.sql.inspection import check_database
from shared.sql.names import split_name

AWKWARD = "it's \"; DROP TABLE T; -- ? @a 😀 ü\r\n\\ "
LOG = "CREATE TABLE dbo.T (n INT NOT NULL PRIMARY KEY, s NVARCHAR(100))\nGO\n"
ADD = (
    "CREATE PROCEDURE dbo.AddT @n INT, @s NVARCHAR(100) = 'none' AS INSERT INTO T VALUES (@n, @s);"
)


@pytest.fixture
def box(new_database):
    box = new_database()
    box.script(LOG + ADD)
    return box


@pytest.fixture
def db(server, box):
    with server.connect(box.name) as database:
        yield database


def test_values_are_bound(db, box):
    with db.transaction():
        db.execute("INSERT INTO dbo.T VALUES (?, ?)", [1, AWKWARD])
        db.insert("T", db.columns("T"), [(2, AWKWARD), (3, None)])
        db.call("AddT", {"n": 4, "@S": AWKWARD})
        db.call("AddT", {"n": 5})
        db.call_many("[dbo].[addt]", db.arguments("AddT"), [(6, AWKWARD), (7, None)])
    stored = [s for _, s in box.rows("SELECT * FROM T ORDER BY n")]
    assert stored == [AWKWARD, AWKWARD, None, AWKWARD, "none", AWKWARD, None]


def test_a_failed_transaction_keeps_nothing_and_the_connection_goes_on(db, box):
    arguments = db.arguments("AddT")
    with pytest.raises(DuplicateKeyError), db.transaction():
        db.call_many("AddT", arguments, [(1, "a"), (1, "b"), (2, "c")])
    with pytest.raises(RefusedError), db.transaction():
        db.call_many("AddT", arguments, [(1, "a"), (None, "b")])
    with db.transaction():
        db.call_many("AddT", arguments, [(3, "c")])
    assert box.rows("SELECT * FROM T") == [(3, "c")]


def test_an_error_after_a_result_set_is_seen_and_rolls_back(db, box):
    start = "CREATE PROCEDURE dbo.Sly @n INT AS INSERT INTO T VALUES (@n, 'x'); SELECT 'ok' AS s; "
    box.script(
        tsql=start + "THROW 50001, 'Too late', 1;", sqlite=start + "SELECT throw('Too late');"
    )
    with pytest.raises(RefusedError, match="Too late"), db.transaction():
        db.call("Sly", {"n": 1})
    with pytest.raises(RefusedError, match="Too late"), db.transaction():
        db.call_many("Sly", db.arguments("Sly"), [(1,), (2,)])
    assert box.rows("SELECT * FROM T") == []


@pytest.fixture
def returning(box):
    start = "CREATE PROCEDURE Gives @n INT AS INSERT INTO T VALUES (@n, 'x'); SELECT @n AS n; "
    end = "UPDATE T SET s = 'end' WHERE n = @n; RETURN;"
    box.script(
        tsql=f"{start} IF @n % 2 <> 0 RETURN @n; {end}",
        sqlite=f"{start} RETURN @n WHERE @n % 2 <> 0; {end}",
    )


def test_a_return_value_other_than_zero_fails_the_call(db, box, returning):
    with pytest.raises(RefusedError, match=r"Gives returned -1\b.*ok_return"), db.transaction():
        db.call("Gives", {"n": -1})
    with pytest.raises(RefusedError, match="Gives returned 3"), db.transaction():
        db.call_many("Gives", db.arguments("Gives"), [(2,), (1,), (3,), (4,)], [1])
    with db.transaction():
        db.call_many("Gives", db.arguments("Gives"), [(6,)])
    assert box.rows("SELECT * FROM T") == [(6, "end")]


@pytest.mark.parametrize("fine", [[1, 3], ["any"]])
def test_a_listed_return_value_ends_the_call_and_is_fine(db, box, returning, fine):
    with db.transaction():
        assert db.call("Gives", {"n": 1}, fine) == {"n": 1}
        db.call_many("Gives", db.arguments("Gives"), [(2,), (3,), (4,)], fine)
    assert box.rows("SELECT * FROM T ORDER BY n") == [(1, "x"), (2, "end"), (3, "x"), (4, "end")]


def test_a_call_returns_its_first_row_or_its_output_parameter(db, box):
    start = "CREATE PROCEDURE dbo.Who @n INT, @name NVARCHAR(20) OUTPUT AS "
    box.script(
        tsql=start + "SET @name = CASE WHEN @n = 7 THEN 'North' END;",
        sqlite=start + "SELECT CASE WHEN @n = 7 THEN 'North' END AS name;",
    )
    box.script("CREATE PROCEDURE dbo.Rows2 AS SELECT 1 AS n UNION ALL SELECT 2; SELECT 3 AS m;")
    assert db.call("Who", {"n": 7}) == {"name": "North"}
    assert db.call("Who", {"n": 8}) == {"name": None}
    assert db.call("Rows2", {}) == {"n": 1}


def test_an_argument_is_never_cut_to_fit(db):
    with pytest.raises(PermanentError, match=r"too long for nvarchar\(100\)"):
        db.call("AddT", {"n": 1, "s": "x" * 101})


def test_a_fault_of_the_sql_is_not_blamed_on_the_values(db):
    for attempt in (
        lambda: db.call("Absent", {}),
        lambda: db.call("AddT", {"s": "no n"}),
        lambda: db.call("AddT", {"n": 1, "other": 2}),
        lambda: db.columns("Absent"),
        lambda: db.execute("DELETE FROM Absent"),
    ):
        with pytest.raises(PermanentError) as raised, db.transaction():
            attempt()
        assert not isinstance(raised.value, RefusedError)


def test_names_are_quoted(db, box):
    box.script("CREATE TABLE [Order lines] ([select] INT, [a'b] NVARCHAR(5))")
    columns = db.columns("[Order lines]")
    with db.transaction():
        db.insert("dbo.Order lines", columns, [(1, "x"), (2, "y")])
    assert list(db.read("[Order lines]", columns, {"a'b": "y"})) == [(2, "y")]


@pytest.mark.parametrize("name", ["", "T; DROP TABLE T", "T]", "other.dbo.T", "T'--"])
def test_a_wrong_table_name_is_refused(name):
    with pytest.raises(UsageError):
        split_name(name)


@pytest.mark.parametrize("name", ["", "a;APP=b", "a}", "../a", "a/b", "a\\b", "a.", "a\n"])
def test_a_wrong_database_name_is_refused(server, name):
    with pytest.raises(UsageError, match="not a database's name"), server.connect(name):
        pass


def test_databases_are_made_only_on_request_and_ignore_case(server, new_name):
    name = new_name()
    with pytest.raises(LakefeedError, match=name), server.connect(name):
        pass
    assert [server.create(name), server.create(name.upper())] == [True, False]


def test_objects_are_told_apart(db, box):
    box.script("CREATE VIEW V AS SELECT * FROM T")
    kinds = [db.object_type(name) for name in ("t", "V", "AddT", "Absent")]
    assert kinds == ["table", "external", "procedure", None]


def test_every_type_is_copied_between_databases_unchanged(server, new_database):
    values = {
        "TINYINT": 255,
        "BIGINT": -(2**63),
        "DECIMAL(30, 10)": "12345678901234567890.0730000000",
        "MONEY": "0.0731",
        "FLOAT": 1.2345678901234567e-7,
        "BIT": 1,
        "DATE": "2025-03-04",
        "DATETIME": "2025-03-04T05:06:07",
        "DATETIME2(6)": "2025-03-04T05:06:07.123456",
        "DATETIMEOFFSET": "2025-03-04T05:06:07",
        "TIME": "05:06:07",
        "UNIQUEIDENTIFIER": "6F9619FF-8B86-D011-B42D-00C04FC964FF",
        "VARCHAR(5)": "007",
        "NVARCHAR(MAX)": "é" * 5000,
    }
    table = f"CREATE TABLE T ({', '.join(f'c{n} {t}' for n, t in enumerate(values))})"
    arguments = ", ".join(f"@c{n} {t}" for n, t in enumerate(values))
    marks = ", ".join(f"@c{n}" for n in range(len(values)))
    script = f"{table}\nGO\nCREATE PROCEDURE P {arguments} AS INSERT INTO T VALUES ({marks})"
    one, other = new_database(), new_database()
    for box in (one, other):
        box.script(
            tsql=script, sqlite=script.replace("(MAX)", "").replace("DECIMAL", "DECIMAL_TEXT")
        )
    rows = [tuple(values.values()), (None,) * len(values)]
    with server.connect(one.name) as source, server.connect(other.name) as target:
        with source.transaction():
            source.insert("T", source.columns("T"), rows)
            source.call_many("P", source.arguments("P"), rows)
        with target.transaction():
            assert copy_rows(source, "T", {}, target, "T") == 4
    copied = other.text("T")
    assert copied == one.text("T")
    assert set(copied) == {copied[0], rows[1]}
    for declared, stored in zip(values, copied[0], strict=True):
        assert stored.removesuffix("+00:00").replace("True", "1") == str(values[declared])


def test_calls_keep_their_order_whatever_text_they_hold(db, box):
    box.script("CREATE PROCEDURE Next2 @s NVARCHAR(9) AS INSERT INTO T SELECT COUNT(*), @s FROM T")
    rows = [(f'{n}"' if n in (70, 120, 290) else str(n),) for n in range(400)]
    with db.transaction():
        db.call_many("Next2", db.arguments("Next2"), rows)
    assert box.rows("SELECT s FROM T ORDER BY n") == rows


def test_a_stream_can_be_left_early(db):
    with db.transaction():
        db.insert("T", db.columns("T"), ((n, "x") for n in range(4500)))
    with closing(db.select("SELECT n FROM T ORDER BY n")) as rows:
        assert next(rows) == {"n": 0}
    assert list(db.select("SELECT COUNT(*) AS n FROM dbo.T")) == [{"n": 4500}]


def test_check_names_what_is_absent(box):
    with pytest.raises(PermanentError, match="no table or procedure Absent,"):
        check_database(box.name, ["T", "Absent", "AddT"], is_shipped)
    assert check_database(box.name, ["T", "AddT"], is_shipped).endswith("has T, AddT")


def test_a_lock_has_one_holder_until_it_expires_or_its_run_ends(server, new_database):
    def alive(run_id):
        return False

    with server.connect(new_database("bookkeeping").name) as db:
        stale, second, third = (
            StagingLock(db, table, run_id, seconds)
            for table, run_id, seconds in [("T", "a", -5), ("dbo.t", "b", 60), ("[T]", "c", 60)]
        )
        assert [stale.take(alive), second.take(alive), third.take(alive)] == ["a", "b", "b"]
        with pytest.raises(PermanentError, match="another run took it"), db.transaction():
            stale.renew()
        stale.release()
        assert second.take(alive) == "b"
        assert third.take(lambda run_id: run_id == "b") == "c"
        third.release()
        assert second.take(alive) == "b"


def test_a_quoted_name_may_look_like_a_comment_or_a_string(new_database):
    db = new_database()
    db.script(
        """CREATE TABLE t ([from--to] int, [it's] int); -- Don't drop these; they are used.
        INSERT INTO t ([from--to], [it's]) VALUES (1, 2);"""
    )
    assert db.rows("SELECT * FROM t") == [(1, 2)]
