"""A file's normalised key is never added beside the target's own spelling of it."""

import re
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared import stores
from shared.batching import batched
from shared.copy.entities import joined_key
from shared.copy.sinks.table_twins import twin_ranges
from shared.copy.upserts import repeated_keys
from shared.data.names import PLAIN_CHARACTERS, tidy
from shared.tables import Change, Entity, encode_key
from tests.copy.test_key_spellings import deliver  # noqa: F401
from tests.copy.test_sql_sink import IGNORES_CASE

# ruff: noqa: F811

UNTIDY = [
    *[" a", "b\t", "\nc", "d\x85", "\u3000e", "f\u2003", "g\xa0", "h\u202fh", "\u212a"],
    *["pe\u0301", "\xe2\u0323", "\u0438\u0306", "\u1112\u1161\u11ab", "\uf900"],
]


def lines(*keys):
    return "id,v\n" + "".join(f'"{key}",1\n' for key in keys)


def put(rows, partition="default"):
    """As another program would."""
    for some in batched(rows, 100):
        changes = [Change("put", Entity(partition, encode_key(row))) for row in some]
        stores.tables().commit("codes", changes)


def test_every_kind_of_twin_is_found_in_a_sql_table(scratch, db):
    def upsert(*keys, **given):
        scratch.write("raw/a.csv", lines(*keys))
        return scratch.run("copy", source="lake:raw/a.csv", target=db.at("t"), key="id", **given)

    assert upsert(*UNTIDY, exact_keys=True).error is None
    for stored in UNTIDY:
        assert f"has the key {stored!a}" in upsert("new", tidy(stored)).error
    assert upsert("new").error is None
    assert upsert(*map(tidy, UNTIDY), exact_keys=True).error is None
    assert (len(db.text("t")), db.staging_tables()) == (2 * len(UNTIDY) + 1, [])


def test_a_key_that_another_program_added_to_a_big_table_is_found(deliver, db):
    assert deliver(db.at("t"), lines(*(f"k{n}" for n in range(20_001)))).error is None
    db.script("INSERT INTO t VALUES ('z\t', 1)")
    assert "has the key 'z\\t'" in deliver(db.at("t"), lines("z")).error


def test_a_trailing_space_makes_a_twin_except_on_sql_server(deliver, db):
    db.script("CREATE TABLE t (id varchar(9) PRIMARY KEY, v int); INSERT INTO t VALUES ('p ', 0)")
    error = deliver(db.at("t"), lines("p")).error
    assert error is None if db.dialect == "tsql" else "has the key 'p '" in error
    assert len(db.text("t")) == 1


def test_a_twin_is_found_under_the_table_s_collation(deliver, db):
    db.script(**IGNORES_CASE)
    db.script("INSERT INTO t VALUES (' ABC', 0)")
    assert "has the key ' ABC'" in deliver(db.at("t"), lines("abc")).error


def test_a_twin_is_found_whichever_columns_are_untidy(deliver, db):
    assert not deliver(db.at("t"), "id,k\na, b\n c, d\n", key="id,k", exact_keys=True).error
    assert "has the key ' b'" in deliver(db.at("t"), "id,k\nc,b\na,b\n", key="id,k").error
    assert len(db.text("t")) == 2


@pytest.mark.parametrize("target", ["sql:dw/t", "table:codes"])
def test_a_row_does_not_replace_that_of_its_twin(deliver, target):
    assert deliver(target, lines(" a", "a"), exact_keys=True).rows_written == 2
    assert "has the key ' a'" in deliver(target, "id,v\n a,2\n").error


def test_an_untidy_key_that_gets_no_new_twin_is_no_fault(deliver, db):
    db.script("CREATE TABLE t (id varchar(9), n int, v int, PRIMARY KEY (id, n))")
    db.script("INSERT INTO t VALUES (' p', 1, 0), (' q', 1, 0), ('q', 1, 0)")
    assert deliver(db.at("t"), "id,n,v\np,2,1\nq,1,1\n", key="id,n").error is None
    assert "has the key ' p'" in deliver(db.at("t"), "id,n,v\np,1,1\n", key="id,n").error
    assert len(db.text("t")) == 4


@pytest.mark.parametrize("stored", ["p ,a,1", "p\t,a,1", "p, a,1", "p,a,1\xa0"])
def test_a_tidy_key_is_not_added_beside_an_untidy_entity(deliver, scratch, stored):
    keys = {"key": "id,n", "partition_key": "part"}
    deliver("table:codes", f"id,n,part\n{stored}\nq ,a,1\nq,a,1\n", exact_keys=True, **keys)
    assert deliver("table:codes", "id,n,part\nq,a,1\np,a,2\n", **keys).error is None
    assert "land beside it" in deliver("table:codes", "id,n,part\nr,a,1\np,a,1\n", **keys).error
    assert len(scratch.entities("codes")) == 4


