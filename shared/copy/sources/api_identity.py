"""Which changes to a request make another source, and which make another day of the same one."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from shared.copy.api_request import ApiRequest, placeholders_in
from shared.data.json_values import text_of
from shared.redaction import is_credential, redact
from shared.rest import credentials
from shared.rest.api import Api
from shared.rest.pages import is_page_size
from shared.rest.placeholders import RUN_DATE, Placeholders
from shared.rest.source import query_of
from shared.rest.styles import parameter

_DAY = re.compile(r"%-?[dejsxDF]")
_PLUS_AS_SPACE = re.compile(r"(?<=\{run_date) +(?=\d)")  # As a URL's query is decoded.
_SIZE_IN_A_QUERY = re.compile(r"\b(first|limit)\s*:\s*\d+")  # GraphQL's.
_WHOSE_DATA = re.compile(r"tenant|account|org|company|store|shop|realm|workspace", re.IGNORECASE)
_WORD = re.compile(r"[<>]|\.\.|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UPPER = {"<", "..", "to", "until", "till", "end", "before", "max", "lt", "le", "lte", "through"}
_LOWER = {">", "from", "since", "start", "begin", "after", "min", "gt", "ge", "gte", "between"}
_STEPS_ASIDE = {"date", "day", "time", "datetime", "at", "on", "and", "of"}


def identity_of(api: Api, request: ApiRequest) -> list[Any]:
    """All that chooses the records. A page size, a credential and the paging style choose none."""
    url, params = urlsplit(api.url), request.params
    return [
        redact(f"{url.netloc}{url.path.rstrip('/')}"),
        sorted(_filters(_fixed(api), api.key_name)),
        sorted(
            (name, value)
            for name, value in _filters(api.headers, api.key_name)
            if _WHOSE_DATA.search(name)
        ),
        sorted(_filters(_parameters(request), parameter(request.options))),
        params.records,
        params.paging == "none",
    ]


def variant_of(request: ApiRequest, fill: Placeholders) -> list[Any]:
    """An item's fields and, with a watermark, the dates that pick a day."""
    params = request.params
    names = [name for name in placeholders_in(request.templates) if name in fill.fields]
    variant: list[Any] = [(name, text_of(fill.fields[name])) for name in names]
    if params.watermark:
        dates = list(dates_in(request))
        is_one_day = spans_one_day(dates)
        variant += [fill.in_json(day[0]) for bound, day in dates if is_one_day or not bound]
    if params.watermark and params.target_address.kind == "table":
        # Other keys or columns need every entity again, and an upsert can't double one.
        variant += [params.key, params.partition_key, params.columns]
    return variant


def slides(request: ApiRequest) -> bool:
    """Whether it asks for what has come since some days before the run's date."""
    dates = list(dates_in(request))
    return any(bound == "lower" for bound, _ in dates) and not spans_one_day(dates)


def _fixed(api: Api) -> dict[str, Any]:
    return {name: value for name, value in credentials.query(api).items() if name != api.key_name}


def _parameters(request: ApiRequest) -> dict[str, Any]:
    """It is all one whether a parameter is in the path or in `query`."""
    pairs = request.path.partition("?")[2]
    in_path = query_of("&".join(f"{name}={value}" for name, value in parse_qsl(pairs)))
    return {**in_path, **request.query, "": request.body}


def _values(template: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(template, dict):
        for key, member in template.items():
            yield from _values(member, f"{name}.{key}".lstrip("."))
    elif isinstance(template, list):
        for member in template:
            yield from _values(member, name)
    elif template is not None:
        yield name, template


def _filters(template: Any, left_out: str) -> Iterator[tuple[str, str]]:
    for name, value in _values(template):
        last, text = name.rpartition(".")[2], text_of(value) or ""
        is_size = text.isdecimal() and (is_page_size(last) or is_page_size(name))
        if not (is_size or name == left_out or is_credential(last, value)):
            yield name, _SIZE_IN_A_QUERY.sub("", text)


def dates_in(request: ApiRequest) -> Iterator[tuple[str | None, re.Match[str]]]:
    """Each {run_date}, and whether the words before it make it the lower or the upper bound."""
    for name, value in [("", request.path.partition("?")[0]), *_values(_parameters(request))]:
        text, start = _PLUS_AS_SPACE.sub("+", str(value)), 0
        for day in RUN_DATE.finditer(text):
            before = _WORD.findall(f"{name * (not start)} {text[start : day.start()]}")
            yield _bound([word.lower() for word in before], text, day), day
            start = day.end()


def _bound(words: list[str], text: str, day: re.Match[str]) -> str | None:
    if text[day.end() :].startswith("..") or "between" in words:
        return "lower"
    if "and" in words[-1:] and "between" in text.lower():
        return "upper"
    near = [word for word in words if word not in _STEPS_ASIDE]
    # In a filter only the operator counts; in a name, the word may be anywhere.
    for word in reversed(near[-1:] if " " in text else near):
        if word in _UPPER or word in _LOWER:
            return "upper" if word in _UPPER else "lower"
    return None


def spans_one_day(dates: list[tuple[str | None, re.Match[str]]]) -> bool:
    offsets = {bound: int((day[1] or "0").replace(" ", "")) for bound, day in dates}
    if not {"lower", "upper"} <= offsets.keys():
        return False
    # From the first of the month to the run's date is a span that grows.
    kinds = {names_a_day(day[0]) for bound, day in dates if bound}
    return len(kinds) == 1 and offsets["upper"] - offsets["lower"] <= 1


def names_a_day(placeholder: str) -> bool:
    """And not just a month or a year."""
    return ":" not in placeholder or bool(_DAY.search(placeholder))
