"""Which column a file's values go to, and a zip file's members as files of their own."""

import pytest


@pytest.mark.parametrize("later", ["q11", "Q 11", "q_11"])
def test_a_break_between_digits_is_part_of_a_name(deliver, table, later):
    deliver("csv", [["id", "q1_1", later], [1, "a", "b"]], key="id", types=f"{later}=text")
    deliver("csv", [["id", "q1_1"], [2, "c"]], key="id")
    assert not deliver("csv", [["id", "Q1 1"], [1, "d"]], key="id").error
    assert [list(row.values()) for row in table()] == [[1, "d", "b"], [2, "c", None]]


def test_q11_does_not_overwrite_q1_1(deliver, table):
    deliver("csv", [["id", "q1_1"], [1, "a"]], key="id")
    assert "q11 in place of q1_1" in deliver("csv", [["id", "q11"], [1, "b"]], key="id").error
    assert not deliver("csv", key="id", new_columns="add").error
    assert table() == [{"id": 1, "q1_1": "a", "q11": "b"}]


def test_names_that_one_file_keeps_apart_are_apart_in_the_others(deliver, table):
    deliver("csv", [["id", "a_b"], [1, "x"]], key="id")
    files = [["id", "ab"], [2, "y"]], [["id", "a_b", "ab"], [3, "x", "y"]]
    assert not deliver("csv", *files, key="id", new_columns="add").error
    assert [(row["a_b"], row["ab"]) for row in table()] == [("x", None), (None, "y"), ("x", "y")]


def test_a_type_is_for_one_of_two_names_that_are_alike(deliver, table):
    deliver("csv", [["a_b", "ab"], ["007", "008"]], types="ab=integer")
    assert table() == [{"a_b": "007", "ab": 8}]


@pytest.fixture(params=["apart", "zipped"])
def deliver_all(request, deliver):
    def land(*files, **params):
        if request.param == "zipped":
            return deliver("zip", files, **params)
        return deliver("csv", *files, **params)

    return land


def test_a_file_that_lacks_a_column_leaves_it_alone(deliver_all, table):
    whole = ["id", "n", "note"]
    deliver_all([whole, [1, 1, "a"], [2, 1, "b"]], key="id")
    files = [["id", "n"], [1, 2]], [whole, [2, 2, ""], [3, 2, "c"]], [["id", "n"], [3, 3]]
    assert not deliver_all(*files, key="id", file_order="name").error
    assert [list(row.values()) for row in table()] == [[1, 2, "a"], [2, 2, None], [3, 3, "c"]]


def test_files_may_spell_a_name_differently(deliver_all, table):
    deliver_all([["Order ID", "n"], [1, 5]], [["order_id", "N"], [2, 6]])
    assert table() == [{"Order ID": 1, "n": 5}, {"Order ID": 2, "n": 6}]


def test_a_renamed_column_is_no_partial_update(deliver_all):
    files = [["id", "phone"], [1, "a"]], [["id", "tel"], [1, "b"]]
    assert "tel in place of phone" in deliver_all(*files, key="id").error


def test_every_file_must_have_the_expected_columns(deliver_all):
    files = [["id", "n"], [1, 5]], [["id"], [2]]
    assert "not as expected" in deliver_all(*files, expect={"columns": ["n"]}).error
