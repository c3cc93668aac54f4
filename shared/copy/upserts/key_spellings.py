"""Two rows whose keys are spelt differently, and that tidying or a type would make one.

A collation can do so too, but only the database can tell: see `sinks/sql_keys.py`.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.keys import ask_about_spellings, entity_parts, joined
from shared.copy.model import Load
from shared.copy.parameters import CopyParameters
from shared.copy.reading import PartRead
from shared.copy.spool import read_chunk
from shared.copy.upserts.keyed_rows import Version, first_disagreement
from shared.copy.upserts.order_conflicts import row_digests
from shared.copy.upserts.repeated_keys import repeated
from shared.data.batches import UNTIDY, visible
from shared.data.casting import fit_array
from shared.data.column_texts import cell_texts
from shared.data.names import matching, tidy
from shared.data.settling import AmbiguousError

_NUMBERS = ("integer", "decimal", "float")


class _Keyed(NamedTuple):
    rows: pa.RecordBatch
    spelt: pa.Array
    """Each key as the source has it."""
    landed: pa.Array
    """As the target will have it."""
    delivery: bytes
    """Rows are compared only within one."""

    @property
    def groups(self) -> pa.Array:
        return pc.binary_join_element_wise(self.delivery, self.landed, b"\x1f")


class KeySpellings:
    """It reads the rows that the load skips too, as a new row may overwrite one of those."""

    def __init__(
        self,
        params: CopyParameters,
        load: Load,
        reads: Sequence[PartRead],
        sources: dict[str, list[str]],
    ) -> None:
        self._params, self._load, self._reads = params, load, reads
        self._is_table = params.target_address.kind == "table"
        by_name = {column.name: column for column in load.columns if not self._is_table}
        self._key = [by_name[name] for name in load.key if name in by_name]
        self._sources = sources

    @cached_property
    def _changes(self) -> set[tuple[str, str]]:
        """The kind of each of the key's columns, in the source and in the target."""
        kinds = [{c.name: c.kind for c in read.profile.columns()} for read in self._reads]
        return {
            (own[name], column.kind)
            for own in kinds
            for column in self._key
            for name in self._sources.get(column.name, [])
            if name in own
        }

    def conflict(self) -> str | None:
        """Why the load can't go on, if one of two different rows would replace the other."""
        with suppress(AmbiguousError):  # Staging names its file.
            if self._may_respell() and any(not k.spelt.equals(k.landed) for k in self._batches()):
                return self._first_conflict()
        return None

    def landed(self, rows: pa.RecordBatch, part: int, caseless: Collection[str]) -> pa.Array:
        """Each row's key as the target compares it, with the `caseless` columns in lower case."""
        stored = [each for _, each in self._parts(rows, self._reads[part])]
        for at in (at for at, column in enumerate(self._key) if column.name in caseless):
            stored[at] = pc.utf8_lower(stored[at])
        return joined(stored) if stored else pa.nulls(len(rows), pa.binary())

    def _may_respell(self) -> bool:
        if not (self._load.has_exact_keys and self._load.key):
            return False
        if self._is_table:
            return self._load.tidies_keys
        is_typed = all(kind == "typed" for read in self._reads for kind in read.origins.values())
        return any(read.facts.get("_untidy") for read in self._reads) or any(
            old != new or (new != "text" and (self._params.allow_rounding or not is_typed))
            for old, new in self._changes
        )

    def _first_conflict(self) -> str | None:
        if (found := first_disagreement(self._versions())) is None:
            return None
        one, other = (spelt.decode().split("\x1f") for spelt in found[1:])
        remedy = "give the key a type that tells them apart, in `types` or in your own table"
        if list(map(tidy, one)) == list(map(tidy, other)) or self._is_table:
            remedy = "set exact_keys=true" if self._load.tidies_keys else remedy
        return ask_about_spellings(one, other, self._params.target, remedy)

    def _versions(self) -> Iterator[Version]:
        """Of the rows that share a key. Each spelling is a version."""
        names = [*self._params.key, *(n for c in self._key for n in self._sources.get(c.name, []))]
        for batch, chosen in repeated(self._batches, lambda batch: batch.groups):
            rows = visible(batch.rows.filter(chosen))
            values = rows.select([n for n in rows.schema.names if not matching(n, names)])
            keys = (each.filter(chosen).to_pylist() for each in (batch.groups, batch.spelt))
            yield from zip(*keys, row_digests(values), strict=True)

    def _batches(self) -> Iterator[_Keyed]:
        # A later file may spell a key otherwise. But 007 is a code, and not a spelling of 7.
        has_codes = any(old == "text" and new in _NUMBERS for old, new in self._changes)
        by_file = self._load.is_of_files and not has_codes
        for part, read in enumerate(self._reads):
            for rows, _ in (batch for chunk in read.chunks for batch in read_chunk(chunk.path)):
                texts, landed = zip(*self._parts(rows, read), strict=True)
                spelt = [_as_spelt(rows, number, each) for number, each in enumerate(texts)]
                yield _Keyed(rows, joined(spelt), joined(landed), b"%d" % (part * by_file))

    def _parts(self, rows: pa.RecordBatch, read: PartRead) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Each column of the key, as it was read and as it will be stored."""
        if self._is_table:
            yield from ((p.read, p.stored) for p in entity_parts(rows, self._params, self._load))
        params = self._params
        formats = read.profile.formats(params.decimal_mark, params.date_order)
        for column in self._key:
            names = [n for n in self._sources.get(column.name, []) if n in rows.schema.names]
            if not names:
                yield (pa.nulls(len(rows), pa.string()),) * 2
                continue
            field, values = rows.schema.field(names[0]), rows.column(names[0])
            fitted = fit_array(
                field, values, column, formats(names[0]), allow_rounding=params.allow_rounding
            )
            stored = cell_texts(pa.field("", fitted.values.type), fitted.values)
            if fitted.faults:  # Those rows will be rejected.
                is_lost = pc.is_in(pa.arange(0, len(rows)), pa.array(list(fitted.faults)))
                stored = pc.if_else(is_lost, None, stored)
            yield cell_texts(field, values), stored


def _as_spelt(rows: pa.RecordBatch, number: int, tidied: pa.Array) -> pa.Array:
    untidy = f"{UNTIDY}{number}"
    return pc.coalesce(rows.column(untidy), tidied) if untidy in rows.schema.names else tidied
