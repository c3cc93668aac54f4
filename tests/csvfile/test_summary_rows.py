"""Rows that sum up others without the word Total, and the data that looks like them."""

import csv
import io

import openpyxl
import pytest

from shared.csvfile.batches import read_csv
from tests.copy.test_file_source import step_of

# A row that starts with - is skipped, and one that starts with ! is rejected.
TABLES = [
    "region,item,n N,a,10 N,b,20 -,,30 S,c,5 S,d,7 -,,12",
    "region,item,n N,a,10 N,b,20 -N,,30 S,c,5 -S,,5 -,,35",
    "region,item,n N,a,5 -,,5 S,c,10 S,d,20 -,,30 -Total,,35",
    "region,item,n N,a,10 ,b,20 -,,30 S,c,5 ,d,7 -,,12",
    "year,item,n,m 2024,a,1.5,0 2024,b,2,0 -2024,,3.5,0 2025,c,5,1 2025,d,7,2 -2025,,12,3 "
    "-,,15.5,3",
    "land,city,shop,n A,x,p,10 A,x,q,20 -A,x,,30 A,y,r,4 -A,y,,4 -A,,,34 B,z,s,6 -B,z,,6 -B,,,6 "
    "-Total,,,40",
    "item,n a,10 b,20 -,30 c,5 d,7 -,12 e,8 f,9 !,16 g,3 h,4 -,7",
    "item,n a,10 b,20 ,30 c,5 d,7",
    "item,n a,10 b,20 ,30 c,5 ,9 d,7 ,11 e,1",
    "item,n a,1 b,1 ,2 c,1 d,2 ,3 e,1",
    "name,n a,0 b,50 ,50 c,70 ,70 d,1",
    "id,note,n 1,a,500 1,,500 2,b,700 2,,700 3,c,1",
    "id,note,n 1,a,10 2,b,20 3,,30 4,c,5 5,d,7 6,,12",
    "name,n a,10 b,20 c,31 -Average,20.33",
    "n,name 10,a 20,b 31,c -20.33,Average",
    "name,city,n a,x,1 b,y,2 c,z,6 -Mean:,,3",
    "name,city,n a,x,1 b,y,2 c,z,6 -Count,3,3",
    "id,name,city,n 7,a,x,10 7,b,y,20 -7,Average,,15",
    "name,n a,10 b,20 c,30 -Min,10 -Max,30 -Median,20 -Average,20",
    "name,n a,10 b,20 Max,60 !Average,30",
    "name,n a,10 b,20 c,33 -,63 -Average,21",
    "name,n a,10 b,20 c,30 !Total,90 -Average,20",
    "name,city,n a,x,10 b,y,20 c,z,30 !Average,,17",
    "name,n a,1 b,2 c,6 !Average,3",
    "name,n a,10 b,20 Max,25 -,55",
    "measure,n rows,8 errors,2 files,3 total,36 mean,4.5 max,8",
    "name,city,n a,x,10 b,y,20 Max,,20",
    "rating,n Good,10 Poor,20 Average,18",
    "rating,n Good,10 Poor,20 Average,15 Bad,3",
    "score,rating 80,Good 50,Average 20,Poor 50,Average",
    "stars,rating 5,Good 2,Poor 3,Average",
    "id,rating,n 1,Good,10 2,Poor,20 3,Average,15",
    "measure,n count,8 mean,4.5 std,2.4 min,1 max,8",
    # A label that names its group. An underscore stands for a space.
    "region,item,n N,a,100 N,b,60 -N_Total,,160 S,a,70 -S_Total,,70 E,a,1 E,b,5 -E_Total,,6",
    "region,item,n E,a,70 -E_Total,,70 N,a,0 -N_Total,,0 S,a,5 -S_Total,,5 -Grand_Total,,75",
    "account,memo,n Rent,a,12 Rent,b,12 -Total_for_Rent,,24 Taxi,c,4.5 -Total_for_Taxi,,4.5",
    "region,n N,10 N,20 -N_Total,30 S,7 -S_Total,7 E,1",
    "land,city,shop,n A,x,p,10 -,x_Total,,10 A,y,q,4 -,y_Total,,4 -A_Total,,,14 "
    "B,z,r,6 -,z_Total,,6 B,w,s,9 -,w_Total,,9 -B_Total,,,15 -Grand_Total,,,29",
    "region,item,n N,a,10 N,b,20 !N_Total,,31 S,a,5 S,b,6 -S_Total,,11",
    "item,n Colgate,5 Colgate_Total,5 Crest,4",
    "item,n Colgate,5 Colgate_Total,6 Crest,4",
    "item,n Aim,2 Colgate,5 Colgate_Total,5 Crest,4",
    "item,n Aim,2 Colgate,5 Colgate_Total,7 Crest,4",
    "region,item,n,unit E,a,70,EUR -E_Total,,70,EUR N,a,5,EUR N,b,6,EUR -N_Total,,11,EUR "
    "-Grand_Total,,81,EUR",
    "n,kind,item 10.5,x,a 5,y,b 7,x,c -22.5,-,Total",
    "id,firm 1,Shell 2,BP 3,Eni 6,Total",
    # A total with text or a duration.
    "item,kind,n a,x,10 b,y,5 c,x,7 -Total,-,22",
    "item,kind,n a,x,10 b,y,5 -Subtotal,N/A,15 c,x,7 d,y,2 -Subtotal,2_items,9 e,x,1",
    "item,kind,n a,x,10 b,y,5 c,x,7 -Total,all_kinds,22",
    "item,kind,n a,x,10 b,y,5 c,x,7 !Total,-,40",
    "agent,calls,time a,10,00:50:10 b,12,01:40:30 -Total,22,02:30:40",
    "name,job,time a,x,7:30 b,x,8:15 c,y,16:00 -Total,,31:45",
    "name,job,time a,x,7:30 b,x,8:15 c,y,6:00 !Total,,20:45",
    "ad,state,n,rate a,on,120,3% b,on,300,1% c,off,80,2% -Total:_Ads,--,500,1.5% "
    "-Total:_Account,--,540,1.6%",
    "id,who,unit,n I1,a,EUR,100 I2,b,USD,25 I3,c,EUR,7 -Total,,EUR,107 -Total,,USD,25",
    "id,who,unit,n I1,a,EUR,100 I2,b,USD,25 I3,c,EUR,7 !Total,,EUR,100 !Total,,USD,25",
    "who,deal,stage,n A,p,won,10 A,q,lost,25 -Subtotal,Sum,,35 -,Count,2, B,r,won,7 "
    "-Subtotal,Sum,,7 -,Count,1, -Total,Sum,,42 -,Count,3,",
    "firm,land,n Shell,UK,10 Eni,IT,20 !Total,FR,30",
    "firm,land,n Shell,UK,10 Eni,IT,20 OMV,AT,5 Total,FR,90",
    "firm,land,n Shell,UK,1 Eni,IT,2 Total,FR,3",
    "firm,land,n Shell,UK,10 Total,N/A,15 Eni,IT,20",
    "land,sex,n N/A,m,10 N/A,f,20 N/A,Total,30 NA,m,5 NA,f,6 NA,Total,11",
    "land,sex,n DE,m,10 DE,f,20 FR,m,5 FR,f,6 Total,m,15 Total,f,26",
    "id,who,day,n I1,a,x,100.00 I2,b,y,50.00 I3,c,z,-150.00 -Total,,,0.00",
    "item,n a,10 b,5 c,7 -Eindtotaal,22",
    # Excel's other subtotals, and SAP's.
    "class,who,n A,a,80 A,b,70 A,c,93 -A_Average,,81 B,d,60 -B_Average,,60 -Grand_Average,,75.75",
    "class,n A,80 A,70 -A_Average,75 B,60 B,50 -B_Average,55",
    "dept,who,n HR,a,5 HR,b,6 -HR_Count,2, IT,c,7 -IT_Count,1, -Grand_Count,3,",
    "dept,who,n HR,a,5 HR,b,6 HR_Max,,6 IT,c,7 IT_Max,,7 !Grand_Max,,7",
    "land,who,n DE,a,100 -DE,Result,100 FR,b,70 FR,c,33 -FR,Result,103 -Overall_Result,,203",
    "year,line,n 2024,in,90 2024,out,-40 2024,Result,50 2025,in,70 2025,out,-10 2025,Result,60",
    "test,n Blood,5 Blood_Count,1 Urine,4",
    "rating,n Good,12 Above_Average,12 Average,12 Below_Average,12",
    "rating,n Excellent,12 Good,25 Fair,8 !Average,15",
    "rating,n,share Good,20,44.4% Poor,10,22.2% !Average,15,33.3%",
    # A firm called Total.
    "firm,n BP,30 Total,30 Total,20 Shell,50 Esso,50 Esso,40 Total,30 Shell,20",
    "firm,n,m Shell,52,43.22 Shell,39,82.19 Total,57,88.12 Total,42,64.71 Total,33,30.12",
    "firm,diesel,petrol Aral,1.69,1.79 Esso,1.68,1.78 Shell,1.71,1.81 Total,1.67,1.77",
    "firm,n BP,10 Shell,20 !Total,30 Esso,12",
    "firm,n Acme,0.00 Beta,125.50 Core,0.00 !Total_Fitness,125.50",
    "firm,n Costco,50.00 Target,75.00 !Total_Wine,125.00",
    "title,n Halo,1 Doom,1 Myst,1 !Total_War,3",
    "plan,text,n Phone,calls,10 TV,films,20 Net,web,30 !Total,all_three,60",
    "item,n a,59.97 -Total,59.97",
    "item,n a,101 b,20 -Total,121 c,5 -Total,5 d,1 e,2 -Total,3",
    "item,n a,5 Total,5 b,1 c,2 !Total,3",
    "item,n a,10 b,20 Total,31 c,5 d,7 !Total,12",
    "region,n E,70 E_Total,70 N,5 N,6 !N_Total,11",
    "field,x,y Date,10,20 Vendor,10,40 Subtotal,300,500 Tax,300,520 !Total,300,540",
    # Payments, or subtotals.
    "who,bill,n B,I0,438.92 !B,,438.92 A,I1,768.91 A,I2,406.89 !A,,1175.80",
    "who,bill,n B,I0,438.92 -B,,438.92 A,I1,768.91 A,I2,406.89 -A,,1175.80 -Total,,1614.72",
    # Metrics, and people.
    "metric,n Min,2 Max,10 Mean,6 Median,6",
    "name,age Anna,30 Ben,28 !Min,28 !Max,30",
    # A last row with no name.
    "donor,n Ann,10 Bob,20 Cy,20 !,50",
    "temp,damp,rain 4.1,80,0.2 4.0,81,0.2 3.8,82,0.4 !,,0.8",
    "source,n bing,40 email,120 meta,210 google,380 x,35 ,2400",
    "source,n bing,40 email,120 meta,210 google,380 x,35 ,600",
    "source,n bing,40 email,120 meta,210 google,380 x,35 !,780",
    "item,n a,10 b,20 c,15 d,12 !,45",
    # A label that is not known.
    "item,n a,11.50 b,25.25 c,37.10 !Amount_due,73.85",
    "Kunde;Betrag A;10,50 B;20,25 C;31,10 !Gesamtbetrag;61,85",
    "item,qty,n a,1,1000 b,2,-12.5 c,4,30 !All,7,1017.5",
    "item,n a,11 b,25 c,37 d,2 !All,75",
    "id,item,n 1,a,11.50 2,b,25.25 3,c,37.10 !,Balance,73.85",
    "id,day,kind,n 1,x,a,11.50 2,y,b,25.25 3,z,c,37.10 !Amount_due,,,73.85",
    "id,item,n 1,a,900 2,b,-25.25 3,c,-37.10 !,Balance,837.65",
    "who,city,n Ann,x,11.50 Bob,y,25.25 Cy,z,37.10 !Di,,73.85",
    "who,bill,kind,note,n A,p,x,u,11.50 A,q,x,v,25.25 A,r,x,w,37.10 !A,,Payment,,73.85",
    "item,n a,11.50 b,25.25 c,37.10 d,73.85 e,1",
    "item,n a,11.50 b,25.25 c,37.10 d,73.90",
    "item,n a,11.50 b,25.25 c,36.75",
    "item,n a,10 b,20 c,30 d,60",
    "item,n a,50 b,100 c,100 d,250",
    "item,n a,19.99 b,-19.99 c,49.99 d,49.99",
    "id,item,n 1,a,11.50 2,b,25.25 3,c,37.10 4,d,73.85",
    "id,item,n 1,a,5 2,b,5 3,c,5 5,d,5 11,e,5",
    "id,n I1,11.50 I2,25.25 I3,37.10 I4,73.85",
    "item,qty,n a,1,11.50 b,2,25.25 c,4,37.10 d,3,73.85",
    "month,n,so_far Jan,11.50,11.50 Feb,25.25,36.75 Mar,37.10,73.85 Apr,73.85,147.70",
]


