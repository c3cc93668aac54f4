"""The real app's functions, as a host sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from azure.durable_functions import Blueprint

from lakefeed.app import create_app
from lakefeed.packages import name_clash
from shared.errors import UsageError
from shared.runs import catalog, catalog_file


@dataclass(frozen=True)
class Function:
    trigger: dict[str, Any]  # As in function.json: `type`, `name`, and `schedule` or the like.
    client_parameter: str | None
    call: Callable[..., Any]


@cache
def load_functions() -> dict[str, Function]:
    """What function_app.py gives Azure, for the project in the working folder."""
    return _index(with_triggers=True)


@cache
def load_pipelines() -> dict[str, Function]:
    """The app less its triggers, whose blob binding takes a quarter of the time to start."""
    return _index(with_triggers=False)


def project_catalog() -> catalog.Catalog:
    """Every pipeline, checked. UsageError if pipelines.toml can't be read at all."""
    from shared.scheduling import readiness

    load_functions()
    known = readiness.checked_catalog()
    if unreadable := known.errors.get(catalog_file.NAME):
        raise UsageError(unreadable)
    return known


def load_triggers() -> dict[str, Function]:
    """The timers and blob triggers that the app would have if it were started now."""
    from triggers.blobs import add_blob_triggers
    from triggers.timers import add_timers

    blueprint = Blueprint()
    add_timers(blueprint)
    add_blob_triggers(blueprint)
    # Not through an app, which would warn that it has no HTTP function.
    return _by_name([builder.build() for builder in blueprint._function_builders])


def _index(*, with_triggers: bool) -> dict[str, Function]:
    if clash := name_clash(catalog.project_folder):
        raise UsageError(clash)
    app = create_app(with_triggers=with_triggers)
    try:
        return _by_name(app.get_functions())
    except ValueError as error:  # Such as two steps of one name.
        raise UsageError(f"The app can't be loaded. {error}") from None


def _by_name(indexed: list[Any]) -> dict[str, Function]:
    functions = {}
    for function in indexed:
        clients = [each.name for each in function.get_bindings() if each.type == "durableClient"]
        functions[function.get_function_name()] = Function(
            function.get_trigger().get_dict_repr(),
            clients[0] if clients else None,
            function.get_user_function(),
        )
    return functions
