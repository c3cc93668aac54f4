"""The changes to an appended row that make no new version of it, though a load reads it again."""

import re
from typing import Any

from shared.copy.parameters import CopyParameters
from shared.data.names import loose, words_of
from shared.rest.placeholders import PLACEHOLDER

Fields = dict[str, int]
"""A row's checksums."""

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


def is_edited(old: Fields, new: Fields) -> bool:
    """For two rows with one id. A number that has been given out again changes most fields."""
    names = old.keys() | new.keys()
    return 2 * sum(old.get(name) != new.get(name) for name in names) < len(names)
