"""What a command that only runs a pipeline can leave undone, so that it starts sooner."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from shared.parameters import Parameters

DURABLE_HTTP = "azure.durable_functions.models.utils.http_utils"


def start_sooner() -> None:
    """A run uses few of the app's models, shows no parameter's description, and seldom needs the
    Durable client, whose aiohttp takes a sixth of the time to start.
    """
    BaseModel.model_config["defer_build"] = True
    Parameters.model_config["use_attribute_docstrings"] = False
    sys.modules.setdefault(DURABLE_HTTP, _ImportedWhenCalled(DURABLE_HTTP))


def keep_out(*packages: str) -> None:
    """As if they were not installed. None in `sys.modules` won't do: psycopg takes it for numpy."""

    def find_spec(name: str, path: object, target: object = None) -> None:
        if name in packages:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))


class _ImportedWhenCalled(ModuleType):
    """Stands in for a module of which others import only functions."""

    def _import(self) -> ModuleType:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return importlib.import_module(self.__name__)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *arguments, **named: getattr(self._import(), name)(*arguments, **named)
