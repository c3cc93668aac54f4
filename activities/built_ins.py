"""The steps that pipelines.toml knows by name."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from activities import file_steps
from activities.copy import copy
from activities.http_step import HttpParameters, http
from activities.lookups import LookupParameters
from activities.sql import lookup
from activities.sql_step import SqlStepParameters, sql, with_script_read
from activities.steps import Step
from activities.waiting import WaitParameters, wait
from shared.copy.parameters import CopyParameters
from shared.graph.model import Node
from shared.graph.placeholders import COPY_OUTPUTS, OF_A_WRITER

_ROWS = ("rows", "first", "count")
_OF_WHOLE_FILES = (*OF_A_WRITER, "bytes", "note")


@dataclass(frozen=True)
class BuiltIn:
    step: Step
    model: type[BaseModel] | None = None
    """Its parameters, where they are not simply its function's."""
    templates: Collection[str] = ()
    """Addresses and SQL, which the step fills itself from `row`, so that a value stays a value.

    One that is a single placeholder is the whole address or statement.
    """
    data: Collection[str] = ()
    """What it sends. It fills these itself too, so that no value is read for placeholders."""
    outputs: Collection[str] | None = ()
    """What `{STEP.…}` can name, besides its status. None if that depends on the data."""
    read_files: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Gives its arguments, with the text of any of the project's files that they name."""


BUILT_INS = {
    "copy": BuiltIn(
        copy,
        CopyParameters,
        templates=(
            *("source", "target", "archive", "query", "body", "add_columns"),
            *("parent", "parent_params", "archived_to"),
        ),
        outputs=(*OF_A_WRITER, *COPY_OUTPUTS),
    ),
    "lookup": BuiltIn(lookup, LookupParameters, ("source", "query", "body"), outputs=_ROWS),
    "sql": BuiltIn(
        sql,
        SqlStepParameters,
        templates=("database", "query", "script", "procedure"),
        data=("arguments",),
        outputs=(*_ROWS, "outputs", "rows_affected"),
        read_files=with_script_read,
    ),
    "http": BuiltIn(
        http,
        HttpParameters,
        templates=("url", "query", "headers"),
        data=("body",),
        outputs=("status_code", "body"),
    ),
    "list_files": BuiltIn(
        file_steps.list_files, file_steps.ListFilesParameters, ("source",), outputs=_ROWS
    ),
    "move": BuiltIn(
        file_steps.move, file_steps.MoveParameters, ("source", "target"), outputs=_OF_WHOLE_FILES
    ),
    "delete": BuiltIn(
        file_steps.delete, file_steps.DeleteParameters, ("source",), outputs=_OF_WHOLE_FILES
    ),
    "wait": BuiltIn(wait, WaitParameters),
}


def built_in_of(node: Node) -> BuiltIn | None:
    """None for a project's own step, even one that has a built-in step's name."""
    built_in = BUILT_INS.get(node.label)
    return built_in if built_in and built_in.step.function.__name__ == node.uses else None