def marked(table, mark):
    return [line for line, row in enumerate(table.split(), 1) if row[0] == mark]


def as_csv(table):
    return "".join(row.lstrip("-!").replace("_", " ") + "\n" for row in table.split())


@pytest.mark.parametrize("block_bytes", [8, 40, 1000])
@pytest.mark.parametrize("table", TABLES)
def test_only_rows_that_sum_up_others_are_left_out(table, block_bytes):
    batches = list(read_csv(io.BytesIO(as_csv(table).encode()), block_bytes=block_bytes))
    skipped = sorted(row.line for batch in batches for row in batch.skipped)
    rejected = [row.line for batch in batches for row in batch.rejected]
    assert (skipped, rejected) == (marked(table, "-"), marked(table, "!"))
    count = sum(batch.rows.num_rows for batch in batches)
    assert count == table.count(" ") - len(skipped) - len(rejected)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_copy_loads_neither_subtotals_nor_an_average(scratch, name):
    text = as_csv(TABLES[0]) + "Average,,10.5\n,,\nSource: ERP,,\n"
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(text.splitlines()):
        book.active.append(row)
    book.save(file)
    scratch.write(f"raw/{name}", text if name == "a.csv" else file.getvalue())
    run = scratch.run("copy", source=f"lake:raw/{name}", target="sql:dw/t")
    assert not run.error
    assert f"raw/{name} is on line 4. It is a subtotal row." in step_of(run).output["note"]
    assert [row["n"] for row in scratch.query("dw", "SELECT n FROM t")] == [10, 20, 5, 7]


