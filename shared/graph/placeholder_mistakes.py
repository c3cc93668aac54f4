"""Placeholders that would be filled, but not as their writer meant."""

import re
from collections.abc import Collection
from typing import Any

from shared.data.json_values import strings_in
from shared.errors import UsageError
from shared.sql.statements import without_text
from shared.wording import nearest

_OF_THE_RUN = r"run_(?:date|id)\b[^{}]*"
_OF_A_VALUE = r"item|(?:item|params)\.[^{}]+"
_DOUBLED = re.compile(rf"\{{\{{\s*({_OF_THE_RUN}|{_OF_A_VALUE})\}}\}}|\$\{{({_OF_THE_RUN})\}}")
# Elsewhere it may be a price, and CRONUS${item.table} is a table's name.
_DOLLAR_IN_AN_ADDRESS = re.compile(rf"(?<![A-Za-z0-9}}])\$\{{({_OF_A_VALUE})\}}")
_ADDRESSES = ("source", "target", "archive", "url", "for_each", "database")
_SQL = ("query", "script")
_BARE = re.compile(r"\{(?!item\}|watermark\}|run_)([^\W\d]\w*)\}")

_FROM_A_VALUE = re.compile(
    r"(?i)\bDISTINCT\s+FROM\b|\b(?:EXTRACT|SUBSTRING|TRIM|OVERLAY)\s*\((?:[^()]|\([^()]*\))*?\bFROM\b"
)
_AS_A_NAME = re.compile(
    r"(?i)\b(?:FROM|JOIN|INTO|UPDATE|TABLE|EXISTS)\s+[\w.\[\]\"]*(\{(?!(?:fn|oj)\s)\w[^{}]*\})"
)


def refuse_other_syntax(key: str, template: Any) -> None:
    """Those of Jinja and of the shell would leave a brace or a dollar sign beside the value."""
    for text in strings_in(template):
        in_an_address = _DOLLAR_IN_AN_ADDRESS.search(text) if key in _ADDRESSES else None
        if found := _DOUBLED.search(text) or in_an_address:
            name = next(filter(None, found.groups())).strip()
            raise UsageError(f"Write {{{name}}}, not {found[0]}.")


def refuse_bare_names(key: str, template: Any, parameters: Collection[str]) -> None:
    """In a built-in step. Only an address or SQL has no other use for braces."""
    for text in strings_in(template):
        code = without_text(text) if key in _SQL and text is template else ""
        names = _BARE.findall(text if key in _ADDRESSES else code)
        names += [name for name in parameters if text == f"{{{name}}}" and name != "run_date"]
        for name in names:
            hint = nearest(
                name, ["item", "run_date", "run_id", *map("params.{}".format, parameters)]
            )
            hint = f" Did you mean params.{name}?" if name in parameters else hint
            raise UsageError(f"{{{name}}} is not a placeholder.{hint}")


def placeholder_as_table(script: str) -> str | None:
    """What to say, if a placeholder stands where SQL needs a table's name."""
    found = _AS_A_NAME.search(_FROM_A_VALUE.sub(" ", without_text(script, "''")))
    return found and (
        f"{found[1]} is bound as a value, so it can't be a table's name. To choose a table, put "
        "it in the address of a copy or a lookup, sql:NAME/{…}, or pass it to a procedure."
    )
