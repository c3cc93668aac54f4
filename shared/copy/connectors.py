"""The source and the sink of each kind of address. A module is imported only when it is used."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from shared.copy.addresses import Address
from shared.copy.whole_files.binary import is_binary
from shared.errors import UsageError
from shared.rest.placeholders import Placeholders

if TYPE_CHECKING:
    from shared.copy.model import Copy, Sink, Source
    from shared.copy.parameters import CopyParameters
    from shared.data.casting import Fitted

_OF_FILES = (
    "archive",
    "archived_to",
    "file_order",
    "changed_files",
    "format",
    "sheet",
    "members",
    "delimiter",
    "header",
    "every_row",
    "formula_guards",
    "quoted_empty",
)
_OF_APIS = (
    *("method", "body", "paging", "next_path", "page_param", "page_in", "total", "has_more"),
    *("max_pages", "watermark_param", "parent", "parent_params"),
)


class Ends(Protocol):
    """A copy's own source and sink, in place of those of its addresses.

    Its stream remembers no columns, so that each load's are its own.
    """

    fit: Callable[..., "Fitted"]
    """As `casting.fit`."""

    def source(self) -> "Source": ...

    def sink(self) -> "Sink": ...


extensions: dict[str, Callable[["Copy", dict[str, Any]], Ends]] = {}


def own_ends(copy: "Copy") -> Ends | None:
    given = copy.extension
    return extensions[given.name](copy, given.options) if given else None


def open_source(copy: "Copy") -> "Source":
    if ends := own_ends(copy):
        return ends.source()
    source: Source = _module("sources", copy.params.source_address).open_source(copy)
    return source


def open_sink(copy: "Copy") -> "Sink":
    if ends := own_ends(copy):
        return ends.sink()
    sink: Sink = _module("sinks", copy.params.target_address).open_sink(copy)
    return sink


def check_parameters(params: "CopyParameters") -> None:
    """Refuse a parameter that this source or target would pass over. It imports no connector."""
    source, target = params.source_address, params.target_address
    if "{" not in source.path + target.path and is_binary(
        params, Placeholders("", params.run_date)
    ):
        return  # With placeholders, the step decides once they are filled.
    unused = [
        *(() if source.holds_files else _OF_FILES),
        *(() if source.kind == "api" else _OF_APIS),
    ]
    unused += ["query"] * (source.kind not in ("sql", "api"))
    unused += ["records", "encoding"] * (source.kind in ("sql", "table"))
    for name in unused:
        if getattr(params, name) != type(params).model_fields[name].default:
            raise UsageError(f"{name} is not for a source such as {source}")
    if source.kind == "sql" and bool(source.path) == bool(params.query):
        raise UsageError("give either sql:NAME/TABLE as the source, or sql:NAME with a query")
    if target.kind == "api" or (target.kind == "sql" and not target.path):
        raise UsageError("the target is a file, a folder, sql:NAME/TABLE or table:NAME")
    if target.kind == "table" and params.write_mode != "upsert":
        raise UsageError("Table Storage takes only upserts. Give key: the columns of each row's id")
    if params.partition_key and target.kind != "table":
        raise UsageError("partition_key is for a target in Table Storage")
    if target.holds_files and params.write_mode == "upsert":
        raise UsageError(
            "a file can't be upserted. Leave key out, or set mode to append or replace"
        )
    _check_loading_again(params)
    if source.kind == "api":
        from shared.copy.api_request import check_request

        check_request(params)


def _check_loading_again(params: "CopyParameters") -> None:
    if params.only_new is False and (params.target_address.kind != "sql" or params.archive):
        raise UsageError("only_new=false is for a copy into SQL, with no archive")
    if params.changed_files == "corrected" and params.watermark and params.write_mode == "append":
        raise UsageError(
            "with a watermark, a corrected row would be added beside the old one. Give key, to "
            "upsert into a table, or leave watermark out"
        )


def _module(package: str, address: Address) -> Any:
    name = "files" if address.holds_files else address.kind
    return importlib.import_module(f"shared.copy.{package}.{name}")