@pytest.mark.parametrize("total", ["Total,,22", "Total,all kinds,22"])
@pytest.mark.parametrize("note", ['"Applied filters:\nYear is 2026"', "No filters applied"])
def test_a_copy_loads_neither_power_bi_s_total_nor_its_filters(scratch, total, note):
    scratch.write("raw/a.csv", f"item,kind,n\na,x,10\nb,y,5\nc,x,7\n{total}\n,,\n{note},,\n")
    assert not scratch.run("copy", source="lake:raw/a.csv", target="sql:dw/t").error
    assert [row["n"] for row in scratch.query("dw", "SELECT n FROM t")] == [10, 5, 7]


@pytest.mark.parametrize("below", ["", "\nSource: ERP\n", ",\nSource: ERP,\n"])
def test_a_sum_under_an_unknown_label_is_loaded_only_with_every_row(scratch, below):
    text = "item,n\n" + "a,10.25\nb,3.10\n" * 1000 + "Amount due,13350.00\n"
    scratch.write("raw/a.csv", text + below)
    given = {"source": "lake:raw/a.csv", "target": "sql:dw/t"}
    run = scratch.run("copy", **given)
    assert (run.status, run.rows_written) == ("Failed", 0)
    assert "as it is the sum of the rows above" in run.error
    scratch.write("raw/a.csv", text)
    assert scratch.run("copy", **given, every_row=True).rows_written == 2001
