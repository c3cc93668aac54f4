"""The check that a file's tidied key, such as 'p', does not land beside an entity's 'p '.

A twin is spelt as its key is up to some character, and few characters can stand there. So only
some narrow ranges of the table are read. This imports pyarrow.
"""

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise, product

import pyarrow as pa

from shared import stores
from shared.batching import batched
from shared.copy.entities import joined_key
from shared.copy.model import Copy, Load
from shared.copy.parameters import CopyParameters
from shared.copy.sinks.table_keys import EntityKeys, twin_error
from shared.copy.sinks.table_lookups import KeyRange, entities_in, partitions_in, stored_entities
from shared.copy.upserts.repeated_keys import sorted_keys
from shared.data.names import tidy, with_plain_spaces
from shared.tables import Entity, TableStore, decode_key

_SEARCHED_AT_A_TIME = 20_000
_REMEMBERED_LETTERS = 20_000
_LAST_WITH_ANOTHER_SPELLING = 0x2FA1D

# How a key goes on after white space, which is encoded where it is a control character.
_LOW_SPACES = [(" ", "!"), ("%09", "%20"), ("%85", "%86")]
_LEADING_SPACES = [
    *_LOW_SPACES,
    *[("\xa0", "\xa1"), ("\u1680", "\u1681"), ("\u2000", "\u2060"), ("\u3000", "\u3001")],
]
_TRAILING_SPACES = [(" ", "%20"), ("%85", "%86"), ("\xa0", "\u3001")]
"""Wider and fewer, as few keys start with the whole of another."""


def refuse_twins(copy: Copy, load: Load, rows: Callable[[], Iterable[pa.RecordBatch]]) -> None:
    """Before any of `rows` is written."""
    tables, table = stores.tables(), copy.placeholders.in_names(copy.params.target_address.name)
    if not any(tables.scan(table, page_size=1)):
        return
    keys = EntityKeys(copy.params, load, tables, table)

    def joined() -> Iterator[pa.Array]:
        return (pa.array(map("\x1f".join, keys.whole(batch)), pa.binary()) for batch in rows())

    # In order, so that even the largest load reads the table about once.
    for some in batched(sorted_keys(joined), _SEARCHED_AT_A_TIME):
        split = (key.decode().partition("\x1f")[::2] for key in some)
        twins = _twins(tables, table, copy.params, list(split))
        there = {(each.partition, each.row) for each in stored_entities(tables, table, twins)}
        for key in sorted(twins.keys() - there):
            raise twin_error(table, twins[key])


def _twins(
    tables: TableStore, table: str, params: CopyParameters, keys: list[tuple[str, str]]
) -> dict[tuple[str, str], Entity]:
    """Those of `keys` that some entity has untidily, each with that entity."""

    def tidied(partition: str, row: str) -> tuple[str, str]:
        return _tidied(partition, params.partition_key), _tidied(row, params.key)

    def is_untidy(entity: Entity) -> bool:
        return tidied(entity.partition, entity.row) != (entity.partition, entity.row)

    rows = defaultdict[str, list[str]](list)
    for partition, row in (tidied(*key) for key in keys):
        rows[partition].append(row)
    partitions = set(rows)
    if params.partition_key:
        own = {(partition, partition) for partition in rows}
        partitions = partitions_in(tables, table, own | twin_ranges(rows))
    ranges = {}
    for partition in partitions:
        if wanted := rows.get(its_own := _tidied(partition, params.partition_key)):
            ranges[partition] = twin_ranges(wanted)
            ranges[partition] |= {(row, row) for row in wanted if partition != its_own}
    found = {tidied(e.partition, e.row): e for e in entities_in(tables, table, ranges, is_untidy)}
    return {key: twin for key in keys if (twin := found.get(tidied(*key)))}


def _tidied(key: str, columns: Sequence[str]) -> str:
    """A stored key, as it would be had each of its columns been tidied."""
    if key.isascii() and " " not in key and "%" not in key:
        return key
    texts = list(map(decode_key, key.split("|") if len(columns) > 1 else [key]))
    return key if texts == (tidied := list(map(tidy, texts))) else joined_key(tidied)


def twin_ranges(keys: Iterable[str]) -> set[KeyRange]:
    """Every other key that would be tidied into one of these lies in one of them."""
    leading, ranges = {""}, set[KeyRange]()
    for key in keys:
        ranges.update((key + first, key + last) for first, last in _TRAILING_SPACES)
        starts = [at for at, char in enumerate(key) if not at or not _is_mark(char)]
        for at, end in pairwise([*starts, len(key)]):
            others = _other_starts(key[at:end])
            if key[at] == "|":
                leading.add(key[: at + 1])
                others = [*others, *_TRAILING_SPACES]
            if others:
                ranges.update((key[:at] + first, key[:at] + last) for first, last in others)
    return ranges | {(s + first, s + last) for s in leading for first, last in _LEADING_SPACES}


def _is_mark(char: str) -> bool:
    return char >= "\u0300" and unicodedata.category(char).startswith("M")


@lru_cache(_REMEMBERED_LETTERS)
def _other_starts(letter: str) -> list[KeyRange]:
    """How the other spellings of a character and its accents begin."""
    parts = _decomposed(letter)
    made_of = {char for part in parts for char in (part, *_composites().get(part, ""))}
    wholes = {char for char in made_of if _decomposed(char) == parts}
    pieces = {char for char in made_of - wholes if set(_decomposed(char)) <= set(parts)}
    starts = (wholes - {letter}) | set(map("".join, product(pieces, repeat=2)))
    return [(start, start + chr(sys.maxunicode)) for start in starts]


@cache
def _composites() -> dict[str, str]:
    """The characters that stand for others, by the first of those."""
    found = defaultdict[str, str](str)
    for char in map(chr, range(_LAST_WITH_ANOTHER_SPELLING + 1)):
        is_hangul = "\uac00" <= char <= "\ud7a3"  # Its syllables are in no table.
        if (is_hangul or unicodedata.decomposition(char)) and _decomposed(char) != char:
            found[_decomposed(char)[0]] += char
    return dict(found)


@lru_cache(_REMEMBERED_LETTERS)
def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", with_plain_spaces(text))
