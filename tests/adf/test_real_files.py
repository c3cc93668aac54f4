"""Other people's pipelines for files and APIs, unchanged and with nothing mocked."""

import json
import os
from datetime import datetime
from io import BytesIO

import pytest
from openpyxl import Workbook

from shared import settings
from tests.support.adf_copies import json_lines, landed
from tests.support.real_factories import GO_FAST, PROCFWK, TEMPLATES

DATAOPS = "Azure-Samples+modern-data-warehouse-dataops"
COSMO = "Cosmo-Tech+azure-asset-integration-accelerators"
OEA = "microsoft+OpenEduAnalytics"
SENSORS = "files/data/raw_data/On-street_Parking_Bay_Sensors"
STATUS, TEMP = "asset-integration-accelerator-status", "asset-integration-accelerator-temp"
CSV = b'id,name\n007,"Rao, Asha"\n8,\n'
HEADERLESS = b'"007","Rao, Asha"\r\n"8",\r\n'
QUOTED = b"id,name\r\n" + HEADERLESS

# The folder, the pipeline, its parameters, the lake before it, and what it changes (None is gone).
FILE_PIPELINES = [
    (
        f"{TEMPLATES}/Move files",
        "MoveFiles",
        {"SourceStore_Location": "src", "SourceStore_Directory": "in"}
        | {"DestinationStore_Location": "dst", "DestinationStore_Directory": "out"},
        {"src/in/a.csv": CSV, "src/in/b c.bin": b"\xff", "src/in/below/c.csv": CSV},
        {"src/in/a.csv": None, "src/in/b c.bin": None}
        | {"dst/out/a.csv": CSV, "dst/out/b c.bin": b"\xff"},
    ),
    (
        f"{TEMPLATES}/Copy multiple files containers between File Stores",
        "CopyFilesfromMultipleContainers",
        {"SourceFileFolder": "src", "DestinationFileFolder": "dst"},
        {"src/north/a.csv": b"1", "src/south/2024/b.csv": b"2"},
        {"dst/north/a.csv": b"1", "dst/south/2024/b.csv": b"2"},
    ),
    (
        f"{TEMPLATES}/Identify file with latest epoch as prefix",
        "FindLatestFileInAFolder",
        {"FolderPath": "in"},
        {f"test-sample/in/{n}": b"" for n in ("1601-a.csv", "1709-b.csv", "1800-c.json")}
        | {"code-samples/latest-file/dummy-file.json": b"{}"},
        {"test-sample/in/latest-file.json": b'\xef\xbb\xbf{"latestFileName":"1709-b.csv"}\r\n'},
    ),
    (
        "Azure-Player+azure.datafactory.tools/test/adf-simpledeployment-dev/armtemplate",
        "PL_CopyFiles",
        {},
        {"csv/police/a.csv": CSV, "csv/police/b.txt": b"1"},
        {"csv/output/police/a.csv": CSV, "csv/output/police/b.txt": b"1"},
    ),
    (
        f"{DATAOPS}/archive/single_tech_samples/adf_cicd",
        "IngestToBronze",
        {"fileName": "a.csv"},
        {f"{SENSORS}/a.csv": CSV, f"{SENSORS}/b.csv": CSV},
        {"datalake/bronze/a.csv": QUOTED},
    ),
    (
        f"{DATAOPS}/archive/single_tech_samples/purview_iac",
        "IngestCustomerData",
        {},
        {"datalake/dropzone/Customers.csv": CSV},
        {"datalake/bronze/Customer.csv": HEADERLESS},
    ),
    (
        f"{DATAOPS}/azuredatafactory",
        "copy_data",
        {},
        {"datalake/bronze/cereal.csv": CSV},
        {"datalake/silver/cereal.csv": QUOTED},
    ),
    (
        COSMO,
        "BudgetsInitialization",
        {},
        {f"{STATUS}/Budgets_status.csv": CSV, f"{TEMP}/Status/Budgets_status.csv": b"old"}
        | {f"{TEMP}/Status/Teams_status.csv": b"kept"},
        {f"{TEMP}/Status/Budgets_status.csv": QUOTED},
    ),
    (
        COSMO,
        "FinanceStatusCleaner",
        {},
        {f"{TEMP}/Status/AgingFamilies_status.csv": b'pipe\n"3"" wide"\n'},
        {f"{STATUS}/AgingFamilies_status.csv": b'pipe\r\n"3"" wide"\r\n'},
    ),
    (
        COSMO,
        "StatusCleaner",
        {},
        {f"{TEMP}/a.csv": CSV, f"{TEMP}/Status/b.csv": CSV, f"{STATUS}/c.csv": CSV},
        {f"{TEMP}/a.csv": None, f"{TEMP}/Status/b.csv": None},
    ),
]


