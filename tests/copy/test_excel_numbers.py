"""Numbers that mean something else in Excel: codes with leading zeros, and days."""

import io
import struct
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def workbook(rows, formats=(), epoch=None, margin=0):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch or book.epoch
    for line, row in enumerate(rows, 1 + margin):
        for at, value in enumerate(row):
            cell = book.active.cell(line, 1 + margin + at, value)
            if at < len(formats):
                cell.number_format = formats[at]
    book.save(file)
    return file.getvalue()


@pytest.fixture
def copy(scratch):
    def run(content, target="sql:dw/t", **params):
        path = "raw/a.csv" if isinstance(content, str) else "raw/a.xlsx"
        scratch.write(path, content)
        return scratch.run("copy", source=f"lake:{path}", target=target, **params)

    return run


@pytest.fixture
def copied(copy, scratch):
    def rows(content, **params):
        assert not copy(content, **params).error
        return [list(row.values()) for row in scratch.query("dw", "SELECT * FROM t")]

    return rows


@pytest.mark.parametrize("margin", [0, 26])
def test_a_number_keeps_the_zeros_that_its_format_shows(copied, margin):
    shown = {
        "00000": "02134",
        r"00000\-0000": "00000-2134",
        "000-00-0000": "000-00-2134",
        '"INV-"000000;@': "INV-002134",
        r'0#" "##" "##': "00 21 34",
        "000": 2134,
        "0": 2134,
        "#,##0": 2134,
        "0000.00": 2134,
        '"$"00000': 2134,
        '00000" kg"': 2134,
    }
    rows = [[f"c{'x' * n}" for n in range(len(shown))], [2134] * len(shown)]
    assert copied(workbook(rows, list(shown), margin=margin)) == [list(shown.values())]


def test_a_negative_code_loads_as_excel_shows_it(copied):
    shown = {"000": "-005", "000;@": "-005", "000;-00": "-05", '"A-"000': "-A-005", "000;(0)": -5}
    rows = [[f"c{'x' * n}" for n in range(len(shown))], [-5] * len(shown)]
    assert copied(workbook(rows, list(shown))) == [list(shown.values())]


def test_a_format_with_zeros_rounds_nothing(copied):
    rows = [["zip", "n"], [2134, 1.5], [90210, -2], [None, 7000], ["K1A", 4000]]
    loaded = copied(workbook(rows, ["00000", "000"]))
    assert [code for code, _ in loaded] == ["02134", "90210", None, "K1A"]
    assert [float(n) for _, n in loaded] == [1.5, -2, 7000, 4000]


@pytest.mark.parametrize(("epoch", "day"), [(None, 45730), (CALENDAR_MAC_1904, 44268)])
def test_a_workbook_s_day_numbers_are_dates_by_its_own_epoch(copied, epoch, day):
    names = ["joined", "OrderDate", "created_at", "due date", "x"]
    rows = [names, [day, day, day + 0.395833333333333, "2025-01-02", day], [None, *[day] * 4]]
    date = "2025-03-14"
    first, second = copied(
        workbook(rows, epoch=epoch),
        columns="a=joined,b=OrderDate,c=created_at,d=due date,e=x",
        types="a=date,e=date",
    )
    assert first[:2] + first[3:] == [date, date, "2025-01-02", date]
    assert first[2].replace("T", " ").startswith(f"{date} 09:30:00")
    assert second[:2] + second[3:] == [None, date, date, date]


@pytest.mark.parametrize(
    "save",
    [workbook, lambda rows: "".join(f"{','.join(map(str, r))}\n" for r in rows)],
    ids=["xlsx", "csv"],
)
def test_other_numbers_stay_numbers(copied, save):
    names = ["salary", "sales to date", "date_id", "update", "created", "date", "end date"]
    rows = [names, [45730] * 7, [45731] * 4 + [12, 20250314, 45731]]
    assert copied(save(rows), types="end date=integer") == rows[1:]


def test_day_numbers_with_no_epoch_fail_until_they_have_a_type(copy, copied, scratch):
    text = "id,joined\n1,45730\n2,\n"
    error = copy(text).error
    assert all(part in error for part in ("45730", "number for a day", "joined=integer"))
    assert "day=integer" in copy(text.replace("joined", "day")).error
    assert not copy(text, target="lake:out/a.csv").error
    assert scratch.read("out/a.csv").split() == text.encode().split()
    assert copied(text, types="joined=integer") == [[1, 45730], [2, None]]


