"""A copy's parameters as a request to an API, and as the copy that lists its parents."""

import re
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from shared.copy.incremental.watermark import as_time, rank
from shared.data.json_values import Number, strings_in
from shared.errors import PermanentError, UsageError
from shared.parameters import validate
from shared.rest.api import named_api
from shared.rest.guard import refuse_credentials
from shared.rest.placeholders import PLACEHOLDER, Placeholders
from shared.rest.source import OFF, RestOptions, RestSource, query_of

if TYPE_CHECKING:
    from shared.copy.parameters import CopyParameters

PARENT = "parent."
_WATERMARK = re.compile(r"\{(watermark(?::[^{}]*)?)\}")
_PAGING = ("paging", "next_path", "page_param", "page_in", "total", "has_more", "max_pages")
_OF_A_PARENT = (
    *_PAGING,
    *("query", "method", "body", "records", "format", "sheet", "encoding", "delimiter"),
    *("header", "members", "every_row", "formula_guards", "quoted_empty"),
)


class ApiRequest:
    """The path, query and body as they were given, with their placeholders."""

    def __init__(self, params: "CopyParameters") -> None:
        address, self.params = params.source_address, params
        self.api = re.sub(r"[^A-Za-z0-9]", "_", address.name)
        self.path, self.query, self.body = address.path, query_of(params.query or {}), params.body
        self.templates = [self.path, self.query, self.body]
        self.watermark_param = None if has_parents_watermark(params) else params.watermark_param
        self.watermark_fields = {
            name for text in strings_in(self.templates) for name in _WATERMARK.findall(text)
        }
        options = params.model_dump(include={*RestOptions.model_fields, "encoding"})
        self.options = validate(RestSource, options | {"api": self.api}, "Wrong request")

    @property
    def sends_exact_watermark(self) -> bool:
        """A format may round it down, so that the API sends older records too."""
        return bool(self.watermark_param or self.watermark_fields & {"watermark", "watermark:unix"})

    def filled(self, fill: Placeholders, since: str | None) -> RestSource:
        path, query, body = self.path, self.query, self.body
        if self.watermark_fields and since:
            values = {name: _watermark_value(name, since) for name in self.watermark_fields}
            fill = replace(fill, fields={**fill.fields, **values})
        elif self.watermark_fields:
            path, query, body = self._without_watermark()
        query = fill.in_json(query)
        if self.watermark_param and since:
            query[self.watermark_param] = since
        request = {"path": fill.in_path(path), "query": query, "body": fill.in_json(body)}
        return self.options.model_copy(update=request)

    def _without_watermark(self) -> list[Any]:
        """A first load leaves out each parameter that is just the watermark."""
        route, _, pairs = self.path.partition("?")
        kept = [p for p in pairs.split("&") if not _WATERMARK.fullmatch(p.partition("=")[2])]
        request = [f"{route}?{'&'.join(kept)}".removesuffix("?"), *map(_pruned, self.templates[1:])]
        if any(map(_WATERMARK.search, strings_in(request))):
            raise UsageError(
                "the request can't do without {watermark}, and a first load has none. Set `since` "
                "to where that load starts, such as 2000-01-01T00:00:00Z"
            )
        return request


def placeholders_in(template: Any) -> list[str]:
    return list(
        dict.fromkeys(n for text in strings_in(template) for n in PLACEHOLDER.findall(text))
    )


def parent_fields(template: Any) -> list[str]:
    """Such as parent.id."""
    return [name for name in placeholders_in(template) if name.startswith(PARENT)]


def has_parents_watermark(params: "CopyParameters") -> bool:
    return bool(params.parent and (params.watermark or "").startswith(PARENT))


def parent_parameters(params: "CopyParameters") -> "CopyParameters":
    """A copy of the parent's columns that fill placeholders. Nothing is written to its target."""
    own = params.parent_params
    if unknown := [name for name in own if name not in _OF_A_PARENT]:
        raise UsageError(f"parent_params takes {', '.join(_OF_A_PARENT)}; not {unknown[0]}")
    fields = parent_fields([params.source, params.query, params.body, params.add_columns])
    given: dict[str, Any] = {
        "source": params.parent,
        "target": "lake:lakefeed-staging/parents.jsonl",
        "columns": {path: path for path in (name.removeprefix(PARENT) for name in fields)},
        "run_date": params.run_date,
    }
    if (params.parent or "").startswith("api:") and "paging" not in own:
        # That one child is not paged says nothing of the list of parents.
        given |= {name: value for name in _PAGING if (value := getattr(params, name)) != OFF}
        given |= {"method": "POST"} if params.page_in == "body" else {}
    if has_parents_watermark(params):
        given |= params.model_dump(include={"watermark_param", "since", "overlap"})
        given["watermark"] = (params.watermark or "").removeprefix(PARENT)
    return validate(type(params), given | own, "parent")


def check_request(params: "CopyParameters") -> None:
    request = ApiRequest(params)
    named_api(request.api)
    refuse_credentials(
        request.api, request.path, request.query, request.body, cursor=params.page_param
    )
    if request.watermark_fields and not params.watermark:
        raise UsageError("{watermark} needs `watermark`: the path of its value in each record")
    if params.parent and not parent_fields(request.templates):
        raise UsageError("with parent, the path, query or body needs a field such as {parent.id}")
    is_table = params.target_address.kind == "sql"
    if has_parents_watermark(params) and is_table and not (params.key or params.mode):
        raise UsageError(
            "all the children of a changed parent load again, and would be added twice. Give key, "
            "or set mode=append to keep every version"
        )
    if params.parent:
        parent_parameters(params)
    elif params.parent_params or parent_fields([request.templates, params.add_columns]):
        raise UsageError("{parent.…} and parent_params need `parent`: the address of the parents")
    # An item's fields are not known yet.
    names = placeholders_in(request.templates)
    fields = {name: "x" for name in names if not re.match("(?i)run_?(date|id)", name)}
    request.filled(Placeholders("run", params.run_date, fields), params.since)
    for name in request.watermark_fields:
        _watermark_value(name, params.since or "2000-01-01")


def _pruned(template: Any) -> Any:
    if not isinstance(template, dict):
        return template
    return {
        name: _pruned(value)
        for name, value in template.items()
        if not (isinstance(value, str) and _WATERMARK.fullmatch(value))
    }


def _watermark_value(name: str, since: str) -> Any:
    """A number stays one in a JSON body."""
    is_time, number = rank(since)
    if name == "watermark":
        return since if is_time else Number(f"{number:f}".encode())
    form, moment = name.partition(":")[2], as_time(since)
    if form != "unix" and "%" not in form:
        raise UsageError(f"{{{name}}} is no placeholder. Write :unix, or a format such as :%Y%m%d")
    if moment is None:
        raise PermanentError(f"{{{name}}} needs a time, and the watermark is {since}.")
    if form == "unix":
        return int(moment.timestamp())
    return format(datetime.fromisoformat(since) if is_time else moment, form)
