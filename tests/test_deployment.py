"""infra/ against the code that it deploys."""

import ast
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from infra import subscribe
from shared import settings
from shared.data import rejects
from shared.redaction import is_credential
from shared.rest.api import Api
from shared.runs import catalog
from shared.runs.pipeline import Pipeline
from shared.setting_secrets import tokens_in_path
from shared.sql.odbc import parse_settings
from shared.storage_account import Account, configured_account
from tests.support.helpers import PROJECT, examples

INFRA = PROJECT / "infra"
DEPLOYED = ("activities", "orchestrators", "shared", "triggers")
GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
LAKE_ID = "/subscriptions/S/resourceGroups/G/providers/Microsoft.Storage/storageAccounts/L"


def bicep(name):
    return (INFRA / name).read_text("utf-8")


def block(text, opening, indent=""):
    """The members of the Bicep object that starts with `opening`, each as it is written."""
    body = re.search(rf"{opening} \{{\n(.*?)\n{indent}\}}", text, re.DOTALL)[1]
    return dict(re.findall(rf"^{indent}  (\w+): (.*)$", body, re.MULTILINE))


def declared(kind, template):
    return set(re.findall(rf"^{kind} (\w+)", bicep(template), re.MULTILINE))


def app_settings(*groups):
    """A value that only Azure knows stands as the expression that gives it."""
    return {
        name: value.strip("'")
        for group in groups
        for name, value in block(bicep("app.bicep"), f"var {group}Settings =").items()
    }


def settings_the_code_reads():
    readers = ("settings.get", "settings.whole_number")
    for file in (file for layer in DEPLOYED for file in (PROJECT / layer).rglob("*.py")):
        module = ".".join(file.relative_to(PROJECT).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_bytes())):
            called = isinstance(node, ast.Call) and ast.unparse(node.func)
            if called in readers or (called == "get" and module == settings.__name__):
                match node.args[0]:
                    case ast.Constant(name):
                        yield name
                    case ast.Name(constant) if constant.isupper():
                        yield getattr(importlib.import_module(module), constant)


def test_each_of_our_app_settings_is_read_by_the_code():
    ours = {name.partition("__")[0] for name in app_settings("lakefeed", "sql")}
    assert ours <= set(settings_the_code_reads())


def test_each_setting_that_the_code_reads_is_deployed_or_left_to_the_user():
    deployed = {name.partition("__")[0] for name in app_settings("lakefeed", "sql")}
    page = (PROJECT / "docs" / "deploying.md").read_text("utf-8")
    offered = set(re.findall(r"`(\w+)`", page.split("## Your settings")[1].split("\n## ")[0]))
    from_azure = {"WEBSITE_HOSTNAME", "WEBSITE_SITE_NAME"}
    laptop_only = {"LAKEFEED_HOME"}
    assert set(settings_the_code_reads()) - deployed - offered - from_azure == laptop_only


def test_the_code_finds_the_lake_and_sql_by_managed_identity(monkeypatch):
    for name, value in app_settings("host", "lakefeed").items():
        monkeypatch.setenv(name, value)
    assert configured_account() == Account(
        None, "lakeEndpoints.blob", "lakeEndpoints.table", "identity.properties.clientId"
    )
    assert parse_settings(app_settings("sql")["SQL_CONNECTION"]).keys() == {"server", "encrypt"}


def test_no_setting_that_flex_consumption_refuses():
    refused = {"WEBSITE_TIME_ZONE", "TZ", "FUNCTIONS_WORKER_RUNTIME", "FUNCTIONS_EXTENSION_VERSION"}
    own = json.loads((INFRA / "settings.json").read_bytes())
    assert not refused & {*app_settings("host", "lakefeed", "sql"), *own}


def test_the_default_time_zone_is_the_same_as_on_a_laptop():
    assert f"param timeZone string = '{settings.time_zone().key}'" in bicep("main.bicep")


def test_there_is_a_thread_for_each_activity_and_orchestrator():
    durable = json.loads((PROJECT / "host.json").read_bytes())["extensions"]["durableTask"]
    needed = sum(durable[f"maxConcurrent{kind}Functions"] for kind in ("Activity", "Orchestrator"))
    local = json.loads((PROJECT / "local.settings.json.example").read_bytes())["Values"]
    for values in (app_settings("host"), local):
        assert int(values["PYTHON_THREADPOOL_THREAD_COUNT"]) == needed


