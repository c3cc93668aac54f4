"""A batch as its statements, which T-SQL needs no semicolons to tell apart."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.dialects.tsql import TSQL
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.tsql import TSQLParser

from shared.data.fitting import shown
from shared.errors import PermanentError
from shared.sql.statements import code_of, pieces

_WORD = re.compile(r"""[@#\w$]+|'+|"+|\S""")
_VERBS = re.compile(
    "SELECT|INSERT|UPDATE|DELETE|MERGE|TRUNCATE|CREATE|ALTER|DROP|DECLARE|SET|IF|ELSE|WHILE|BEGIN"
    "|END|EXEC|EXECUTE|PRINT|RAISERROR|THROW|RETURN|COMMIT|ROLLBACK|BREAK|CONTINUE|USE|GRANT|DENY"
    "|REVOKE|WAITFOR|OPEN|CLOSE|DEALLOCATE|GOTO|DBCC|SAVE|BULK|;|"
)
_MAIN_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE")
_OWN_SYNTAX = ("CAST", "TRY_CAST", "CONVERT", "TRY_CONVERT", "STRING_AGG")
OPERATORS: dict[str, type[exp.Expr]] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}
OPERATORS |= {"%": exp.Mod, "&": exp.BitwiseAnd, "|": exp.BitwiseOr, "^": exp.BitwiseXor}
_COMPOUND = re.compile(r"""(?:@\w+|(?:(?:[\w#]+|\[[^]]+]|"[^"]+")\.?)++)\s*([-+*/%&|^])=""")


class Command(NamedTuple):
    verb: str
    text: str = ""
    """All of a plain statement, or the condition of an IF or a WHILE."""
    body: "tuple[Command, ...]" = ()
    otherwise: "tuple[Command, ...]" = ()
    """ELSE, or CATCH."""


class _PlainParser(TSQLParser):
    """It leaves a call as it was written, where sqlglot's own would make two functions one."""

    FUNCTIONS = {}
    FUNCTION_PARSERS = {name: TSQLParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX}

    def _warn_unsupported(self) -> None:
        self.raise_error("Unknown syntax")

    def _parse_update_assignment(self) -> exp.Expr | None:
        return self._parse_compound() or super()._parse_update_assignment()

    def _parse_expression(self) -> exp.Expr | None:
        is_variable = self._curr and self._curr.text == "@"
        return (self._parse_compound() if is_variable else None) or super()._parse_expression()

    def _parse_compound(self) -> exp.Expr | None:
        """`a += b` is `a = a + (b)`."""
        if not (found := self._curr and _COMPOUND.match(self.sql, self._curr.start)):
            return None
        target: Any = self._parse_placeholder() or self._parse_column()
        while self._curr and self._curr.start < found.end():
            self._advance()
        value = exp.Paren(this=self._parse_bitwise())
        result = OPERATORS[found[1]](this=target.copy(), expression=value)
        return exp.EQ(this=target, expression=result)


def refusal(what: str | exp.Expr) -> PermanentError:
    text = what if isinstance(what, str) else shown(what.sql("tsql"))
    return PermanentError(
        f"Lakefeed can't run {text} on SQLite as SQL Server would. Point the database's "
        "SQL__<NAME>__CONNECTION at a SQL Server, or mock the activity."
    )


def only(node: exp.Expr, *known: str) -> None:
    """Refuses a clause that would otherwise be passed over."""
    for name, value in node.args.items():
        if value and name not in known:
            raise refusal(f"{name.strip('_').upper()} in {shown(node.sql('tsql'))}")


def parse(text: str) -> Any:
    dialect = TSQL()
    try:
        (tree,) = _PlainParser(dialect=dialect).parse(dialect.tokenize(text), text)
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise refusal(shown(text) + f" (near {near})" * bool(near)) from None
    except (SqlglotError, ValueError):
        raise refusal(shown(text)) from None
    for name in tree.find_all(exp.Identifier) if tree else []:  # sqlglot takes the # off a name.
        marks = "##" if name.args.pop("global_", None) else "#" * name.args.pop("temporary", 0)
        name.set("this", marks + name.name)
    return tree


