"""T-SQL's arithmetic, whose meaning and result type depend on the types of both sides."""

import operator
import re
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

from shared.data.columns import Column
from shared.sql.base import RefusedError
from shared.tsql import dates
from shared.tsql.parsing import refusal
from shared.tsql.terms import Callbacks, Term
from shared.tsql.values import EXACT, INT, as_number, combined_text, common_type, decimal_type

_EXACT = {"+": EXACT.add, "-": EXACT.subtract, "*": EXACT.multiply, "/": EXACT.divide}
_EXACT |= {"%": EXACT.remainder}
_FLOATING = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def arithmetic(calls: Callbacks, sign: str, left: Term, right: Term) -> Term:
    type = common_type(left.type, right.type)
    if type.kind == "null":
        return Term("NULL", INT)
    if type.kind == "text" and sign == "+":
        return Term(f"({left.sql} || {right.sql})", combined_text(sum, left.type, right.type))
    if sign in "&|^":
        return _bitwise(calls, sign, left, right, type)
    if type.declared in ("datetime", "smalldatetime") and sign in "+-":
        zero, factor = dates.ticks_of(dates.DAY_ZERO), int(f"{sign}1")

        def moved(start: str, by: str) -> str:
            ticks = dates.ticks_of(start) + factor * (dates.ticks_of(by) - zero)
            return dates.from_ticks(ticks, type)

        return calls.call(moved, type, *calls.alike(left, right))
    if type.kind == "float" and sign in _FLOATING:
        return calls.call(
            lambda a, b: _FLOATING[sign](a, _operand(sign, b)), type, *calls.alike(left, right)
        )
    if type.kind not in ("integer", "decimal"):
        raise refusal(f"{left.type.declared} {sign} {right.type.declared}")
    sides = [calls.cast(t, type) if t.type.kind in ("text", "null") else t for t in (left, right)]
    if type.declared == "int":
        type = INT  # Not a literal's, whose digits are few.
    if type.kind == "decimal" and "money" not in type.declared:
        type = _decimal_result(sign, sides[0].type, sides[1].type)
    return calls.call(lambda a, b: calculated(sign, a, b, type), type, *sides)


def _bitwise(calls: Callbacks, sign: str, left: Term, right: Term, type: Column) -> Term:
    if type.kind not in ("integer", "boolean"):
        raise refusal(f"{left.type.declared} {sign} {right.type.declared}")
    type = INT if type.declared == "int" else type
    return calls.call(_BITWISE[sign], type, *calls.alike(left, right))


def calculated(sign: str, left: Any, right: Any, type: Column) -> Any:
    result = _EXACT[sign](Decimal(left), _operand(sign, Decimal(right)))
    return as_number(result, type, ROUND_DOWN if sign == "/" else ROUND_HALF_UP)


def _operand(sign: str, right: Any) -> Any:
    if sign in "/%" and not right:
        raise RefusedError("Divide by zero error encountered.")
    return right


def _decimal_result(sign: str, left: Column, right: Column) -> Column:
    if left.scale is None or right.scale is None:
        return decimal_type(38, None)
    whole = [(each.size or 38) - (each.scale or 0) for each in (left, right)]
    if sign == "*":
        scale = left.scale + right.scale
        return decimal_type(sum(whole) + scale + 1, scale)
    if sign == "/":
        scale = max(6, left.scale + (right.size or 38) + 1)
        return decimal_type(whole[0] + right.scale + scale, scale)
    scale = max(left.scale, right.scale)
    return decimal_type(min(38, max(whole) + scale + 1), scale)


def is_like(text: str, pattern: str, escape: str = "") -> bool:
    return bool(_like(pattern, escape).fullmatch(text))


@lru_cache(256)
def _like(pattern: str, escape: str) -> re.Pattern[str]:
    runs = [""]
    for token in re.findall(
        f"{re.escape(escape)}.|" * bool(escape) + r"\[[^]]+\]|.", pattern, re.S
    ):
        if token == "%":
            runs.append("")
        elif len(token) > 2:
            members = re.sub(r"[\\[&~|]", r"\\\g<0>", token[1:-1])
            runs[-1] += r"\^" if members == "^" else f"[{members}]"
        else:
            runs[-1] += "." if token == "_" else re.escape(token[-1])
    # Atomic groups, so that a pattern with many % takes no longer than one with few.
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    return re.compile(runs[0] + middle + f".*{runs[-1]}" * (len(runs) > 1) + " *", re.I | re.S)
