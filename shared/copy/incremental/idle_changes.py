"""The changes to an appended row that make no new version of it, though a load reads it again."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from shared.copy.parameters import CopyParameters
from shared.data.names import loose, words_of
from shared.errors import PermanentError
from shared.rest.placeholders import PLACEHOLDER

Fields = dict[str, int]
"""A row's checksums."""
Ranked = tuple[str | None, Fields]

STAMP = re.compile(
    r"(.* )?((export|extract|download|fetch|ingest)(ed|ion)?|generated|retrieved|synced|snapshot"
    r"|as ?of|loaded) ?(at|on|date|time|datetime|timestamp|ts|dt)( utc)?"
    r"|(date )?(exported|extracted|generated)|as ?of|(export|extract|snapshot) id"
    r"|(run|report|load) ?date"
)
_NEVER_THE_SAME = re.compile(
    r"(?i)\b(now|get(utc)?date|sys(utc)?datetime\w*|(current|clock|statement)_(time\w*|date)"
    r"|localtime\w*|newid|rand(om)?|gen_random_uuid|uuid_generate\w*|age(?=\()|over)\b"
)
_SIGNED_LINK = re.compile(r"(?i)https?://\S+[?&][\w-]*(expires|sig|signature|token)=")


def passing_columns(params: CopyParameters, values: dict[str, list[Any]]) -> set[str]:
    """Those that differ at each reading: a load's time, a row's rank, or a link that expires."""
    computed = _computed(params.query) if params.source_address.kind == "sql" else set()
    return {
        name
        for name, cells in values.items()
        if STAMP.fullmatch(words_of(name))
        or loose(params.columns.get(name, name)) in computed
        or _SIGNED_LINK.match(str(next(filter(None, cells), "")))
    }


def _computed(query: Any) -> set[str]:
    if not (isinstance(query, str) and _NEVER_THE_SAME.search(query)):
        return set()
    from sqlglot import exp

    from shared.tsql.row_flow_parsing import tree_of

    tree = tree_of(PLACEHOLDER.sub("?", query))
    named = tree.find_all(exp.Alias) if tree else ()
    found = {each.alias for each in named if _NEVER_THE_SAME.search(each.this.sql())}
    return set(map(loose, found | {"now", "current_timestamp"}))  # The last two need no alias.


def is_an_id(watermark: str) -> bool:
    """Such a watermark doesn't move when its row is edited."""
    return words_of(watermark).rpartition(" ")[2] == "id"


def same_rows(
    old: Sequence[Ranked], new: Sequence[Ranked], passing: set[str], *, is_by_id: bool
) -> tuple[dict[int, int], int]:
    """By index, the old row that each new one is. Also how many have only an old row's id."""

    def lasting(fields: Fields) -> Fields:
        return {name: each for name, each in fields.items() if name not in passing}

    def key(rank: str | None, fields: Fields) -> Hashable:
        return rank if is_by_id and rank else (rank, frozenset(lasting(fields).items()))

    waiting = defaultdict[Hashable, list[int]](list)
    for at, (rank, fields) in enumerate(old):
        waiting[key(rank, fields)] += [at] * bool(fields)
    same, renumbered = {}, 0
    for at, (rank, fields) in enumerate(new):
        if alike := waiting[key(rank, fields)]:
            if _is_one_row(lasting(old[alike[-1]][1]), lasting(fields)):
                same[at] = alike.pop()
            else:
                renumbered += 1
    return same, renumbered


def _is_one_row(old: Fields, new: Fields) -> bool:
    """An id that has been given out again changes most of the fields, and an edit only some."""
    names = old.keys() | new.keys()
    changed = sum(old.get(name) != new.get(name) for name in names)
    return not changed or changed <= min(len(names) / 2, len(names) - 2)


def ask_if_reseeded(watermark: str, ranks: Iterable[str | None]) -> PermanentError:
    last = max(Decimal(rank) for rank in ranks if rank)
    return PermanentError(
        f"The rows that have the last loaded values of {watermark} are now other rows, as after a "
        "reseed, so those below them would be missed. To load the source afresh, run `lakefeed "
        f"watermark PIPELINE --reset`. If they were only edited, give key to upsert, or go on "
        f"once with `--set {last + 1}`."
    )
