"""What a trigger's code does to the rows of its own table."""

import re
from typing import NamedTuple

from shared.sql.base import Dialect
from shared.sql.names import split_name
from shared.sql.statements import pieces

_UPDATE = re.compile(
    r"\b(?:update (?:or \w+ |only |top )?|merge (?:into )?)(?:\w+ \. )*(?!set )(\w+) "
    r"(?:(?!update (?!set )|; ).)*?\bset (.*?)(?=\b(?:from|where|select|update|insert|set) |;|$)"
)
_SETS_ANY_COLUMN = re.compile(r"\b(?:moddatetime|\w*populate_record|td)\b|# =")
"""PostgreSQL's ways to set a column whose name is given as text. TD is PL/Python's row."""
_NAME = r"(?:only )?(?:(\w+) \. )*(\w+) "
_EVENTS = re.compile(
    r"\b(?:before|after|for|of|as on) (?:(?:insert|update|delete|truncate) (?:or |, )?)+"
)
_DELETE = re.compile(
    rf"\b(?:delete (?:top \( \w+ \) )?(?:from )?|truncate (?:table )?){_NAME}"
    r"(?=(.*?)(?:;|\b(?:insert|update|delete) |$))"
)
_WRITE = re.compile(
    r"\b(?:(?:insert|update|merge) (?:or \w+ )?(?:into )?|(?:replace|output [^;]*?) into )"
    rf"(?!set |into ){_NAME}"
)
_NAMED_QUERY = re.compile(r"(?:with|,) (\w+) (?:\([^()]*\) )?as \(")
_CALL = re.compile(r"\b(?:exec|execute|call|perform) (?!function |procedure |as |pg_notify )")
_CLOCK = re.compile(r"\b(?:now|get(?:utc)?date|sys(?:utc)?datetime\w*|current_(?:date|timestamp)) ")


class TriggerEffects(NamedTuple):
    drops_rows: bool
    """It may delete a row that was just written, other than for its age, or never insert it."""
    passes_on: bool
    """It writes to another table, or calls code that may."""
    replaces_updates: bool
    """It runs instead of an UPDATE, and keeps the rows in its own table if anywhere."""


def effects_of(code: str, dialect: Dialect, table: str) -> TriggerEffects:
    """Of a trigger, or of a PostgreSQL rule."""
    words = _words(code, dialect)
    instead = "".join(re.findall(r"instead of ((?:(?:insert|update|delete) (?:, )?)+)", words))
    body = _EVENTS.sub("", words)
    own = {*_own_names(body, table), *_NAMED_QUERY.findall(body)}
    deletes = any(n in own and not _is_retention(rest) for _, n, rest in _DELETE.findall(body))
    passes_on = bool(_CALL.search(body)) or any(
        name not in own or _is_a_namesake(schema, name, table)
        for schema, name in _WRITE.findall(body)
    )
    drops_rows = deletes or "insert" in instead or "matched then delete" in body
    return TriggerEffects(drops_rows, passes_on, "update" in instead and not passes_on)


def _is_a_namesake(schema: str, name: str, table: str) -> bool:
    """As dbo.Orders is of stage.Orders."""
    its_schema, bare = map(_word, split_name(table))
    schemas = {schema, its_schema}
    return name == bare and len(schemas) > 1 and not schemas <= {"", "dbo", "public"}


def _is_retention(condition: str) -> bool:
    return bool(_CLOCK.search(condition) and re.search(r"(?<!< )> |< (?!>)", condition))


def _own_names(words: str, table: str) -> set[str]:
    """With its aliases. In SQLite, the schema is a part of the name."""
    schema, bare = map(_word, split_name(table))
    named = rf"(?:from|join|,) (?:\w+ \. )*{bare} (?:as )?(\w+)"
    return {bare, f"{schema}_{bare}", *re.findall(named, words)}


def sets_column(code: str, dialect: Dialect, table: str, column: str) -> bool:
    words, name = _words(code, dialect), _word(column)
    if dialect == "postgres" and _assigns_to_new_row(words, name):
        return True
    words = re.sub(rf"\((?: \w+ ,)* {name}(?: , \w+)* \) =", f"{name} =", words)
    while (outer := re.sub(r"\([^()]*\) |distinct from ", "", words)) != words:
        words = outer
    own = _own_names(words, table)
    # `v = inserted.v` only passes the source's value on.
    assignment = re.compile(rf"(?:^|, )(?:\w+ \. )*{name} (?:[-+] )?= (?!\w+ \. {name} (?:,|$))")
    return any(
        target in own and assignment.search(assignments)
        for target, assignments in _UPDATE.findall(words)
    )


def _assigns_to_new_row(words: str, name: str) -> bool:
    """In PL/pgSQL, `=` assigns only at the start of a statement."""
    field = rf"new \. {name} "
    ways = (
        rf"\b{field}: =",
        rf"(?:;|\b(?:begin|then|else|loop)) {field}=",
        rf"\binto (?:strict )?(?:(?:\w+ \. )?\w+ , )*{field}",
    )
    is_named = f"' {name} '" in words and _SETS_ANY_COLUMN.search(words)
    return bool(is_named or re.search("|".join(ways), words))


def _words(code: str, dialect: Dialect) -> str:
    """In lower case, with a space after each token. A quoted name or a string is one word."""
    texts = []
    for kind, text in pieces(code, dialect):
        if kind == "code":
            texts.append(text.lower())
        elif kind != "comment":
            texts.append(_word(text[1:-1]) if kind == "name" else f"'{_word(text[1:-1])}'")
    return "".join(f"{token} " for token in re.findall(r"@*\w+|\S", " ".join(texts)))


def _word(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())
