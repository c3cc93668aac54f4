"""`{run_date}`, `{run_date-1:%Y%m%d}`, `{run_id}` and an item's `{field}`, filled in safely."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import quote

from shared.data.json_values import is_json, text_of, to_json
from shared.errors import UsageError
from shared.lake import check_path
from shared.rest.links import check_relative
from shared.wording import percent_encoded

MAX_TEXT = 64_000_000
_MAX_PATH = 1_000_000

PLACEHOLDER = re.compile(r"\{(\w[^{}]*)\}")
RUN_DATE = re.compile(r"\{run_date\s*([+-]\s*\d+)?[^{}]*\}")
_IN_JSON = re.compile(r'\{\w[^{}"]*\}')
_STRING_OR_PLACEHOLDER = re.compile(rf'"[^"\\]*(?:\\.[^"\\]*)*"|{_IN_JSON.pattern}')
_CDATA = re.compile(r"(<!\[CDATA\[.*?(?:]]>|\Z))", re.DOTALL)
_DAYS_AND_FORMAT = re.compile(r"run_date\s*(?:([+-])\s*(\d{1,5})d?)?(?::(.*%.*))?")
_NOT_ONE_NAME = re.compile(r"[\x00-\x1f\x7f/\\?*]|^\.(?=\.?$)")
_AWKWARD = r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]$'
# A percent sign stays, unless it would read as the escape of one of those, or of itself.
_NOT_IN_A_NAME = re.compile(rf"{_AWKWARD}|%(?=[01][0-9A-F]|2[25AF]|3[ACEF]|[57]C|7F|2[0E]$)")
_NOT_IN_A_RESPONSES_NAME = re.compile(f"{_AWKWARD}|%")  # As release 0.1 named its files.


@dataclass(frozen=True)
class Placeholders:
    run_id: str
    run_date: date
    fields: Mapping[str, Any] = field(default_factory=dict)
    allow_empty: bool = False
    """Whether a field may be null or empty, as one that is only written somewhere may."""

    def in_path(self, template: str) -> str:
        """A field fills one segment or one query value, and can't add another."""
        route, mark, query = template.partition("?")
        query = self._fill(query, _quoted, _quoted, strict=True)
        return check_relative(self._fill(route, _quoted, str, strict=True) + mark + query)

    def in_names(self, template: str, *, literal: bool = False) -> str:
        """A field's awkward characters become %XX, so that two values never share a name.

        With `literal`, only those do that would make it more than one name.
        """
        return self._in_names(template, _NOT_ONE_NAME if literal else _NOT_IN_A_NAME)

    def _in_names(self, template: str, awkward: re.Pattern[str]) -> str:
        name = partial(percent_encoded, characters=awkward)
        return self._fill(template.strip().replace("\\", "/"), name, str, strict=True).strip("/")

    def in_target(self, template: str) -> str:
        path = self._in_names(template, _NOT_IN_A_RESPONSES_NAME)
        if len(check_path(path)) < 2:
            raise UsageError(f"{path!r} names no file. Write it as container/folder/name.")
        return path

    def in_json(self, template: Any, *, strict: bool = False) -> Any:
        """Every text in a query or a body. One that is just `{field}` keeps the field's type.

        Unless `strict`, other text in braces is left alone, as GraphQL is full of it.
        """
        if isinstance(template, dict):
            return {name: self.in_json(each, strict=strict) for name, each in template.items()}
        if isinstance(template, list):
            return [self.in_json(each, strict=strict) for each in template]
        if not isinstance(template, str):
            return template
        if (whole := PLACEHOLDER.fullmatch(template)) and whole[1] in self.fields:
            return self._field(whole[1])
        return self._fill(template, str, str, strict=strict)

    def in_body(self, template: Any, content_type: str = "") -> Any:
        """As `in_json`, but in text that is JSON, XML or a form, a field stays one value."""
        if isinstance(template, str) and not PLACEHOLDER.fullmatch(template):
            if "form-urlencoded" in content_type:
                return self._fill(template, _quoted, _quoted, strict=False)
            if "xml" in content_type:
                return "".join(
                    self._fill(text, _in_cdata if n % 2 else html.escape, str, strict=False)
                    for n, text in enumerate(_CDATA.split(template))
                )
        shape = _IN_JSON.sub("0", template).strip() if isinstance(template, str) else ""
        if not (shape.startswith(("{", "[")) and is_json(shape.encode())):
            return self.in_json(template)

        def escaped(found: re.Match[str]) -> str:
            text = text_of(self.in_json(found[0])) or ""
            return text if text == found[0] else to_json(text)[1:-1]

        def filled(found: re.Match[str]) -> str:
            if found[0].startswith('"'):
                return substituted(_IN_JSON, escaped, found[0], MAX_TEXT)
            value = self.in_json(found[0])  # A CSV file's number is text.
            return value if isinstance(value, str) and is_json(value.encode()) else to_json(value)

        return substituted(_STRING_OR_PLACEHOLDER, filled, template, MAX_TEXT)

    def _fill(
        self, text: str, ours: Callable[[str], str], dates: Callable[[str], str], *, strict: bool
    ) -> str:
        is_path = strict and ours is not str

        def value(found: re.Match[str]) -> str:
            name = found[1]
            if name in self.fields:
                return ours(text_of(self._field(name)) or "")
            if name == "run_id":
                return ours(self.run_id)
            if day := _DAYS_AND_FORMAT.fullmatch(name):
                days = self.run_date.toordinal() + (int(day[1] + day[2]) if day[1] else 0)
                if not 1 <= days <= date.max.toordinal():
                    raise UsageError(f"{found[0]} is outside the years 1 to 9999.")
                return dates(format(date.fromordinal(days), day[3] or ""))
            if strict or re.match(r"run_?(date|id)", name, re.IGNORECASE):
                known = ["run_id", "run_date", "run_date-1:%Y%m%d", *self.fields]
                raise UsageError(
                    f"{found[0]} is not a placeholder. There are: {{{'}, {'.join(known)}}}."
                )
            return found[0]

        return substituted(PLACEHOLDER, value, text, _MAX_PATH if is_path else MAX_TEXT)

    def _field(self, name: str) -> Any:
        # orders/{id} would ask for every order.
        if self.fields[name] in (None, "") and not self.allow_empty:
            if name.startswith("parent."):
                raise UsageError(f"{name} is empty, so no request can be made for this parent.")
            raise UsageError(f"{name} is empty. Leave this item out, or skip the step with `when`.")
        return self.fields[name]


def substituted(
    pattern: re.Pattern[str], value: Callable[[re.Match[str]], str], text: str, most: int
) -> str:
    """As `pattern.sub`, but each placeholder is worked out once, and the total is limited."""
    known: dict[str, str] = {}
    length = 0

    def counted(found: re.Match[str]) -> str:
        nonlocal length
        if found[0] not in known:
            known[found[0]] = value(found)
        if (length := length + len(known[found[0]])) > most:
            raise UsageError(
                f"With {found[0]}, the placeholders fill in over {most:,} characters. "
                "Put that data in a file, and pass its path."
            )
        return known[found[0]]

    return pattern.sub(counted, text)


def _quoted(text: str) -> str:
    return quote(text, safe="")


def _in_cdata(text: str) -> str:
    return text.replace("]]>", "]]]]><![CDATA[>")
