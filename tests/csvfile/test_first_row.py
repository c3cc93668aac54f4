"""A first row of text may be data, and a row that is mostly blank may be the header."""

import io

import pytest

from shared.csvfile import read_table
from shared.csvfile.sheets import sheet_batches
from shared.errors import PermanentError
from shared.formats.excel import Sheet


def from_csv(text, has_header=None):
    table = read_table(io.StringIO(text, newline=""), has_header=has_header)
    return table.names, sum(any(cells) for _, cells, _ in table.rows)


def from_sheet(text, has_header=None):
    rows = [line.split(",") for line in text.splitlines()]
    width = max(map(len, rows))
    cells = ([None, *(cell or None for cell in row), *[None] * (width - len(row))] for row in rows)
    (batch,) = sheet_batches(Sheet("data", cells, []), has_header)
    return batch.rows.schema.names[:-1], batch.rows.num_rows


@pytest.fixture(params=[from_csv, from_sheet])
def read(request):
    return request.param


@pytest.mark.parametrize(
    "text",
    [
        "Asha,Pune\nLi,Oslo\nBo,Pune\n",
        "AB-102,Asha\nCD-7,Li\n",
        "S1,Asha\nS2,Li\nS3,Bo\n",
        "user_9,Asha\nuser_10,Li\n",
        "Asha,+44 (20) 7946-0000\nLi,+47 (22) 1234-5678\n",
        "3f2a9c1e-77b0-4d1c-9e55-0a1b2c3d4e5f,Asha\nb81d4fae-7dec-11d0-a765-00a0c91e6bf6,Li\n",
        "Asha,1990\nLi,2001\nBo,1985\nAna,2010\n",
        "AB-102\nAB-103\n",
        "Asha,true\nLi,false\nBo,false\n",
        "A17,Asha,NULL\nA18,Li,3.00\nA19,Bo,4.00\n",
        "A17,Asha,N/A\nA18,Li,3.00\nA19,Bo,4.00\n",
    ],
)
def test_a_first_row_that_is_like_the_others_is_not_lost_as_a_header(read, text):
    with pytest.raises(PermanentError, match=r"Line 1 .*header=false.*header=true"):
        read(text)
    assert read(text, has_header=False)[1] == text.count("\n")
    assert read(text, has_header=True)[1] == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        "Kunde,Ort\nAsha,Pune\nLi,Pune\n",
        "name,type\nid,int\nname,text\n",
        "Wort,Anzahl\nWort,5\nHaus,3\n",
        "from,to\nMexico City,Kansas City\nPune,Oslo\n",
        "old,new\nname,label\nid,code\n",
        "col1,col2\nval1,val2\nval3,val4\n",
        "Q1,Q2\nA1,B2\nC3,A4\n",
        "Artikel,FY24\nAB-102,XY12\nAB-103,XY13\n",
        "who,Python,Java\nAsha,Python,\nLi,,Java\n",
        "shop,2024,2025\nN,2000,7\nS,1990,8\nW,2010,9\n",
    ],
)
def test_an_ordinary_header_needs_no_parameter(read, text):
    assert read(text) == (text.splitlines()[0].split(","), text.count("\n") - 1)


@pytest.mark.parametrize(
    "text",
    ["Asha,Pune\nLi,Oslo\nname,city\n", "Ana,Ruiz,Lima\nfirst_name,last_name,city\nli,wu,oslo\n"],
)
def test_a_header_that_was_sorted_in_among_text_is_not_loaded_as_a_row(read, text):
    with pytest.raises(PermanentError, match=r"Line 1 .*name,city.* sorted.*header=true"):
        read(text)
    assert read(text, has_header=True)[1] == 2


def test_a_header_that_is_repeated_is_no_sign_of_data(read):
    assert read("Kunde,Ort\nAsha,Pune\nKunde,Ort\nLi,Oslo\n") == (["Kunde", "Ort"], 2)


@pytest.mark.parametrize(
    "rows",
    [
        "North,tea,good\nNorth,rice,poor\n",
        "AB-102,tea,good\nAB-103,rice,poor\n",
        "North,2025-03-14,good\nSouth,2025-03-15,poor\n",
        "North,tea,7\nSouth,rice,8\n",
    ],
)
def test_a_header_that_is_mostly_blank_is_no_title(read, rows):
    names, count = read(",,rating\n" + rows)
    assert (names[2:], count) == (["rating"], 2)


def test_a_row_that_could_be_a_title_or_the_header_fails(read):
    text = ",,rating\nNorth,tea,good\nSouth,rice,poor\n"
    with pytest.raises(PermanentError, match=r"Line 1 .* name.*title, set header=true"):
        read(text)
    assert read(text, has_header=True) == (["North", "tea", "good"], 1)


@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("Kunden,,\n", "Kunde,Ort,Land\nAsha,Pune,IN\n"),
        (",Kunden,\n", "Kunde,Ort,Land\nAsha,Pune,IN\n"),
        (",,Entwurf\n,,\n", "Kunde,Ort,Land\nAsha,Pune,IN\n"),
        (",,Stand: 14.03.2025\n", "Kunde,Ort,Land\nAsha,Pune,IN\n"),
        (",,Draft\n", "First name,City,Country\nAsha,Pune,IN\n"),
        (",,Entwurf\n", "Kunde,Ort,Betrag\nAsha,Pune,5\n"),
        (",,Jahr\n", "Laden,2024,2025\nNord,4,5\n"),
    ],
)
def test_a_title_need_not_start_in_the_first_column(read, title, table):
    assert read(title + table) == read(table)