@pytest.mark.parametrize("name", ["created", "n"])
def test_a_workbook_s_count_is_not_made_a_date_by_its_name_alone(copy, copied, name):
    book, chosen = workbook([["team", "created"], ["a", 35000]]), f"{name}=created"
    error = copy(book, columns=chosen).error
    assert (f"{name}=date" in error, f"{name}=integer" in error) == (True, True)
    assert copied(book, columns=chosen, types=f"{name}=integer") == [[35000]]


def changed(content, change):
    book, file = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    change(book.active)
    book.save(file)
    return file.getvalue()


def test_currency_formats_count_as_signs_do_in_csv(copy, copied):
    def one_in_euros(sheet):
        sheet["B3"].number_format = "[$€-407]#,##0.00"

    rows = [["id", "mixed", "price"], [1, 10, 1.125], [2, 20, 5]]
    formats = [r"#,##0\ _€", '"$"#,##0.00', '_("$"* #,##0.00_)']
    loaded = copied(changed(workbook(rows, formats), one_in_euros), key="id")
    assert [(*row[:2], float(row[2])) for row in loaded] == [(1, "$10", 1.125), (2, "€20", 5)]
    later = workbook(rows, ["0", "0", r'#,##0.00\ "EUR";[Red]\-0'])
    assert "price is in €, but earlier loads had $" in copy(later, key="id").error


@pytest.mark.parametrize(
    ("number", "form"),
    [(4111111111111110, "0"), (5.50000555555556e18, "0"), (4111111111111110, "0000-0000")],
)
def test_an_id_that_excel_has_cut_to_15_digits_is_rejected(copy, number, form):
    run = copy(workbook([["card"], [number], [411111111111111]], [form]))
    assert (run.rows_rejected, "Excel has dropped" in run.error) == (1, True)


@pytest.mark.parametrize(
    "content",
    [workbook([["card"], [4111111111111110]]), "card\n4.11111111111111E+15\n"],
    ids=["xlsx", "csv"],
)
def test_a_cut_id_is_rejected_by_json_lines_and_stays_recognisable_in_csv(copy, scratch, content):
    assert "Excel has dropped" in copy(content, target="lake:out/a.jsonl").error
    assert not copy(content, target="lake:out/a.csv").error
    assert scratch.read("out/a.csv").split() == [b"card", b"4.11111111111111E+15"]


def test_long_numbers_that_are_whole_or_are_measurements_load(copied):
    rows = [["exact", "mass", "text"], [4111111111111111, 2.5, "4111111111111110"]]
    rows.append([4111111111111110, 3e15, "1"])
    assert [list(map(float, row)) for row in copied(workbook(rows))] == [
        list(map(float, row)) for row in rows[1:]
    ]


def test_a_cell_merged_down_fills_its_rows_but_doubles_no_amount(copied):
    def merge(sheet):
        for cells in ("A2:A4", "B2:B4", "D2:D3"):
            sheet.merge_cells(cells)

    rows = [["order", "region", "item", "freight", "n"], [7, "North", "a", 5, 1]]
    rows += [[None, None, "b", None, 2], [None, None, "Total", 5, 3], [8, None, "c", 6, 4]]
    assert copied(changed(workbook(rows), merge)) == [
        [7, "North", "a", 5, 1],
        [7, "North", "b", None, 2],
        [8, None, "c", 6, 4],
    ]


def merged_in_pairs(columns):
    """Each value takes two rows, but in the column `Line`."""

    def merge(sheet):
        for at, name in enumerate(columns, 1):
            for top in range(2, len(rows), 2) if name != "Line" else ():
                sheet.merge_cells(None, top, at, top + 1, at)

    rows = [list(columns), *(row for row in zip(*columns.values(), strict=True) for _ in "12")]
    return changed(workbook(rows), merge)


@pytest.mark.parametrize(("first", "is_id"), [("Filiale", True), ("Postage", False)])
def test_a_merged_column_is_all_ids_or_all_amounts(copied, first, is_id):
    amounts = {"Freight": (15, 12.5), "Fracht": (15, 12), "Cost per order": (3, 4)}
    amounts |= {"As text": ("15", "$12.50"), "Item": (2, 2.5), "No of boxes": (1, 2)}
    ids = {"Order ID": (101, 102), "Invoice #": (7, 8), "Year": (2024, 2025), "Tax code": (1, 2)}
    ids |= {"Bin": ("A1", 12), "Area": ("007", "120"), "Version": (1.1, 2)}
    ids |= {"VAT rate": (0.2, 0.05), "Discount %": (10, 15)}
    columns = {
        first: (5, 6),
        "Shipping rate": (4, 5),
        "VAT 20%": (4, 5),
        **amounts,
        "Line": ("a", "b"),
        **ids,
    }
    loaded = dict(zip(columns, zip(*copied(merged_in_pairs(columns)), strict=True), strict=True))
    repeated = {name for name, cells in loaded.items() if cells[::2] == cells[1::2]}
    once = {name for name, cells in loaded.items() if cells[1::2] == (None, None)}
    assert repeated == {"Line", *ids, *[first] * is_id}
    assert once == set(columns) - repeated
    assert sum(float(cell or 0) for cell in loaded["Freight"]) == 27.5


