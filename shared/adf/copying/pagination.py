"""A REST source's `paginationRules`: only what they say is followed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

from shared.adf.copying.translator import json_path
from shared.data.json_values import text_of
from shared.errors import UsageError
from shared.http import Response
from shared.rest.pages import dotted_value_at

_RULE = re.compile(r"(?i)(AbsoluteUrl|QueryParameters|Headers)(?:\.?\[['\"](.+)['\"]\]|\.(.+))?")
_HEADER = re.compile(r"(?i)headers(?:\.?\[['\"](.+)['\"]\]|\.(.+))")
_RANGE = re.compile(r"(?i)RANGE:\s*(-?\d+)\s*:\s*(-?\d*)\s*(?::\s*(-?[1-9]\d*)\s*)?")
_ABSENT = object()
Span = tuple[int, int | None, int]
"""The start, the end and the step."""


@dataclass
class Rules:
    links: list[tuple[str, str, str]] = field(default_factory=list)
    """What each sets (absoluteurl, queryparameters or headers), by which name, and from where."""
    ranges: dict[str, Span] = field(default_factory=dict)
    """By placeholder."""
    ends: list[tuple[str, str]] = field(default_factory=list)
    most_requests: int | None = None
    follows_link_header: bool = True

    def range_values(self) -> Iterator[dict[str, int]]:
        """One for each request, with the last range moving fastest."""
        return _combinations(list(self.ranges.items())) if self.ranges else repeat({})

    def ends_met(self, response: Response, document: Any) -> set[str]:
        """The kinds of the EndConditions that it meets: empty, nonexist, exist or const."""
        met = (test for at, test in self.ends if _holds(test, _found_at(at, response, document)))
        return {test.lower().partition(":")[0] for test in met}

    @property
    def ends_only_when_empty(self) -> bool:
        return all(test.lower() == "empty" for _, test in self.ends)


def rules_of(given: dict[str, str]) -> Rules:
    """UsageError for a rule that ADF doesn't document."""
    rules, says_link_header = Rules(), None
    for key, value in ((key.strip(), value.strip()) for key, value in given.items()):
        kind, _, place = key.partition(":")
        if kind.lower() == "supportrfc5988":
            says_link_header = value.lower() != "false"
        elif kind.lower() == "maxrequestnumber" and (value.isdecimal() or not value):
            rules.most_requests = int(value or 0) or None
        elif kind.lower() == "endcondition" and re.match(r"(?i)(empty|(non)?exist)$|const:", value):
            rules.ends.append((place, value))
        elif not (found := _RULE.fullmatch(key)) or not _add(rules, found, value):
            raise UsageError(f"the pagination rule {key}: {value} is not supported")
    rules.follows_link_header = not (rules.links or rules.ranges) and says_link_header is not False
    return rules


def _add(rules: Rules, key: re.Match[str], value: str) -> bool:
    name = key[2] or key[3] or ""
    if span := _RANGE.fullmatch(value):
        never_ends = rules.ranges and not span[2]  # So the range before it would never move.
        if never_ends or (key[1].lower() == "headers" and not name.startswith("{")):
            return False
        rules.ranges[name] = int(span[1]), int(span[2]) if span[2] else None, int(span[3] or 1)
        return bool(name)
    if value.upper().startswith("RANGE:"):
        return False
    if value:
        rules.links.append((key[1].lower(), name, value))
    return True


def _found_at(place: str, response: Response, document: Any) -> Any:
    """What is at `Headers.NAME` or at a JSON path."""
    if header := _HEADER.fullmatch(place):
        return response.headers.get(header[1] or header[2], _ABSENT)
    keys = json_path(re.sub(r"(?i)^body(?=[.\[])", "$", place))
    return dotted_value_at(document, keys, _ABSENT)


def text_at(place: str, response: Response, document: Any) -> str:
    found = _found_at(place, response, document)
    return "" if found is _ABSENT else text_of(found) or ""


def _holds(test: str, found: Any) -> bool:
    kind, _, constant = test.lower().partition(":")
    if kind == "const":
        return found is not _ABSENT and (text_of(found) or "").lower() == constant.strip()
    if kind == "empty":
        return found is _ABSENT or found in (None, "", [], {})
    return (found is _ABSENT) == (kind == "nonexist")


def _combinations(ranges: list[tuple[str, Span]]) -> Iterator[dict[str, int]]:
    """`itertools.product` would first read each range to its end."""
    (name, (start, end, step)), *inner = ranges
    for number in count(start, step) if end is None else range(start, end + (step > 0 or -1), step):
        yield from ({name: number} | rest for rest in (_combinations(inner) if inner else [{}]))