def holds_a_secret(name, value):
    fields = [name for name, field in Api.model_fields.items() if "Secret" in str(field.annotation)]
    if value.startswith("@Microsoft.KeyVault("):
        return False
    if re.fullmatch(rf"(?i)ALERT_URLS|API__.+__({'|'.join(fields)})", name):
        return True
    pairs = json.loads(value).items() if name.upper().endswith("__HEADERS") else ()
    if name.upper().endswith("URL"):
        pairs = parse_qsl(urlsplit(value).query)
        if any(not GUID.fullmatch(each) for each in tokens_in_path(value)):
            return True
    in_text = re.search(r"(?i)\b(pwd|password|accountkey|sig)\s*=|://[^/]*@", value)
    return bool(in_text) or any(is_credential(*pair) for pair in pairs)


def secrets_in(file):
    values = json.loads(file.read_bytes())
    for name, value in values.items():
        assert isinstance(value, str), f"Put the value of {name} in quotes."
    return [name for name, value in values.items() if holds_a_secret(name, value)]


def test_no_secret_is_written_in_the_settings_file():
    assert secrets_in(INFRA / "settings.json") == [], "These belong in the vault."


def test_the_search_for_secrets_finds_each_planted_one(tmp_path):
    planted = {
        "API__A__TOKEN": "hush",
        "api__a__client_secret": "hush",
        "API__A__HEADERS": '{"Authorization": "Bearer hush"}',
        "API__B__URL": "https://ann:hush@b.invalid/v1",
        "API__C__URL": "https://c.invalid/v1?api_key=hush",
        "API__D__URL": "https://d.invalid/Zq81hHs77PqL2x/v1",
        "ALERT_URLS": "https://hooks.invalid/hush",
        "SQL_CONNECTION": "Server=s;UID=ann;Password=hush",
        "LAKE_STORAGE": "AccountName=a;AccountKey=hush",
    }
    harmless = json.loads(examples("deploying.md", "json")[0]) | {
        "API__E__HEADERS": '{"Accept": "application/json"}',
        "API__E__TOKEN_URL": "https://e.invalid/123e4567-e89b-12d3-a456-426614174000/oauth2/token",
    }
    (file := tmp_path / "settings.json").write_text(json.dumps(planted | harmless))
    assert secrets_in(file) == list(planted)


def test_the_sql_administrator_is_the_same_whoever_deploys():
    """Azure takes it only when it creates the server."""
    given = block(bicep("main.bicep"), "module sql .*?params:", indent="  ")
    administrator = block(bicep("sql.bicep"), "administrators:", indent="    ")
    from_azd = json.loads((INFRA / "main.parameters.json").read_bytes())["parameters"]
    sources = [from_azd[given[administrator[name]]]["value"] for name in ("sid", "principalType")]
    assert sources == ["${SQL_ADMIN_ID}", "${SQL_ADMIN_TYPE}"]


def test_on_windows_azd_itself_finds_python_for_the_hook_and_installs_nothing():
    """Stock Windows has no pwsh, and its PowerShell runs no scripts."""
    text = (PROJECT / "azure.yaml").read_text("utf-8").partition("    windows:\n")[2]
    hook = dict(re.findall(r"(?m)^      (\w+): (.*)$", text))
    assert (hook.get("kind"), hook.get("shell")) == ("python", None)
    assert (PROJECT / hook["run"]).samefile(subscribe.__file__)
    # azd installs the nearest requirements at or above the script.
    assert not re.search(r"(?m)^[^#\n]", (INFRA / "requirements.txt").read_text("utf-8"))


def test_the_hook_says_what_to_install_on_a_python_that_is_too_old():
    script = "import runpy, sys; sys.modules['tomllib'] = None; runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", script, subscribe.__file__]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr[:28]) == (1, "Install Python 3.11 or later")


def test_the_manual_provisions_in_a_way_that_azd_never_skips():
    page = (PROJECT / "docs" / "deploying.md").read_text("utf-8")
    assert set(re.findall(r"(?:[Rr]un|\|) `(azd provision.*?)`", page)) == {
        "azd provision --no-state"
    }


def test_a_new_lake_has_the_containers_and_tables_that_init_makes(lakefeed):
    made = dict(re.findall(r"^(Containers|Tables): (.*)$", lakefeed("init").stdout, re.MULTILINE))
    lake = block(bicep("main.bicep"), "module lake .*?params:", indent="  ")
    made["Containers"] += f", {rejects.CONTAINER}"  # On a laptop, the first rejected row makes it.
    for kind in ("Containers", "Tables"):
        assert set(ast.literal_eval(lake[kind.lower()])) == set(made[kind].split(", "))