@pytest.mark.parametrize(
    ("numbers", "types", "is_id"),
    [
        ((1041, 1057), {}, True),
        ((48213, 91877), {}, True),
        ((101, 102, 104), {}, True),
        ((12, 17, 23, 31, 40), {}, True),
        ((42, 48), {}, False),
        ((45, 52), {"Invoice": "decimal(18,2)"}, False),
        ((15, 16, 15), {"Invoice": "decimal(18,2)"}, False),
        ((125,), {"Invoice": "decimal(18,2)"}, False),
        ((1250, 1275), {"Invoice": "decimal(18,2)"}, False),
        ((1500, 980), {"Invoice": "decimal(18,2)"}, False),
        ((7, 120), {"invoice": "text"}, True),
    ],
)
def test_merged_numbers_under_a_document_s_name_are_judged_by_value(
    copy, copied, numbers, types, is_id
):
    book = merged_in_pairs({"Invoice": numbers, "Line": range(21, 99, 3)[: len(numbers)]})
    if types:
        assert "Invoice=decimal(18,2)" in copy(book).error
    loaded = [cell and float(cell) for cell, _ in copied(book, types=types)]
    assert loaded == [each for n in numbers for each in (n, n if is_id else None)]


def open_document(**sheets):
    """Each row is its attributes, and then its cells' attributes and texts."""

    def row(about, *cells):
        texts = (f"<table:table-cell {a}><text:p>{t}</text:p></table:table-cell>" for a, t in cells)
        return f"<table:table-row {about}>{''.join(texts)}</table:table-row>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    tables = "".join(
        f'<table:table table:name="{name}">{"".join(row(*each) for each in rows)}</table:table>'
        for name, rows in sheets.items()
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:document {spaces}>{tables}</office:document>")
    return file.getvalue()


def test_an_ods_sheet_keeps_its_currencies_and_fills_its_merged_cells(scratch):
    text, amount = 'office:value-type="string"', 'office:value-type="currency" office:value="5"'
    twice = f'{amount} table:number-columns-repeated="2"'
    rows = [
        ("", (text, "shop"), (text, "mixed"), (text, "price")),
        ('table:number-rows-repeated="2"', (text, "a"), (twice, "$5.00")),
        ("", (f'{text} table:number-rows-spanned="2"', "b"), (amount, "5 €"), (amount, "$5")),
        ("", ("", ""), (f'{amount} office:currency="GBP"', ""), (amount, "$5")),
    ]
    scratch.write("raw/a.ods", open_document(old=rows[:2], new=rows, next=rows[2:]))
    assert not scratch.run("copy", source="lake:raw/a.ods", target="sql:dw/t", sheet="new").error
    assert [list(row.values()) for row in scratch.query("dw", "SELECT * FROM t")] == [
        [shop, mixed, 5] for shop, mixed in zip("aabb", ["$5", "$5", "€5", "GBP 5"], strict=True)
    ]


def test_an_ods_sheet_keeps_the_zeros_that_it_shows(scratch):
    shown = ["02134", "000-00-2134", "INV-002134", "2,134"]
    header = [('office:value-type="string"', name) for name in "abcd"]
    cells = [('office:value-type="float" office:value="2134"', text) for text in shown]
    scratch.write("raw/a.ods", open_document(data=[("", *header), ("", *cells)]))
    assert not scratch.run("copy", source="lake:raw/a.ods", target="sql:dw/t").error
    [row] = scratch.query("dw", "SELECT * FROM t")
    assert list(row.values()) == [*shown[:3], 2134]


def old_workbook(header, rows):
    """Each cell is a number and its format. An empty sheet comes first."""
    book, file = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("empty")
    sheet = book.add_sheet("data")
    for at, name in enumerate(header):
        sheet.write(0, at, name)
    for line, row in enumerate(rows, 1):
        for at, (number, code) in enumerate(row):
            sheet.write(line, at, number, xlwt.easyxf(num_format_str=code))
    book.save(file)
    return file.getvalue()