def put(scratch, path, modified):
    scratch.write(path, path)
    moment = datetime.fromisoformat(f"{modified}T00:00Z").timestamp()
    os.utime(settings.home() / "lake" / path, (moment, moment))


@pytest.mark.parametrize("case", FILE_PIPELINES, ids=lambda case: case[1])
def test_the_lake_changes_as_the_pipeline_says(scratch, real, case):
    folder, pipeline, parameters, before, changes = case
    for path, content in before.items():
        scratch.write(path, content)
    real(folder, pipeline, parameters)
    after = before | changes
    containers = {path.partition("/")[0] for path in after}
    found = {path: scratch.read(path) for each in containers for path in scratch.files(each)}
    assert found == {path: content for path, content in after.items() if content is not None}


def test_only_the_files_of_the_window_are_copied(scratch, real):
    for day in ("2019-01-31", "2019-02-01", "2019-03-01"):
        put(scratch, f"sourcefolder/subfolder/{day}.csv", day)
    real(f"{TEMPLATES}/Copy new files only by LastModifiedDate", "CopyNewFilesByLastModifiedDate")
    assert scratch.files("destinationfolder") == ["destinationfolder/subfolder/2019-02-01.csv"]


def test_only_old_files_are_deleted_and_they_are_logged(scratch, real):
    for day in ("2024-02-15", "2024-02-16"):
        put(scratch, f"sourcefolder/subfolder/{day}.csv", day)
    real(f"{TEMPLATES}/Delete files older than 30 days", "Delete files older than 30 days")
    assert scratch.files("sourcefolder") == ["sourcefolder/subfolder/2024-02-16.csv"]
    [log] = landed(scratch, "loggingfolder").values()
    assert (b"2024-02-15.csv" in log, b"2024-02-16.csv" in log) == (True, False)


def test_the_star_wars_sample_fills_its_table(scratch, real, hosts):
    luke = {"name": "Luke", "height": "172", "mass": "77"}
    page = {"next": "https://swapi.dev/api/people/?page=2", "results": [luke | {"films": []}]}
    hosts(lambda _: page, "https://swapi.dev")
    run = real("fedeoliv+data-factory-workflows-demo", "sample-pipeline")
    [entity] = scratch.entities("Characters")
    assert entity == luke | {"PartitionKey": "DefaultPartitionKey", "RowKey": entity["RowKey"]}
    assert "no pagination rule" in scratch.steps(run)["Copy Characters"].output["note"]


def batch(table, kind):
    folder = f"stage1/Transactional/contoso/v0.1/{table}/{kind}_batch_data"
    return f"{folder}/rundate=2024-03-16 06:00:00/part1.csv"


TABLES = {"studentattendance": "additive", "students": "delta", "studentsectionmark": "snapshot"}
DOWNLOADS = [
    ("land_data_from_URL", {"URL": "https://a.invalid/b"}, {batch("students", "snapshot"): "b"}),
    ("land_metadata_from_URL", {}, {"stage2/Ingested/contoso/v0.1/metadata.csv": "metadata.csv"}),
    ("1_land_contoso_v0p2", {}, {batch(t, k): f"day1/{t}/part1.csv" for t, k in TABLES.items()}),
]


@pytest.mark.parametrize(("pipeline", "given", "files"), DOWNLOADS, ids=[d[0] for d in DOWNLOADS])
def test_files_land_from_their_urls(scratch, real, hosts, pipeline, given, files):
    urls = "https://a.invalid", "https://raw.githubusercontent.com"
    hosts(lambda request: request.path.split("contoso_sis")[-1][1:], *urls)
    real(OEA, pipeline, given)
    assert landed(scratch, "oea/dev") == {path: text.encode() for path, text in files.items()}


