"""How a statement picks the rows of its target, and what it does to them. This imports sqlglot."""

import re
from collections.abc import Iterator
from typing import Literal

from sqlglot import exp

from shared.tsql.row_flow import RowFlow

TODAY = "run_date"
"""The name of a placeholder that is not before the run's date."""

_SUMS = (exp.Add, exp.Sub)
_ANY_ORDER = (*_SUMS, exp.Min, exp.Max, exp.Least, exp.Greatest, exp.LT, exp.LTE, exp.GT, exp.GTE)


def note_matching(found: RowFlow, tree: exp.Expr, target: exp.Table) -> None:
    own = {id(column) for column in tree.find_all(exp.Column) if _is_of(column, target)}
    assignments = _assignments(tree)
    bounds = set(_bounds(tree, _deciding(tree, own, assignments)))
    where = tree.args.get("where")
    found.has_one_condition = isinstance(where and where.this.unnest(), exp.EQ)
    if found.verb == "delete" and bounds:
        given = (each for each in tree.find_all(exp.Placeholder) if each.name == TODAY)
        is_to_today = any(isinstance(each.parent, exp.Predicate) for each in given)
        found.is_retention = bounds <= {"upper", "given"} and not is_to_today
        found.deletes_onward = bounds == {"lower"}
    found.compares_rows = bool(bounds & {"row", "given"}) and not found.is_retention
    found.has_constant = any(
        isinstance(each.parent, exp.Select | exp.Alias | exp.Tuple | exp.Predicate)
        for each in tree.find_all(exp.Literal, exp.Null, exp.Boolean, exp.National)
    )
    if isinstance(tree, exp.Insert):
        _note_conflict(found, tree)
    else:
        _note_conditions(found, tree, own)
    found.computed = _assigned([each for each in assignments if not _passes_value_on(each)])
    found.adds_up = any(_adds_up(each, own) for each in assignments)
    found.overwrites = _removes_rows(tree) or _forgets_values(assignments, own)
    found.conditions = set(_conditions(tree))
    found.values = {
        each.name.lower()
        for each in tree.find_all(exp.Column, exp.Star, exp.Parameter)
        if not each.find_ancestor(exp.Where, exp.Count)
        if found.verb != "update" or id(each) not in own
    }


def _conditions(tree: exp.Expr) -> Iterator[str]:
    joins = (each.args.get("on") for each in tree.find_all(exp.Join) if not each.side)
    filters = (each.this for each in tree.find_all(exp.Where, exp.Having))
    for clause in (each.unnest() for each in (*joins, *filters) if each):
        for each in clause.flatten() if isinstance(clause, exp.And) else [clause]:
            names = [column.name.lower() for column in each.find_all(exp.Column)]
            is_pairing = isinstance(each, exp.EQ | exp.In) and not each.find(exp.Func, exp.Limit)
            if not (isinstance(each, exp.Exists) or (is_pairing and set(names[1:]) == {*names})):
                yield re.sub(r"\w+\.", "", each.sql().lower())


def _assignments(tree: exp.Expr) -> list[exp.EQ]:
    setters = tree.find_all(exp.Update, exp.OnConflict)
    return [each for setter in setters for each in setter.expressions if isinstance(each, exp.EQ)]


def _assigned(assignments: list[exp.EQ]) -> set[str]:
    return {c.name.lower() for each in assignments for c in each.left.find_all(exp.Column)}


def _passes_value_on(assignment: exp.EQ) -> bool:
    left, right = assignment.left, assignment.right
    return isinstance(right, exp.Column) and right.name.lower() == left.name.lower()


def _deciding(tree: exp.Expr, own: set[int], assignments: list[exp.EQ]) -> set[int]:
    """The target's columns that can say which row is the newer. An update must keep them so."""
    if not assignments:
        return own
    assigned = _assigned(assignments)
    in_values = {id(column) for each in assignments for column in each.find_all(exp.Column)}
    columns = (column for column in tree.find_all(exp.Column) if column.name.lower() in assigned)
    return own & set(map(id, columns)) - in_values


def _removes_rows(tree: exp.Expr) -> bool:
    if isinstance(tree, exp.Merge):
        return any(when.args["then"].name.upper() == "DELETE" for when in tree.find_all(exp.When))
    if isinstance(tree, exp.Insert):
        return tree.text("alternative").upper() == "REPLACE"
    return not isinstance(tree, exp.Update)


def _forgets_values(assignments: list[exp.EQ], own: set[int]) -> bool:
    """A total, a least or a greatest value is the same in any order. A constant beside it too."""
    assigned = _assigned(assignments)
    rest = [each for each in assignments if assigned.isdisjoint(_old_values(each, own, _ANY_ORDER))]
    has_values = any(each.right.find(exp.Column, exp.Placeholder, exp.Parameter) for each in rest)
    return has_values or (bool(rest) and len(rest) == len(assignments))


def _adds_up(assignment: exp.EQ, own: set[int]) -> bool:
    """A counter such as `version + 1` takes nothing from the rows."""
    has_other = len(list(assignment.right.find_all(exp.Column, exp.Select))) > 1
    return has_other and assignment.left.name.lower() in _old_values(assignment, own, _SUMS)


def _old_values(assignment: exp.EQ, own: set[int], ways: tuple[type[exp.Expr], ...]) -> set[str]:
    """The target's columns that go into the new value in one of those ways."""
    return {
        column.name.lower()
        for way in assignment.right.find_all(*ways)
        for column in way.find_all(exp.Column)
        if id(column) in own
    }


def _note_conditions(found: RowFlow, tree: exp.Expr, own: set[int]) -> None:
    for each in tree.find_all(exp.EQ, exp.NullSafeEQ, exp.In, exp.Between):
        if each.find_ancestor(exp.Where, exp.Join) or (
            isinstance(tree, exp.Merge) and not each.find_ancestor(exp.When)
        ):
            columns = list(each.find_all(exp.Column))
            others = {column.name.lower() for column in columns if id(column) not in own}
            found.matched_with |= {c.name.lower(): others for c in columns if id(c) in own}
    found.matched = set(found.matched_with)


def _note_conflict(found: RowFlow, tree: exp.Insert) -> None:
    conflict = tree.args.get("conflict") or exp.OnConflict()
    keys = conflict.args.get("conflict_keys") or []
    found.matched = {column.name.lower() for key in keys for column in key.find_all(exp.Column)}
    if found.verb == "merge":
        alias = tree.this.args.get("alias")
        columns = alias.columns if alias else tree.this.expressions
        found.supplied = {column.name.lower() for column in columns}


def _is_of(column: exp.Column, target: exp.Table) -> bool:
    if column.table:
        return column.table.lower() == target.alias_or_name.lower()
    query = column.find_ancestor(exp.Select)
    return not query or (isinstance(target.parent, exp.From) and query is target.parent.parent)


def _bounds(tree: exp.Expr, own: set[int]) -> Iterator[Literal["row", "given", "upper", "lower"]]:
    """What limits the target's columns. `given` is an upper bound that a variable gives."""
    for each in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        sides = each.left, each.right
        if not (left := next((s for s in sides if own & set(map(id, s.walk()))), None)):
            continue
        right = sides[left is each.left]
        is_upper = isinstance(each, exp.LT | exp.LTE) == (left is each.left)
        if not right.find(exp.Select) and any(id(c) not in own for c in right.find_all(exp.Column)):
            yield "row"
        elif is_upper == bool(left.find(exp.Sub, exp.DateDiff)):  # An age runs the other way.
            yield "lower"
        else:
            yield "given" if right.find(exp.Placeholder, exp.Parameter) else "upper"
