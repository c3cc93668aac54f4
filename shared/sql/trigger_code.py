"""Whether a trigger's code gives a column of its own table a value, or only reads it."""

import re

from shared.sql.base import Dialect
from shared.sql.names import split_name
from shared.sql.statements import pieces

_UPDATE = re.compile(
    r"\b(?:update (?:or \w+ |only |top )?|merge (?:into )?)(?:\w+ \. )*(?!set )(\w+) "
    r"(?:(?!update (?!set )|; ).)*?\bset (.*?)(?=\b(?:from|where|select|update|insert|set) |;|$)"
)
_SETS_ANY_COLUMN = re.compile(r"\b(?:moddatetime|\w*populate_record|td)\b|# =")
"""PostgreSQL's ways to set a column whose name is given as text. TD is PL/Python's row."""


def sets_column(code: str, dialect: Dialect, table: str, column: str) -> bool:
    words, name = _words(code, dialect), _word(column)
    if dialect == "postgres" and _assigns_to_new_row(words, name):
        return True
    words = re.sub(rf"\((?: \w+ ,)* {name}(?: , \w+)* \) =", f"{name} =", words)
    while (outer := re.sub(r"\([^()]*\) |distinct from ", "", words)) != words:
        words = outer
    own = _word(split_name(table)[1])
    aliases = re.findall(rf"(?:from|join|,) (?:\w+ \. )*{own} (?:as )?(\w+)", words)
    # `v = inserted.v` only passes the source's value on.
    assignment = re.compile(rf"(?:^|, )(?:\w+ \. )*{name} (?:[-+] )?= (?!\w+ \. {name} (?:,|$))")
    return any(
        target in (own, *aliases) and assignment.search(assignments)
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
