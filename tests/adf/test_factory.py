import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from shared.adf.expressions import references
from shared.adf.factory import read_factory
from shared.adf.finding import find_factories
from shared.adf.properties import Properties, Unset, unset_in
from shared.errors import LakefeedError, NotFoundError, PermanentError, UsageError
from tests.support.helpers import PROJECT


def write(path, value, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(value if isinstance(value, str) else json.dumps(value), encoding)


def saved(name, **properties):
    return {"name": name, "properties": properties}


def exported(kind, name, **properties):
    return {
        "name": f"[concat(parameters('factoryName'), '/{name}')]",
        "type": f"Microsoft.DataFactory/factories/{kind}",
        "properties": properties,
    }


def template(*resources, **parameters):
    declared = {"factoryName": {"type": "string"}} | parameters
    return {"parameters": declared, "resources": list(resources)}


def values(**given):
    return {"parameters": {name: {"value": value} for name, value in given.items()}}


def test_every_real_pipeline_is_found_and_its_expressions_are_understood(public_data):
    factories = list(map(read_factory, find_factories(public_data / "adf/factories")))
    assert sum(len(each.pipelines) for each in factories) == 145
    assert [each.errors for each in factories if each.errors] == []
    mistakes = [
        str(error)
        for each in factories
        for kind in (each.pipelines, each.datasets, each.linked_services, each.triggers)
        for resource in kind.values()
        for error in references(resource.properties).errors
        if error.expression
    ]
    assert mistakes == []


@pytest.mark.parametrize(
    "path", [".", "repo", "repo/adf", "repo/adf/pipeline", "repo/adf/pipeline/a.json"]
)
def test_a_git_folder_is_found_from_above_and_from_within(path):
    write("repo/adf/pipeline/a.json", saved("Load Orders", activities=[]), "utf-8-sig")
    write("repo/adf/pipeline/sales/b.JSON", saved("Übrig"), "utf-16")
    write("repo/adf/LinkedService/Lake.json", {"properties": {"type": "AzureBlobFS"}})
    write("repo/adf/factory/f.json", saved("shop", globalParameters={"Env": {"value": "dev"}}))
    write("repo/export/ARMTemplateForFactory.json", template(exported("pipelines", "Old")))
    write("repo/dataset/cats.json", [])
    factory = read_factory(path)
    assert (factory.name, factory.global_parameters["env"], factory.errors) == ("shop", "dev", {})
    assert list(factory.pipelines) == ["Load Orders", "Übrig"]
    assert factory.pipelines["load orders"].properties == {"activities": []}
    assert factory.pipelines["übrig"].file == "pipeline/sales/b.JSON"
    assert factory.linked_services["LAKE"].name == "Lake"


def test_no_factory_or_several_is_refused_with_the_choices():
    Path("repo").mkdir()
    for path in ("absent", "repo"):
        with pytest.raises(NotFoundError):
            read_factory(path)
    write("repo/a/pipeline/p.json", saved("p"))
    write("repo/b/c/pipeline/p.json", saved("p"))
    with pytest.raises(UsageError, match="one of them: a, b/c"):
        read_factory("repo")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"name": "Bad",\n<<<<<<< HEAD', "line 2, column 1"),
        ("", "Broken JSON"),
        ("[]", "one JSON object"),
        ('{"name": "Bad"}', "no `properties`"),
        ('{"name": "é"}', "not UTF-8"),
        pytest.param('{"a":' * 300 + "1" + "}" * 300, "200 levels", id="deep"),
    ],
)
def test_a_broken_file_spoils_only_its_own_resource(text, reason):
    write("pipeline/Good.json", saved("Good"))
    write("pipeline/Bad.json", text, "cp1252")
    factory = read_factory(".")
    assert (list(factory.pipelines), list(factory.errors)) == (["Good"], ["pipeline/Bad.json"])
    with pytest.raises(PermanentError, match=f"pipeline/Bad.json: .*{reason}"):
        factory.pipelines.require("bad")
    with pytest.raises(NotFoundError, match="Did you mean Good"):
        factory.pipelines.require("Goood")


def test_two_definitions_of_one_name_are_both_refused():
    write("pipeline/a.json", saved("Load", concurrency=1))
    write("pipeline/b.json", saved("LOAD", concurrency=2))
    pipelines = read_factory(".").pipelines
    assert not pipelines
    assert "also defined in pipeline/a.json" in pipelines.broken["load"]


def test_an_export_takes_its_parameters_and_marks_those_without_a_value():
    service = {
        "url": "[parameters('URL')]",
        "port": "[parameters('port')]",
        "secret": "[concat('Pwd=', parameters('secret'))]",
        "region": "[resourceGroup().location]",
        "names": ["[[dbo].[p]", "[dbo].[t]", "@item()", "[variables('v').a[0]]"],
        "text": "[format('{0}-{{x}}', toUpper('it''s'))]",
    }
    body = template(
        exported("linkedServices", "Api", **service),
        exported("globalparameters", "default", Env={"type": "string", "value": "test"}),
        exported("datasets", "Bad", path="[variables('absent')]"),
        exported("triggers", "Off") | {"condition": "[equals(1, 2)]"},
        url={"type": "string", "defaultValue": "default"},
        port={"type": "int", "defaultValue": 22},
        secret={"type": "secureString"},
    )
    write("out/ARMTemplateForFactory.json", body | {"variables": {"v": {"a": [7]}}})
    given = values(factoryName="shop", url="[given]", secret="")
    write("out/ARMTemplateParametersForFactory.json", given)
    for path in ("out", "out/ARMTemplateForFactory.json"):
        factory = read_factory(path)
        assert (factory.name, dict(factory.global_parameters)) == ("shop", {"Env": "test"})
        assert factory.linked_services["api"].properties == {
            "url": "[given]",
            "port": 22,
            "secret": Unset("secret"),
            "region": Unset("resourceGroup()"),
            "names": ["[dbo].[p]", "[dbo].[t]", "@item()", 7],
            "text": "IT'S-{x}",
        }
        assert "no variable absent" in factory.datasets.broken["Bad"]
        assert not factory.triggers


