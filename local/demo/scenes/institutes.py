from local.demo.stage import Stage
from shared import sql
from shared.samples import sql_objects
from shared.samples.institutes.registry import register_institute

ORDER = 60

INSTITUTES = {7: "NorthCollege", 8: "SouthCollege"}
CLEAN = """\
InstituteId,StudentId,FullName,Email,EnrolledOn,Balance
7,S001,Asha Rao,asha@example.org,2025-01-06,1250.00
7,S002,"Mehta, Dev",dev@example.org,2025-01-07,0.00
8,S001,Li Wei,li@example.org,2025-02-03,310.50
"""
FROM_A_SPREADSHEET = """\
Late enrolments;;;;;
;;;;;
Student ID;Institute ID;Full name;Email;Enrolled on;Balance
S002;8;Jörg Müller;joerg@example.org;14.03.2025;1.980,75
s002;7;Dev Mehta;dev@example.org;07.01.2025;45,00
"""


def play(stage: Stage) -> None:
    server = sql.server()
    sql_objects.prepare_embedded(server, "StagingDB", ["dbo.GetDatabaseName"])
    for number, name in INSTITUTES.items():
        server.create(name)
        with server.connect(name) as own, server.connect("StagingDB") as staging:
            sql_objects.create_absent(own, ["institute"])
            register_institute(staging, number, name)
    stage.land("raw/institutes/1-term-start.csv", CLEAN.encode())
    stage.land("raw/institutes/2-late.csv", FROM_A_SPREADSHEET.encode("utf-8-sig"))
    stage.run("a clean CSV and a spreadsheet's, to a database for each institute", "institutes")