def test_every_kind_of_twin_is_found_in_a_big_table_of_entities(storage, scratch):
    def upsert(*keys):
        scratch.write("raw/a.csv", lines(*keys))
        return scratch.run("copy", source="lake:raw/a.csv", target="table:codes", key="id")

    assert upsert("first").error is None
    # In UTF-16 an emoji comes before a full-width letter, and in UTF-8 after it.
    untidy = [*UNTIDY, "p ", "\U0001f600 ", "\uff21 "]
    put([*untidy, *(f"0{n}" for n in range(1000))])
    put(f"{tidy(key)}{mark}{n}" for key in untidy for mark in " -" for n in range(20))
    for stored in untidy:
        others = ["new", "\U0001f601", "\uff20"]
        assert f"has the key {encode_key(stored)!a}" in upsert(*others, tidy(stored)).error
    assert upsert("new", "\U0001f601", "\uff20").rows_written == 3


@pytest.mark.parametrize(("partition", "row"), [("p ", "a"), ("p\xa0", " a"), ("p", "a ")])
def test_a_twin_is_found_among_many_partitions(storage, deliver, partition, row):
    assert deliver("table:codes", "id,part\na,first\n", partition_key="part").error is None
    put(map(str, range(1000)), "big")
    for other in ["p", "p 1", "p1", "q"]:
        put(map(str, range(20)), other)
    put([row], partition)
    error = deliver("table:codes", "id,part\na,big\na,p\na,q\n", partition_key="part").error
    assert f"has the key {row!a} in the partition {partition!a}" in error


def test_a_twin_is_found_among_more_keys_than_are_held_in_memory(deliver, monkeypatch):
    monkeypatch.setattr(repeated_keys, "KEYS_IN_MEMORY", 20)
    monkeypatch.setattr(repeated_keys, "_SAMPLED_EVERY", 5)
    put(["k77|x "])
    text = "id,k\n" + "".join(f"k{n},x\n" for n in range(100))
    assert "has the key 'k77|x '" in deliver("table:codes", text, key="id,k").error


def test_a_twin_may_have_the_mark_that_joins_a_key_s_columns(deliver):
    assert deliver("table:codes", "id,k\na|b ,x\n", key="id,k", exact_keys=True).error is None
    assert "has the key 'a%7Cb |x'" in deliver("table:codes", "id,k\na|b,x\n", key="id,k").error


@pytest.mark.parametrize("first", ["a", "\xe0", "\u0430", "\u4e00"])
def test_a_small_load_reads_little_of_a_big_table(deliver, monkeypatch, first):
    put(f"{chr(ord(first) + n % 20)}{n}" for n in range(3000))
    tables, seen = type(stores.tables()), []
    scan = tables.scan

    def counted(self, table, *given, **named):
        for entity in scan(self, table, *given, **named):
            seen.extend([entity] * (table == "codes"))
            yield entity

    monkeypatch.setattr(tables, "scan", counted)
    assert deliver("table:codes", lines(f"{first}1", f"{first}20")).rows_written == 2
    assert len(seen) < 200


def is_searched_for(*stored):
    key, twin = joined_key(list(map(tidy, stored))), joined_key(stored)
    return key == twin or any(first <= twin <= last for first, last in twin_ranges([key]))


def test_each_character_that_normalising_changes_is_searched_for():
    plain = re.compile(f"[{PLAIN_CHARACTERS}]+")
    for char in map(chr, range(sys.maxunicode + 1)):
        if char.isspace():
            assert char == " " or not plain.fullmatch(char)
            for text in (f"{char}a", f"a{char}", f"a{char}a"):
                assert all(is_searched_for(*key) for key in ([text], [text, "b"], ["b", text]))
        elif unicodedata.combining(char):
            assert not plain.fullmatch(char)
        is_like_the_last = "\uac00" < char < "\ud7a3" and ord(char) % 97  # Hangul is regular.
        if not (unicodedata.is_normalized("NFD", char) or is_like_the_last):
            parts = unicodedata.normalize("NFD", char)
            for text in (char, parts, unicodedata.normalize("NFC", parts[:-1]) + parts[-1]):
                assert is_searched_for(text)
                assert tidy(text) == text or not plain.fullmatch(text)


@given(st.lists(st.text("ae\xe2\u1ea1\u0301\u0302\u0323\u0344 \xa0\t|/", max_size=6), min_size=1))
def test_any_mix_of_spaces_and_accents_is_searched_for(parts):
    assert is_searched_for(*parts)