def test_a_token_is_fetched_and_opens_the_api(scratch, real, hosts):
    hosts(lambda _: {"access_token": "sesame"}, "https://login.microsoftonline.com")
    asked = hosts(lambda _: {"value": [1, 2]}, api="SourceConnection")
    folder = f"{TEMPLATES}/Copy from REST or HTTP using OAuth"
    given = {"SinkContainer": "raw", "SinkDirectory": "out"}
    real(folder, "Copy from REST connector into ADLS Gen2", given)
    assert [request.headers["Authorization"] for request in asked] == ["Bearer sesame"]
    assert list(map(json_lines, landed(scratch).values())) == [[{"value": [1, 2]}]]


@pytest.mark.parametrize(
    ("kind", "content", "rows"),
    [
        ("CSV", CSV, [{"id": "007", "name": "Rao, Asha"}, {"id": "8", "name": None}]),
        ("JSON", b'[{"id": 7, "tags": {"a": [1]}}, {}]', [{"id": 7, "tags": {"a": [1]}}, {}]),
    ],
    ids=["CSV", "JSON"],
)
def test_a_files_rows_are_sent_to_an_api(scratch, real, hosts, kind, content, rows):
    scratch.write("profisee-input/People/a", content)
    asked = hosts(lambda _: {}, api="Profisee_REST_API")
    given = {"FileFolder": "profisee-input/People", "FileName": "a"}
    real(f"{TEMPLATES}/{kind}ToProfisee", f"Copy from {kind} to Profisee REST API", given)
    sent = [(request.method, request.full_path, request.json) for request in asked]
    assert sent == [("PATCH", "/records/People/?isUpsert=true", rows)]


@pytest.mark.parametrize(("end", "status"), [("success", "Succeeded"), ("dead", "Failed")])
def test_a_spark_job_is_polled_to_its_end(real, hosts, end, status):
    states = iter(["starting", "running", end])
    asked = hosts(
        lambda _: {"id": 5, "state": next(states), "log": ["a", "b"]}, "https://a.invalid"
    )
    name = "RunSynapseWebActivityPipeline"
    run = real(f"{TEMPLATES}/{name}", name, {"SynapseEndpoint": "https://a.invalid"}, status)
    calls = [(request.method, request.path.partition("aafirstpool")[2]) for request in asked]
    assert calls == [("POST", "/batches"), ("GET", "/batches/5"), ("GET", "/batches/5")]
    assert (asked[0].json["numExecutors"], "a,b" in str(run.error)) == (1, end == "dead")


def test_a_function_is_sent_the_email(real, hosts):
    asked = hosts(lambda _: {}, api="FrameworkFunctions")
    given = {"Recipients": "a@example.org", "Subject": "Done", "Body": "Grüße", "Importance": "Low"}
    given |= {"CcRecipients": "", "BccRecipients": ""}
    real(PROCFWK, "Email Sender", given)
    sent = {f"email{name}": value for name, value in given.items()}
    assert [(each.path, json.loads(each.data)) for each in asked] == [("/api/SendEmail", sent)]


def test_a_sheet_becomes_a_csv_and_a_child_logs_its_rows(scratch, real, hosts):
    book, file = Workbook(), BytesIO()
    for row in (["id", "name"], ["007", "Rao, Asha"], ["8", None]):
        book.active.append(row)
    book.save(file)
    scratch.write("raw/in/a.xlsx", file.getvalue())
    asked = hosts(lambda _: {}, api="AzureFunctionAdsGoFastDataLakeAccelFunApp")
    end = {"Type": "ADLS", "StorageAccountName": "https://a.invalid", "FirstRowAsHeader": True}
    end |= {"StorageAccountContainer": "raw", "SheetName": "Sheet"}
    task = {"TaskInstanceId": 1, "ExecutionUid": "x", "DegreeOfCopyParallelism": 1}
    task["Source"] = end | {"RelativePath": "in/", "DataFileName": "a.xlsx"}
    task["Target"] = end | {"RelativePath": "out/", "DataFileName": "a.csv"}
    real(GO_FAST, "AZ_Storage_Excel_AZ_Storage_CSV_IRA", {"TaskObject": task})
    assert landed(scratch) == {"a.csv": QUOTED}
    logged = [json.loads(request.data) for request in asked]
    rows = {each["Status"]: each.get("RowsInserted") for each in logged}
    assert rows == {"Started": None, "Complete": "2"}