def parse_value(text: str) -> Any:
    tree = parse(f"SELECT ({text}\n)")
    only(tree, "expressions")
    return tree.expressions[0]


def listed(text: str) -> list[str]:
    """Split at the commas that are in no brackets."""
    parts, start, depth = [], 0, 0
    for found in re.finditer("[(),]", code_of(text, "tsql")):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if found[0] == "," and not depth:
            parts.append(text[start : found.start()])
            start = found.end()
    return [part.strip() for part in [*parts, text[start:]] if part.strip()]


def commands(batch: str) -> tuple[Command, ...]:
    reader = _BatchReader(batch)
    found = reader.block()
    if reader.word():
        raise PermanentError("The SQL has an END with no BEGIN.")
    return found


def flat_statements(code: str) -> Iterator[str]:
    """Without the blocks around them, so the code need not be a whole batch, nor T-SQL."""
    reader = _BatchReader(code)
    while reader.take() and reader.word():
        if not (reader.take("BEGIN") or reader.take("END")):
            yield reader.statement()


class _BatchReader:
    def __init__(self, batch: str) -> None:
        self._text = "".join(" " if k == "comment" else t for k, t in pieces(batch, "tsql"))
        self._words = list(_WORD.finditer(code_of(self._text, "tsql")))
        self._at = 0

    def word(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._words[at][0].upper() if 0 <= at < len(self._words) else ""

    def take(self, *words: str) -> bool:
        while self.word() == ";":
            self._at += 1
        is_there = all(self.word(n) == word for n, word in enumerate(words))
        self._at += len(words) * is_there
        return is_there

    def block(self) -> tuple[Command, ...]:
        found = []
        while self.take() and self.word() not in ("", "END"):
            found.append(self._command())
        return tuple(found)

    def _ended_by(self, *words: str) -> tuple[Command, ...]:
        body = self.block()
        if not self.take(*words):
            raise PermanentError(f"The SQL has a BEGIN with no {' '.join(words)}.")
        return body

    def _command(self) -> Command:
        if self.take("BEGIN", "TRY"):
            body = self._ended_by("END", "TRY", "BEGIN", "CATCH")
            return Command("TRY", "", body, self._ended_by("END", "CATCH"))
        if not self.word(1).startswith("TRAN") and self.take("BEGIN"):
            return Command("BLOCK", "", self._ended_by("END"))
        verb = self.word()
        if not verb:
            raise PermanentError("The SQL ends where a statement should follow.")
        text = self.statement()
        if verb not in ("IF", "WHILE"):
            return Command(verb, text)
        body = (self._command(),)
        otherwise = (self._command(),) if verb == "IF" and self.take("ELSE") else ()
        return Command(verb, text[len(verb) :], body, otherwise)

    def statement(self) -> str:
        start, depth, seen = self._at, 0, list[str]()
        while word := self.word():
            if seen and not depth and _VERBS.fullmatch(word) and not _goes_on(seen, word):
                break
            if not depth:
                seen.append(word)
            depth += (word in ("(", "CASE")) - (word in (")", "END"))
            self._at += 1
        return self._text[self._words[start].start() : self._words[self._at - 1].end()]


def _goes_on(seen: list[str], word: str) -> bool:
    """Whether a word that can begin a statement belongs to the one that has these words so far."""
    main = next((each for each in seen if each in _MAIN_VERBS), None)
    if word == ";":
        return False
    if main == "MERGE" or "CONFLICT" in seen or (seen[0] == "WITH" and not main):
        return True
    if word == "SELECT" and seen[-1] in ("UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "FOR"):
        return True
    if word in ("SELECT", "EXEC", "EXECUTE"):
        return main == "INSERT" and not {"SELECT", "VALUES", "EXEC", "EXECUTE"} & set(seen)
    if word == "SET":
        return main == "UPDATE" and "SET" not in seen
    if word in ("ALTER", "DROP"):
        return seen[-1] == "OR" or (seen[0] == "ALTER" and not {"ADD", "DROP"} & set(seen))
    return word == "IF" and seen[0] == "DROP" and len(seen) == 2