def binary_workbook(header, rows):
    def record(kind, *fields):
        data = b"".join(fields)
        packed = ([n] if n < 128 else [n % 128 + 128, n // 128] for n in (kind, len(data)))
        return b"".join(map(bytes, packed)) + data

    def ints(*numbers):
        return struct.pack(f"<{len(numbers)}I", *numbers)

    def text(value):
        return ints(len(value)) + value.encode("utf-16-le")

    def sheet(*records):
        start = [record(129), record(148, ints(0, 0, 0, 0)), record(145)]
        return b"".join([*start, *records, record(146), record(130)])

    codes = sorted({code for row in rows for _, code in row})
    cells = [record(0, ints(0)), *(record(6, ints(at, 0), text(n)) for at, n in enumerate(header))]
    for line, row in enumerate(rows, 1):
        cells.append(record(0, ints(line)))
        for at, (number, code) in enumerate(row):
            cells.append(record(5, ints(at, codes.index(code)), struct.pack("<d", number)))
    styles = [record(615, ints(len(codes)))]
    styles += [record(44, struct.pack("<H", 164 + n), text(code)) for n, code in enumerate(codes)]
    styles += [record(47, bytes(4)), record(617, ints(len(codes)))]
    styles += [record(47, struct.pack("<HH", 0, 164 + n)) for n in range(len(codes))]
    sheets = {"empty": sheet(), "data": sheet(*cells)}
    links = "".join(f'<Relationship Id="{n}" Target="worksheets/{n}.bin"/>' for n in sheets)
    listed = b"".join(record(156, ints(0, 0), text(name), text(name)) for name in sheets)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr("xl/workbook.bin", listed + record(144) + record(157))
        book.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/styles.bin", b"".join(styles))
        for name, content in sheets.items():
            book.writestr(f"xl/worksheets/{name}.bin", content)
    return file.getvalue()


@pytest.mark.parametrize(("name", "make"), [("a.xls", old_workbook), ("a.xlsb", binary_workbook)])
def test_a_binary_workbook_keeps_its_currencies_and_leading_zeros(scratch, name, make):
    rows = [
        [(2134, "00000"), (5, '"$"0.00'), (7, '"$"0.00')],
        [(90210, "00000"), (6, "0.00 [$€-407]"), (8, "General")],
    ]
    scratch.write(f"raw/{name}", make(["zip", "mixed", "price"], rows))
    assert not scratch.run("copy", source=f"lake:raw/{name}", target="sql:dw/t").error
    assert [list(row.values()) for row in scratch.query("dw", "SELECT * FROM t")] == [
        ["02134", "$5", 7],
        ["90210", "€6", 8],
    ]


def test_a_number_that_is_not_finite_is_copied(scratch):
    rows = [("", ('office:value-type="string"', "n"))]
    rows += [("", (f'office:value-type="float" office:value="{n}"', "")) for n in ("NaN", "-inf")]
    scratch.write("raw/a.ods", open_document(data=rows))
    assert not scratch.run("copy", source="lake:raw/a.ods", target="lake:out/a.csv").error
    assert scratch.read("out/a.csv").split() == [b"n", b"NaN", b"-Infinity"]


def test_a_merged_number_among_words_fills_its_rows(copied):
    rows = [["shop", "title"], ["a", "Emma"], ["b", "Kim"], ["c", 1984], ["d", None]]
    book = changed(workbook(rows), lambda sheet: sheet.merge_cells("B4:B5"))
    assert [title for _, title in copied(book)] == ["Emma", "Kim", "1984", "1984"]


def test_a_sheet_s_doubtful_total_loads_with_every_row(copy, copied):
    rows = [["brand", "n"], ["a", 10], ["b", 20], ["c", 15], ["Total", 44]]
    assert "every_row" in copy(workbook(rows)).error
    assert copied(workbook(rows), every_row=True) == rows[1:]


@pytest.mark.parametrize("account", [4000, "rent"])
def test_a_workbook_of_numbers_is_a_partial_update_or_a_rename_as_csv_is(copy, copied, account):
    copied(workbook([["id", "Jan", "Feb"], [account, 1, 2]]), key="id")
    assert copied(workbook([["id", "Feb"], [account, 3]]), key="id") == [[account, 1, 3]]
    renamed = copy(workbook([["id", "January", "Feb"], [account, 5, 3]]), key="id")
    assert "has January in place of Jan" in renamed.error


def test_workbooks_of_numbers_keep_each_other_s_columns_in_one_load(scratch):
    scratch.write("raw/in/1.xlsx", workbook([["id", "Jan", "Feb"], [4000, 1, 2]]))
    scratch.write("raw/in/2.xlsx", workbook([["id", "Feb"], [4000, 3]]))
    assert not scratch.run("copy", source="lake:raw/in", target="sql:dw/t", key="id").error
    assert scratch.query("dw", "SELECT * FROM t") == [{"id": 4000, "Jan": 1, "Feb": 3}]
