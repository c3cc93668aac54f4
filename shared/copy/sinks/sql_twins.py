"""The check that a file's tidied key, such as 'p', does not land beside a table's 'p '.

No index finds such keys under every collation, so the server makes one pass over the table's keys.
It can't always tidy them as we do, so it only picks out those that we must look at.
"""

import re
from itertools import islice, product

import pyarrow as pa

from shared.batching import batched
from shared.copy.model import Load
from shared.copy.sinks.sql_keys import any_value, new_rows, same_key, text_keys
from shared.copy.sinks.sql_staging import StagingTable, untidy_columns
from shared.data.columns import Column
from shared.data.names import tidy
from shared.errors import PermanentError
from shared.sql.base import Database

_WRITTEN_AT_A_TIME = 20_000


def refuse_twins(database: Database, staging: StagingTable, table: str, load: Load) -> None:
    """In the commit's transaction, so that no other writer can add one meanwhile."""
    quoted = database.quote(table)
    for untidy, column in untidy_columns(load).items():  # Just as the file spelt them.
        ours, theirs = (_as_text(database, alias, column) for alias in "st")
        spelt = f"s.{database.quote_column(untidy)}"
        if column.is_postgres and re.match(r"char(acter)?\(", column.declared):
            spelt = f"rtrim({spelt})"  # A char(n) loses its padding as text.
        changed = f"SELECT {spelt} FROM {staging.quoted} s WHERE {spelt} <> {ours}"
        _refuse_any(database, table, theirs, f"{quoted} t WHERE {theirs} IN ({changed})")
    if not (load.tidies_keys and text_keys(load)):
        return
    adds_keys = any_value(database, "1", new_rows(database, staging.quoted, table, load))
    if adds_keys and (found := _respellings(database, table, load)):
        _refuse_new_rows(database, staging, table, load, found)


def _respellings(database: Database, table: str, load: Load) -> set[tuple[str, ...]]:
    """Of each untidy key: its text columns, the same as a load would have them, and one to show.

    A load may tidy only some, as it leaves those of `add_columns` alone.
    """
    texts = [_as_text(database, "t", column) for column in text_keys(load)]
    doubtful = " OR ".join(f"({database.bulk.may_be_untidy(text)})" for text in texts)
    listed = ", ".join(f"{text} AS k{n}" for n, text in enumerate(texts))
    rows = database.select(f"SELECT {listed} FROM {database.quote(table)} t WHERE {doubtful}")
    return {
        (*key, *tidied, next(old for old, new in zip(key, tidied, strict=True) if old != new))
        for key in (list(map(str, row.values())) for row in rows if None not in row.values())
        for tidied in islice(product(*(dict.fromkeys([text, tidy(text)]) for text in key)), 1, None)
    }


def _refuse_new_rows(
    database: Database, staging: StagingTable, table: str, load: Load, found: set[tuple[str, ...]]
) -> None:
    """The database compares `_respellings` with the staged keys, as only it has the collations."""
    bulk, texts = database.bulk, text_keys(load)
    name, collations = bulk.beside(table, f"{staging.bare}_untidy"), bulk.collations(table)
    _create(database, name, [collations.get(key.name, "") for key in texts] * 2 + [""], found)
    sides = [(key, _as_text(database, alias, key)) for alias in "ts" for key in texts]
    pairs = [
        f"lower(u.k{n}) = lower({text})" if key.declared == "citext" else f"u.k{n} = {text}"
        for n, (key, text) in enumerate(sides)
    ]
    if others := [key for key in load.key if key not in (column.name for column in texts)]:
        pairs.append(same_key(database, others))
    added = new_rows(database, staging.quoted, table, load)
    source = (
        f"{database.quote(name)} u, (SELECT {bulk.listed(load.key, 's.')} FROM {added}) s, "
        f"{database.quote(table)} t WHERE {' AND '.join(pairs)}"
    )
    _refuse_any(database, table, f"u.k{len(sides)}", source)
    database.execute(f"DROP TABLE {database.quote(name)}")


def _create(
    database: Database, name: str, collations: list[str], rows: set[tuple[str, ...]]
) -> None:
    """A table with the text columns k0, k1 and so on."""
    bulk, names = database.bulk, [f"k{n}" for n in range(len(collations))]
    columns = [bulk.stored(Column(each, "", "text"), []) for each in names]
    parts = (f"{c.name} {c.declared} {own}" for c, own in zip(columns, collations, strict=True))
    database.execute(f"CREATE {bulk.staging_table} {database.quote(name)} ({', '.join(parts)})")
    for some in batched(rows, _WRITTEN_AT_A_TIME):
        bulk.write(name, columns, pa.record_batch(list(map(list, zip(*some, strict=True))), names))


def _refuse_any(database: Database, table: str, text: str, source: str) -> None:
    if (key := any_value(database, text, source)) is not None:
        raise PermanentError(
            f"{table} has the key {key!a}, and the file's row would land beside it as "
            f"{tidy(key)!a}. Correct the table's keys or, if those are two keys, set "
            "exact_keys=true."
        )


def _as_text(database: Database, alias: str, column: Column) -> str:
    """In PostgreSQL it may be an enum. A needless cast would keep an index from being used."""
    name = f"{alias}.{database.quote_column(column.name)}"
    if database.dialect == "sqlite" or re.match(r"(?i)n?varchar", column.declared):
        return name
    return f"CAST({name} AS {'nvarchar(4000)' if database.dialect == 'tsql' else 'text'})"
