"""The steps that a loop, a group or a child run holds, and those that follow a step."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

from shared.runs import ledger
from shared.runs.ledger import Item, Status
from shared.runs.shared_tables import with_children, without_keys
from shared.runs.table_readers import scripts_of
from shared.tsql.row_flow import table_at

_WORD = re.compile(r"[^\W_]+")


def leaves(run_id: str, step: Item) -> Iterator[Item]:
    """A step, or the steps that it holds."""
    if step.child:
        yield from (s for s in with_children([step]) if not (s.child or s.holds_steps))
    elif not step.holds_steps:
        yield step
    else:
        items = ledger.loop_items(run_id, step.loop) if step.loop else ()
        for each in (*items, *ledger.named_steps(run_id, step.path)):
            yield from leaves(run_id, each)


def steps_after(step: Item, beside: Collection[Item]) -> list[Item]:
    """Those of its own scope that waited for it, however far back."""
    names, later = {step.key}, list[Item]()
    while more := [s for s in beside if s.key not in names and names & set(s.after)]:
        names |= {each.key for each in more}
        later += more
    return later


def done_about(run_id: str, step: Item, address: str) -> list[Item]:
    """Of the `leaves` that succeeded, those that may name that address, and examples of the rest.

    To ask every item of one loop about every item of another would cost their lengths multiplied.
    """
    if not (step.child or step.holds_steps):
        return [step] * (step.status == Status.SUCCEEDED)
    by_word, examples = _indexed(run_id, step.model_dump_json())
    name = table_at(address).key[2] if address.startswith("sql:") else address.removeprefix("lake:")
    naming = (by_word.get(word, []) for word in _WORD.findall(name.lower()))
    return [*min(naming, key=len, default=[]), *examples]


@lru_cache(32)
def _indexed(run_id: str, step: str) -> tuple[dict[str, list[Item]], list[Item]]:
    by_word, by_name = defaultdict(list), defaultdict(list)
    for each in leaves(run_id, Item.model_validate_json(step)):
        if each.status == Status.SUCCEEDED:
            used = [*each.files, *each.made, *(each.read or ()), *each.tables]
            text = " ".join([*used, str(each.input), *scripts_of(each).values()])
            for word in set(_WORD.findall(text.lower())):
                by_word[word].append(each)
            by_name[without_keys(each.path)].append(each)
    return by_word, [each for alike in by_name.values() for each in alike[:2]]
