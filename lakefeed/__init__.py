"""Lakefeed: the names that a pipeline of your own imports.

Each is imported when it is first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from activities.copy import copy
    from activities.file_steps import delete, list_files, move
    from activities.http_step import http
    from activities.job import Job, Outcome
    from activities.rest import land_response
    from activities.sql import lookup
    from activities.sql_step import sql
    from activities.steps import step
    from activities.waiting import wait
    from orchestrators.frame import Flow, Run, pipeline
    from shared.copy.whole_files.plans import find_files
    from shared.errors import PermanentError, TransientError
    from shared.parameters import Concurrency, Parameters, RunDate
    from shared.stores import lake

_HOMES = {
    "activities.copy": ("copy",),
    "activities.file_steps": ("delete", "list_files", "move"),
    "activities.http_step": ("http",),
    "activities.job": ("Job", "Outcome"),
    "activities.rest": ("land_response",),
    "activities.sql": ("lookup",),
    "activities.sql_step": ("sql",),
    "activities.steps": ("step",),
    "activities.waiting": ("wait",),
    "orchestrators.frame": ("Flow", "Run", "pipeline"),
    "shared.copy.whole_files.plans": ("find_files",),
    "shared.errors": ("PermanentError", "TransientError"),
    "shared.parameters": ("Concurrency", "Parameters", "RunDate"),
    "shared.stores": ("lake",),
}

__all__ = [
    "Concurrency",
    "Flow",
    "Job",
    "Outcome",
    "Parameters",
    "PermanentError",
    "Run",
    "RunDate",
    "TransientError",
    "copy",
    "delete",
    "find_files",
    "http",
    "lake",
    "land_response",
    "list_files",
    "lookup",
    "move",
    "pipeline",
    "sql",
    "step",
    "wait",
]

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(home), name)
        raise AttributeError(f"lakefeed has no {name!r}. It has: {', '.join(__all__)}.")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
