"""What Excel, DOS and SQL clients add to a CSV file, in the careful reader and in a copy."""

import io

import pytest

from shared.csvfile import read_rows
from shared.errors import PermanentError

CLEAN = [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Bo"}]
EXPORTS = {
    "ctrl-z on a line": "id,name\r\n1,Ada\r\n2,Bo\r\n\x1a",
    "ctrl-z on a whole line": "id,name\r\n1,Ada\r\n2,Bo\r\n\x1a\r\n",
    "ctrl-z after a value": "id,name\r\n1,Ada\r\n2,Bo\x1a",
    "ctrl-z after a quote": 'id,name\r\n1,Ada\r\n2,"Bo"\x1a',
    "sqlcmd": "id   ,name\r\n-----,----\r\n    1,Ada \r\n    2,Bo  \r\n\r\n(2 rows affected)\r\n",
    "sqlcmd -W": "id,name\n--,----\n1,Ada\n2,Bo\n\n(2 rows affected)\n",
    "psql": "id|name\n1|Ada\n2|Bo\n(2 rows)\n",
    "units": "id,name\nkg,-\n1,Ada\n2,Bo\n",
    "no units": "id,name\n-,\n1,Ada\n2,Bo\n",
}


def copied(scratch, text):
    scratch.write("raw/in.csv", text)
    ended = scratch.run("copy", source="lake:raw/in.csv", target="sql:dw/t")
    return ended.error or scratch.query("dw", "SELECT * FROM t")


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_the_rows_of_a_clean_file(scratch, text):
    rows = read_rows(io.StringIO(text, newline=""), ["id", "name"])
    assert [row for _, row in rows] == [{"id": "1", "name": "Ada"}, {"id": "2", "name": "Bo"}]
    assert copied(scratch, text) == CLEAN


def test_sqlcmd_s_one_column_is_typed(scratch):
    assert copied(scratch, "id\n--\n1\n\n(1 row affected)\n") == [{"id": 1}]


def test_dashes_and_counts_among_values_are_data(scratch):
    assert copied(scratch, "name,note\n-,-\n(2 rows),x\n") == [
        {"name": "-", "note": "-"},
        {"name": "(2 rows)", "note": "x"},
    ]


def test_excel_s_formula_for_text_gives_that_text(scratch):
    text = 'a,b,c\n="001",="12",="a"&"b"\n"=""002""",13,=1+2\n'
    assert copied(scratch, text) == [
        {"a": "001", "b": "12", "c": '="a"&"b"'},
        {"a": "002", "b": "13", "c": "=1+2"},
    ]


@pytest.mark.parametrize(
    "rows",
    [
        '1,"Ada,Pune\n2,Bo",Goa\n',
        'a,"Ada,Pune\nb,Bo",Goa\n',
        '"1,Ada,Pune\n2",Bo,Goa\n',
        '1,Ada,"Pune\n2,Bo,Goa"\n3,Cy,Agra\n',
    ],
)
def test_stray_quotes_do_not_merge_two_rows_of_three_columns(scratch, rows):
    with pytest.raises(PermanentError, match=r"Line 2: .* whole rows"):
        list(read_rows(io.StringIO(f"id,name,city\n{rows}"), ["id", "name", "city"]))
    assert "whole rows" in copied(scratch, f"id,name,city\n{rows}")


def test_among_cells_of_several_lines_one_may_look_like_two_rows(scratch):
    text = 'name,address,city\nAda,"Villa,Main St\nCamp,East",Pune\nBo,"Flat 2\nMG Road",Goa\n'
    assert [row["city"] for row in copied(scratch, text)] == ["Pune", "Goa"]


SALES = "A,1,10.00\nB,2,20.00\nC,4,5.50\n"


@pytest.mark.parametrize(
    "rows",
    [
        SALES + ",7,35.50\n",
        SALES + "\n,,35.50\n,,\n",
        SALES + ',,\n"","","$35.50"',
        "Total,7,35.50\n" + SALES,
        "Grand total,,35.50\n" + SALES + "Grand total,,35.50\n",
    ],
)
def test_a_total_with_no_label_or_on_top_is_not_loaded(scratch, rows):
    loaded = copied(scratch, "name,count,amount\n" + rows)
    assert [row["name"] for row in loaded if any(row.values())] == ["A", "B", "C"]


@pytest.mark.parametrize(
    "rows",
    [
        SALES + ",7,3.00\n",
        SALES + "D,6,35.50\n",
        SALES + ",7,35.50\nD,1,1.00\n",
        ",0,0\n" + SALES + ",7,35.50\n",
        "A,1,1\nB,2,2\n,3,3\n",
        "A,0,1\nB,1,0\nC,0,0\n,1,1\n",
        "Total,7,9.00\n" + SALES,
        "Total,1,10.00\nA,1,10.00\n",
    ],
)
def test_a_row_that_only_resembles_such_a_total_is_loaded_in_its_place(scratch, rows):
    loaded = copied(scratch, "name,count,amount\n" + rows)
    assert [row["name"] or "" for row in loaded] == [row.split(",")[0] for row in rows.split()]


AMOUNTS = "2026-01,North,EUR,10\n2026-01,South,EUR,25\n"


@pytest.mark.parametrize(
    "end", ["2026-01,Total,EUR,35\n", ",Total,EUR,35\n,,,\n", "Grand total,,EUR,35"]
)
def test_a_last_total_may_repeat_text_from_the_row_above(scratch, end):
    loaded = copied(scratch, "month,shop,unit,amount\n" + AMOUNTS + end)
    assert [row["shop"] for row in loaded if any(row.values())] == ["North", "South"]


@pytest.mark.parametrize(
    "end",
    [
        "2026-01,Total,EUR,36\n",
        "2026-02,Total,EUR,35\n",
        "2026-01,Total,EUR,\n",
        "2026-01,Total,EUR,35\n2026-02,North,EUR,1\n2026-02,South,EUR,2\n2026-02,Total,EUR,3\n",
    ],
)
def test_a_category_called_total_is_loaded(scratch, end):
    loaded = copied(scratch, "month,shop,unit,amount\n" + AMOUNTS + end)
    assert [row["shop"] for row in loaded] == [r.split(",")[1] for r in (AMOUNTS + end).split()]