def test_linked_templates_are_read_from_the_files_beside_them():
    def link(file):
        uri = f"[concat(parameters('containerUri'), '/{file}', parameters('containerSasToken'))]"
        given = values(factoryName="[parameters('factoryName')]", p="[parameters('outer')]")
        properties = {"templateLink": {"uri": uri}} | given
        return {"type": "Microsoft.Resources/deployments", "properties": properties}

    links = map(link, ["ArmTemplate_0.json", "ArmTemplate_1.json", "ArmTemplate_2.json"])
    write("linked/ArmTemplate_master.json", template(*links))
    write("linked/ArmTemplateParameters_master.json", values(factoryName="shop", outer=5))
    write("linked/ArmTemplate_0.json", template(exported("pipelines", "A", n="[parameters('p')]")))
    write("linked/ArmTemplate_2.json", template(link("ArmTemplate_2.json")))
    factory = read_factory(".")
    assert (factory.name, factory.pipelines["a"].properties) == ("shop", {"n": 5})
    assert factory.pipelines["a"].file == "ArmTemplate_0.json"
    assert "ArmTemplate_1.json is missing" in factory.errors["ArmTemplate_master.json"]
    assert "in a circle" in factory.errors["ArmTemplate_2.json"]


def test_a_gallery_template_is_completed_by_its_manifest(public_data):
    gallery = public_data / "adf/factories/Azure+Azure-DataFactory/templates"
    for name in ("Move files", "Bulk Copy from Database", "Delta copy from Database"):
        factory = read_factory(gallery / name)
        resources = [*factory.pipelines.values(), *factory.datasets.values()]
        assert unset_in([each.properties for each in resources]) == []
        for dataset in factory.datasets.values():
            factory.linked_services.require(
                dataset.properties["linkedServiceName"]["referenceName"]
            )
    factory = read_factory(gallery / "Move files")
    assert factory.linked_services["DataSourceConnection"].properties["type"] == "AzureBlobStorage"
    (pipeline,) = factory.pipelines.values()
    assert '"type": "AzureBlobStorageReadSettings"' in json.dumps(pipeline.properties)


def test_templates_of_the_wrong_shape_give_only_our_own_errors():
    chance = random.Random(5)
    odd = [None, 1, "", [], [[]], {}, {"a": 1}, "[parameters()]", "[add(1]", "[variables('v')]"]

    def damaged(value):
        if chance.random() < 0.07:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: damaged(each) for key, each in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    body = template(exported("pipelines", "A", n="[parameters('p')]"), p={"type": "string"})
    inline = {"type": "Microsoft.Resources/deployments", "properties": {"template": dict(body)}}
    body |= {"variables": {"v": "[variables('v')]"}, "resources": [*body["resources"], inline]}
    sets = [{"types": ["Sftp"], "parameters": {"p": ["x"]}}]
    service = {"supportTypes": ["Sftp"], "parameterSets": sets}
    found = 0
    for _ in range(200):
        write("t/ARMTemplateForFactory.json", json.dumps(damaged(body)))
        write(
            "t/manifest.json", json.dumps(damaged({"requires": {"linkedservices": {"S": service}}}))
        )
        try:
            found += len(read_factory("t").pipelines)
        except LakefeedError:
            continue
    assert 20 < found < 200


def test_reading_imports_nothing_heavy():
    code = "import sys, shared.adf.factory; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=PROJECT, capture_output=True, check=True
    )
    loaded = set(done.stdout.decode().split())
    assert "shared.adf.arm" in loaded
    assert not loaded & {"pyarrow", "pyodbc", "pydantic", "requests", "azure", "tzlocal", "pyexpat"}


def test_properties_are_found_in_any_case_and_the_unread_are_listed():
    dataset = Properties(
        {
            "Location": {"filename": "a.csv", "container": "raw"},
            "columns": [{"name": "a"}, {"name": "b", "culture": "de"}],
            "whole": {"a": 1},
            "description": "text",
            "annotations": [],
            "quoteChar": "",
            "header": False,
        }
    )
    assert dataset.child("location").get("fileName") == "a.csv"
    assert [column.get("Name") for column in dataset.children("Columns")] == ["a", "b"]
    assert (dataset.get("WHOLE"), dataset.child("absent").get("a", 5)) == ({"a": 1}, 5)
    assert "HEADER" in dataset
    dataset.ignore("Description")
    assert dataset.unread() == ["Location.container", "columns[1].culture", "quoteChar", "header"]
    assert dataset.child("LOCATION").get("container") == "raw"
    assert "Location.container" not in dataset.unread()


def test_a_property_of_the_wrong_shape_is_named():
    given = {"a": Unset("p"), "b": {"type": "Expression", "value": "@item()"}, "c": "text"}
    source = Properties(given, "source")
    with pytest.raises(PermanentError, match=r"source\.a needs the ARM parameter p"):
        source.child("a")
    with pytest.raises(PermanentError, match=r"source\.b must be written out as an object"):
        source.child("b")
    with pytest.raises(PermanentError, match=r"source\.c must be written out as an array"):
        source.children("c")
