"""The manifest of a gallery template, which stands for the choices that ADF's editor asks for."""

from typing import Any

from shared.adf.arm import OMITTED
from shared.adf.properties import member, object_at, objects_at

_PREFERRED = ("AzureBlobStorage", "AzureSqlDatabase", "AzureBlobFS", "SqlServer", "RestService")


def read_manifest(manifest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values of the template's parameters, and the type of each linked service.

    A linked service is named as its parameter is.
    """
    values: dict[str, Any] = {n: n for n in object_at(manifest, "requires", "integrationRuntimes")}
    omitted: dict[str, Any] = {}
    types = {}
    for name, service in object_at(manifest, "requires", "linkedservices").items():
        values[name] = name
        supported = _names(service, "supportTypes")
        types[name] = next((each for each in _PREFERRED if each in supported), [*supported, ""][0])
        sets = objects_at(service, "parameterSets")
        for chosen in (each for each in sets if types[name] in _names(each, "types")):
            values |= object_at(chosen, "parameters")
            # What only other stores fill in is a property that this store doesn't have.
            omitted |= {key: OMITTED for each in sets for key in object_at(each, "parameters")}
    return omitted | values, types


def _names(value: Any, key: str) -> list[str]:
    found = member(value, key)
    return list(map(str, found)) if isinstance(found, list) else []