def test_the_templates_fit_together():
    """What the Bicep compiler would say, for machines that lack it."""
    main = bicep("main.bicep")
    modules = dict(re.findall(r"^module (\w+) '(.*?)'", main, re.MULTILINE))
    for module, template in modules.items():
        given = block(main, f"module {module} .*?params:", indent="  ")
        assert given.keys() == declared("param", template)
    for module, output in re.findall(r"(\w+)\.outputs\.(\w+)", main):
        assert output in declared("output", modules[module])
    from_azd = json.loads((INFRA / "main.parameters.json").read_bytes())["parameters"]
    assert from_azd.keys() == declared("param", "main.bicep")


def deployed_triggers():
    """Each function's trigger, in an app started in the working folder with Azure's settings."""
    script = (
        "import json; from local.functions import load_functions as load;"
        "print(json.dumps({name: each.trigger for name, each in load().items()}, default=str))"
    )
    environment = os.environ | app_settings("host", "lakefeed") | {"TIME_ZONE": "UTC"}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_each_blob_trigger_gets_a_subscription_and_the_alert_watches_the_tick():
    pipelines = Path(shutil.copy(PROJECT / "pipelines.toml", "pipelines.toml"))
    odd = {"a_b": "inbox", "a-b": r"\raw\Partner A\2027*\*.json", "x" * 40: "raw/x/", "off": ""}
    with pipelines.open("a", encoding="utf-8") as file:
        for name, watch in odd.items():
            file.write(f"\n[{name}]\nuses = 'json_to_csv'\nwatch = '{watch}'\n")
    triggers = deployed_triggers()
    blobs = {name: each for name, each in triggers.items() if each["type"] == "blobTrigger"}

    watches = subscribe.watches(pipelines, "lakefeed-abcdefghijklm")

    assert {each["function"]: each["subject"] for each in watches} == {
        name: "/blobServices/default/containers/"
        + each["path"].replace("/", "/blobs/", 1).removesuffix("{name}")
        for name, each in blobs.items()
    }
    assert {(b["source"], b["connection"]) for b in blobs.values()} == {
        ("EventGrid", "LAKE_STORAGE")
    }
    assert len({each["name"] for each in watches}) == len(blobs)
    assert all(re.fullmatch(r"[A-Za-z0-9-]{3,64}", each["name"]) for each in watches)
    watched = re.search(r'where name == "(\w+)"', bicep("monitoring.bicep"))[1]
    assert triggers[watched]["schedule"] == "0 */15 * * * *"


def subscribed(text):
    Path("pipelines.toml").write_text(text, "utf-8")
    return {
        each["function"]: each["subject"].removeprefix("/blobServices/default/containers/")
        for each in subscribe.watches(Path("pipelines.toml"), "app")
    }


TEMPLATE = (PROJECT / "lakefeed" / "template" / "pipelines.toml").read_text("utf-8")
INBOX = "\n[inbox]\nuses = 'json_to_csv'\nwatch = 'raw/inbox'\n"


