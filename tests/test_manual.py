"""The manual's examples run, and its lists and links are whole."""

import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from werkzeug import Request, Response

from local import commands
from shared import settings
from shared.copy.parameters import CopyParameters, Expectations
from shared.copy.rest_plan import RestCopyParameters
from shared.discovery import import_modules
from shared.runs import catalog
from tests.support.helpers import PROJECT, examples, paths, put, read
from tests.support.parameter_tables import section, table_faults

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
DOCS = {page.name: page.read_text("utf-8") for page in PAGES}
MANUAL = "\n".join(DOCS.values())
REFERENCE = {"`copy`": CopyParameters, "`rest_copy`": RestCopyParameters}


def test_a_pipeline_is_one_new_file(lakefeed, serve, monkeypatch):
    Path("pipelines").mkdir()
    names = ("customers", "line_counts", "nightly")
    for name, code in zip(names, examples("add-a-pipeline.md", "python"), strict=True):
        assert len(code.splitlines()) <= 30
        Path(f"pipelines/{name}.py").write_text(code, "utf-8")
    asked = []

    @Request.application
    def crm(request):
        asked.append(request.path)
        refused = asked.count("/customers/2") == 1 and request.path == "/customers/2"
        return Response(json.dumps({"at": request.path}), 404 if refused else 200)

    monkeypatch.setenv("API__CRM__URL", serve(crm))
    Path("shop.sql").write_text(examples("add-a-pipeline.md", "sql")[0])
    assert lakefeed("init", "--script", "Shop=shop.sql").returncode == 0
    failed = json.loads(lakefeed("run", "customers", "--json").stdout)
    assert [item["status"] for item in failed["items"]] == ["Succeeded", "Failed"]
    assert lakefeed("rerun", failed["id"]).returncode == 0
    assert sorted(asked) == ["/customers/1", "/customers/2", "/customers/2"]
    folder = f"raw/customers/date={settings.today()}"
    assert paths("raw/customers") == [f"{folder}/1.json", f"{folder}/2.json"]
    assert read(f"{folder}/2.json") == b'{"at": "/customers/2"}'

    assert lakefeed("run", "line_counts").returncode == 0
    assert read(f"cleansed/counts/{folder}/1.json.txt") == b"1"

    put("raw/north/a.csv", "1\n2\n")
    put("raw/south/b.csv", "1\n2\n3\n")
    nightly = json.loads(lakefeed("run", "nightly", "--json").stdout)
    assert nightly["rows_written"] == 2 + 3 + 2
    assert "south/count_later[raw/south/b.csv]/count" in [s["path"] for s in nightly["steps"]]
    assert read("cleansed/counts/raw/south/b.csv.txt") == b"3"


def test_the_example_of_pipelines_toml_runs(run, open_meteo):
    Path("pipelines.toml").write_text(examples("pipelines.md", "toml")[0], "utf-8")
    assert run("coast").rows_written == 7


def command_lines(app, start):
    for command in app.registered_commands:
        yield f"{start} {command.name or command.callback.__name__}"
    for group in app.registered_groups:
        yield from command_lines(group.typer_instance, f"{start} {group.name}")


def test_every_command_is_in_the_manual():
    import_modules(commands)
    lines = list(command_lines(commands.app, "lakefeed"))
    assert {"lakefeed run", "lakefeed adf eval"} <= set(lines)
    assert [line for line in lines if f"`{line}" not in MANUAL] == []


def anchor_of(title):
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def parameters_without_a_row(docs):
    """A table links each pipeline to its page, or to its section of another's page."""
    index = docs["samples.md"]
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\]\(([\w.-]+)#?(.*?)\) \|$", index)
    links = {name: (page, anchor) for name, page, anchor in reversed(rows)}
    for name, pipeline in catalog.pipelines().items():
        if pipeline.orchestrator.model in REFERENCE.values():
            continue
        page, anchor = links[name]
        lent = {part for its_page, part in links.values() if its_page == page}
        documented = set()
        for part in re.split(r"(?m)^## ", docs[page]):
            title = anchor_of(part.partition("\n")[0])
            if title == anchor or not (anchor or title in lent):
                documented.update(parameter_rows(part))
        fields = pipeline.orchestrator.model.model_fields
        yield from ((name, field) for field in fields if field not in documented)


def parameter_rows(text):
    """The names in the first column of its tables of parameters, or of a command's options."""
    for table in re.findall(r"(?m)^\| (?:Parameter|\w+ \| Default) \|.*\n((?:\|.*\n)+)", text):
        for cell in re.findall(r"(?m)^\| (.*?) \|", table):
            yield from (name.replace("-", "_") for name in re.findall(r"`-*(\w[\w-]*)", cell))


def test_every_parameter_has_a_row_on_its_pipelines_page():
    assert list(parameters_without_a_row(DOCS)) == []


@pytest.mark.parametrize(
    ("page", "parameter", "pipelines"),
    [
        ("sql-events.md", "database", ["events"]),
        ("weather.md", "concurrency", ["weather"]),
    ],
)
def test_a_removed_row_is_missed_though_the_name_is_elsewhere(page, parameter, pipelines):
    without = re.sub(rf"(?m)^\| `{parameter}` \|.*\n", "", DOCS[page], count=1)
    missing = parameters_without_a_row(DOCS | {page: without})
    assert list(missing) == [(name, parameter) for name in pipelines]


@pytest.mark.parametrize("title", REFERENCE)
def test_copys_reference_agrees_with_its_model(title):
    assert table_faults(section(DOCS["reference-copy.md"], title), REFERENCE[title]) == []


def test_every_expectation_has_a_row():
    assert table_faults(section(DOCS["copy.md"], "Expectations"), Expectations) == []


class Fetch(BaseModel):
    url: str
    tries: int = 3
    verify: bool = True
    name: str | None = None


FETCH = """## Fetch

| Parameter | Default | Meaning |
|---|---|---|
| `url` | Required | One \\| another |
| `tries` | `3` | How often |

### Rare

| Parameter | Default | Meaning |
|---|---|---|
| `verify` | `true` | Check the certificate |
| `name` | The URL's last part | Not `tries` |

## Store

| Parameter | Meaning |
|---|---|
| `tries`, `folder` | Another step's |
"""


@pytest.mark.parametrize(
    ("right", "wrong", "faults"),
    [
        ("", "", []),
        ("| `tries` | `3` | How often |\n", "", ["tries has no row"]),
        ("| `name` |", "| `name`, `title` |", ["title is no parameter"]),
        ("`3`", "`4`", ["tries has another default than `4`"]),
        ("`3`", "Three", ["tries has another default than Three"]),
        ("`3`", "Required", ["tries has another default than Required"]),
        ("`true`", "`false`", ["verify has another default than `false`"]),
        ("Required", "None", ["url has another default than None"]),
        ("The URL's last part", "`a`", ["name has another default than `a`"]),
    ],
)
def test_a_table_that_differs_from_its_model_is_found(right, wrong, faults):
    assert table_faults(section(FETCH.replace(right, wrong), "Fetch"), Fetch) == faults


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
                assert anchor in map(anchor_of, titles), f"{page.name}: {file}#{anchor}"
