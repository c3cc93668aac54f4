"""Whether {run_date} picks one day of a source, or bounds a span that other dates read too."""

import re
from collections.abc import Iterator

from shared.copy.api_request import ApiRequest
from shared.copy.parameters import CopyParameters
from shared.copy.sources.api_identity import dates_in, spans_one_day
from shared.errors import UsageError
from shared.rest.placeholders import RUN_DATE
from shared.sql.statements import without_comments

_CLAUSE = re.compile(r"(?i)\b(?:SELECT|FROM|WHERE|ON|AND|OR|WHEN|THEN|HAVING)\b")
_BETWEEN = re.compile(r"(?is)\bBETWEEN\b((?:(?!\bAND\b).)*)\bAND\b")
_COMPARISON = re.compile(r"[<>]=?|=")
_BOUNDS = {"<": "upper", ">": "lower", "=": None}


def days_picked(params: CopyParameters) -> list[str]:
    """The placeholders that choose the day."""
    dates = bounds_of(params)
    return [day[0] for bound, day in dates if not bound or spans_one_day(dates)]


def bounds_of(params: CopyParameters) -> list[tuple[str | None, re.Match[str]]]:
    """Each {run_date} that chooses rows, and whether it is their lower or their upper bound."""
    if params.source_address.kind == "api":
        return list(dates_in(ApiRequest(params)))
    in_query = [(bound, day) for bound, day, _ in _in_query(params) if bound != "column"]
    return [*((None, day) for day in RUN_DATE.finditer(params.source)), *in_query]


def shares_watermark(params: CopyParameters) -> bool:
    """Whether a query's dates append from one watermark. UsageError if they can't, but overlap."""
    dates = list(_in_query(params))
    if not (dates and params.watermark and params.write_mode == "append") or days_picked(params):
        return False
    column = re.compile(rf"(?i)\b{re.escape(params.watermark)}\b")
    if all(bound == "upper" and column.search(clause) for bound, _, clause in dates):
        return True
    raise UsageError(
        "In this query {run_date} doesn't pick one day, so each date would add the same rows "
        "again. Give key to upsert, or take it out: `since` says where the first load starts, "
        "and `add_columns` adds the date to each row."
    )


def _in_query(params: CopyParameters) -> Iterator[tuple[str | None, re.Match[str], str]]:
    """Each {run_date}, with what it is in its clause, and that clause up to it."""
    query = without_comments(params.query) if isinstance(params.query, str) else ""
    query = _BETWEEN.sub(r">= \1 <= ", query)
    for day in RUN_DATE.finditer(query):
        before = query[: day.start()]
        clause = _CLAUSE.split(before)[-1]
        signs = _COMPARISON.findall(f"{clause} ")
        is_selected = [word.upper() for word in _CLAUSE.findall(before)[-1:]] == ["SELECT"]
        yield _BOUNDS[signs[-1][0]] if signs else "column" if is_selected else None, day, clause