@pytest.mark.parametrize(
    "text",
    [
        TEMPLATE,
        TEMPLATE + INBOX,
        TEMPLATE + "[events]\nparams = { database = 'Shop' }",
        TEMPLATE.replace("samples = false", "") + INBOX,
        "[events]\nwatch = ''\n[json_to_csv]\nwatch = 'raw/other'\n[weather_to_csv.params]",
        "[events]\nuses = 'json_to_csv'",
        "stray = 1\nlisted = [{ watch = 'raw/a' }]" + INBOX,
        INBOX + "shedule = '0 0 6 * * *'",
        INBOX + "schedule = '0 6 * * *'",
        INBOX + "schedule = '0 0 6 * * *'",
        INBOX + "params = 3",
        INBOX + "enabled = false",
        INBOX.replace("[inbox]", "['in box']"),
        INBOX.replace("'raw/inbox'", "['raw/inbox']"),
        INBOX.replace("raw/inbox", "Raw/inbox"),
        INBOX.replace("raw/inbox", "files:partner/inbox"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_project_subscribes_for_the_pipelines_that_have_a_blob_trigger(text):
    found = subscribed(text)
    functions = (each.trigger_functions.get("watch") for each in catalog.pipelines().values())
    assert found.keys() == set(filter(None, functions))


def test_the_hook_knows_the_shipped_folders_and_every_key_of_an_entry():
    assert subscribe.watches(Path("absent.toml"), "app") == subscribe.watches(
        PROJECT / "pipelines.toml", "app"
    )
    assert Pipeline.model_fields.keys() <= subscribe.KEYS


def test_a_watched_folder_may_be_an_address_in_the_lake():
    text = TEMPLATE + INBOX.replace("raw/inbox", "lake:raw/inbox/*.json")
    assert subscribed(text) == {"inbox_blob": "raw/blobs/inbox/"}


FAKE_AZ = """
import json, pathlib, sys
words = sys.argv[1:]
registered = pathlib.Path("registered")
if "--subscription S" not in " ".join(words):  # The lake is not in az's default subscription.
    sys.exit("The subscription ID in the source resource ID does not match.")
elif words[:2] == ["provider", "register"]:
    if registered.exists():
        sys.exit("AuthorizationFailed")
    registered.write_text(words[words.index("--namespace") + 1])
elif not registered.exists():
    sys.exit("Microsoft.EventGrid is not registered.")
elif "list" in words:
    print(json.dumps([{"name": "app-gone-123456"}, {"name": "made-by-adf"}]))
elif "delete" in words:
    with open("deleted", "a") as deleted:
        deleted.write(words[words.index("--name") + 1])
elif not pathlib.Path("started").exists():
    pathlib.Path("started").touch()
    sys.exit("The app has no key yet.")
else:
    parameters = json.load(open(words[words.index("--parameters") + 1][1:]))
    functions = [each["function"] for each in parameters["watches"]["value"]]
    if "broken_blob" in functions:
        sys.exit("Webhook validation handshake failed.")
    pathlib.Path("deployed").write_text(json.dumps([words, parameters]))
    with open("subscribed", "a") as subscribed:
        print(*functions, file=subscribed)
"""


@pytest.fixture
def hook(tmp_path, monkeypatch):
    """The hook as azd runs it, with an Azure CLI whose first deployment fails."""
    Path("fake_az.py").write_text(FAKE_AZ)
    Path("az.cmd").write_text(f'@"{sys.executable}" fake_az.py %*\n')
    Path("az").write_text(f'#!/bin/sh\nexec "{sys.executable}" fake_az.py "$@"\n')
    Path("az").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outputs = {"APP_NAME": "app", "APP_ID": "/app", "APP_URL": "https://app", "LAKE_ID": LAKE_ID}
    assert outputs.keys() <= declared("output", "main.bicep")
    for name, value in outputs.items():
        monkeypatch.setenv(name, value)
    return lambda folder=PROJECT: subscribe.subscribe(folder / "pipelines.toml")


def test_the_hook_waits_for_the_app_and_removes_only_its_own_old_subscriptions(hook, monkeypatch):
    monkeypatch.setattr(subscribe, "WAITS", (0,))
    hook()
    words, parameters = json.loads(Path("deployed").read_text())
    assert "--subscription S --resource-group G" in " ".join(words)
    assert parameters.keys() == declared("param", "events.bicep")
    assert parameters["lakeName"] == {"value": "L"}
    used = set(re.findall(r"\beach\.(\w+)", bicep("events.bicep")))
    assert parameters["watches"]["value"][0].keys() == used
    assert Path("deleted").read_text() == "app-gone-123456"
    assert Path("registered").read_text() == "Microsoft.EventGrid"


def test_the_hook_goes_on_for_a_deployer_who_may_not_register_event_grid(hook, monkeypatch):
    monkeypatch.setattr(subscribe, "WAITS", (0,))
    Path("registered").write_text("by the subscription's owner")
    hook()
    assert Path("deployed").exists()


def test_the_hook_fails_with_the_cause_once_it_has_waited_enough(hook, monkeypatch):
    monkeypatch.setattr(subscribe, "WAITS", ())
    with pytest.raises(subscribe.AzureError, match="no key yet"):
        hook()


def test_a_subscription_that_fails_blocks_no_other(hook, monkeypatch):
    monkeypatch.setattr(subscribe, "WAITS", (0, 0))
    Path("pipelines.toml").write_text(TEMPLATE + "[broken]\nwatch = 'raw/b'" + INBOX)
    with pytest.raises(subscribe.AzureError, match=r"(?s)broken_blob: Webhook.*lakefeed check"):
        hook(Path())
    assert Path("subscribed").read_text().split() == ["inbox_blob"]


@pytest.mark.parametrize("text", ["[inbox", "samples = 'perhaps'"])
def test_a_file_that_cannot_be_read_removes_no_subscription(hook, text):
    Path("pipelines.toml").write_text(text)
    with pytest.raises(SystemExit, match=r"as TOML|true or false"):
        hook(Path())
    assert not Path("deleted").exists()
