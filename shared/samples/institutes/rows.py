"""A load's rows, by Copy's reader, types, spool and choice of a key's row. This imports pyarrow."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import compress, repeat

import pyarrow as pa
import pyarrow.compute as pc

from shared import stores
from shared.copy.files.dated_names import DatedNames
from shared.copy.files.order_questions import ask_for_changed_files, ask_for_date_order
from shared.copy.spool import SpoolWriter, read_chunk
from shared.copy.upserts.keyed_rows import KeyedRows
from shared.copy.upserts.order_conflicts import order_question, row_digests
from shared.csvfile.batches import TextBatch, read_csv
from shared.csvfile.endings import without_notes_at_end
from shared.csvfile.rows import split_rows
from shared.data.batches import NUMBER, marked, shown_name, text_field, without_rows
from shared.data.casting import fit
from shared.data.columns import Column
from shared.data.digests import fingerprint
from shared.data.json_values import encode
from shared.data.null_words import may_have_null_words, with_nulls
from shared.data.profiles import Profile
from shared.data.rejects import Rejects
from shared.data.short_years import Century
from shared.data.text import open_text, unpacked
from shared.data.tidying import without_text_formulas
from shared.errors import PermanentError, naming
from shared.lake import File
from shared.lake.cut_uploads import check_is_whole
from shared.samples.institutes.load_order import LoadOrder
from shared.samples.institutes.merged_keys import leave_out_replaced
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.sender_formats import SenderFormats
from shared.sql.arrow_text import bound_values
from shared.sql.base import Row
from shared.sql.names import fold

_BLOCK_BYTES = 500_000  # Each row of a batch becomes Python objects.
_NOTHING_DONE = "Nothing was loaded or merged."


class StagingRows:
    """A file may leave out a column that has a default. No row may leave one of `keys` empty."""

    def __init__(
        self,
        plan: StagingPlan,
        columns: Sequence[Column],
        keys: Sequence[Column],
        spool: SpoolWriter,
        keyed: KeyedRows,
        formats: SenderFormats,
    ) -> None:
        self._plan, self._spool, self._keyed, self._formats = plan, spool, keyed, formats
        self._surveyed: dict[File, tuple[str, Profile]] = {}
        self._key_names = [shown_name(key.name) for key in keys]
        self._columns = {
            shown_name(c.name): replace(c, nullable=False, has_default=False) if c in keys else c
            for c in columns
        }
        self.added = self.not_data = 0
        self.digest = blake2b(digest_size=16)
        """Of everything added. A rerun compares it with the one that the earlier run stored."""

    def survey(self, file: File) -> None:
        """Of every file before any is added, as a last value may settle a column's format."""
        profile, untyped, ids = Profile(), Profile(), set[str]()
        with naming(file.path, ending=_NOTHING_DONE):
            check_is_whole(stores.lake(), file, "csv")
            for batch, _, texts in self._read(file):
                profile.observe(texts)
                telling = [n for n in texts.schema.names if may_have_null_words(batch.rows[n])]
                untyped.observe(batch.rows.select(telling))
                if self._plan.id_column and self._key_names and len(ids) < 2:
                    ids.update(texts[self._key_names[0]].drop_null().unique()[:2].to_pylist())
        sender = min(ids) if len(ids) == 1 else ""
        typed = (s.null_words for n, s in untyped.seen.items() if self._columns[n].kind != "text")
        self._formats.learn(sender, profile, untyped.shown_null_words().union(*typed))
        self._surveyed[file] = sender, profile

    def add(self, part: int, file: File, rejects: Rejects) -> None:
        with naming(file.path, ending=_NOTHING_DONE):
            for number, rows in enumerate(self._good_rows(file, rejects)):
                self.digest.update(b"" if number else encode(rows.schema.names))
                self.digest.update(b"".join(map(encode, self._values(rows))))
                self._spool.add(rows, {})
                self.added += rows.num_rows
                if self._plan.key:  # A column that the file leaves out has its default, not null.
                    layout = fingerprint(sorted(rows.schema.names)).encode()
                    digests = (layout + digest for digest in row_digests(rows))
                    self._keyed.add(part, zip(self._keys(rows), digests, strict=True))

    def _good_rows(self, file: File, rejects: Rejects) -> Iterator[pa.RecordBatch]:
        sender, profile = self._surveyed.pop(file)
        mark, order = self._plan.decimal_mark, self._plan.date_order
        given = [name for name in ("decimal_mark", "date_order") if getattr(self._plan, name)]
        self._formats.lend(sender, profile, given, file.path)
        self._settle_years(sender, profile)
        with open_text(stores.lake().open(file.path, file.version), self._plan.encoding) as stream:
            lines = enumerate(stream, 1)  # A rejected row is saved as it was written.
            for batch, delimiter, texts in self._read(file, self._formats.null_words(sender)):
                columns = [(name, self._columns[name]) for name in texts.schema.names]
                fitted = fit(texts, columns, profile, decimal_mark=mark, date_order=order)
                for line, text, reason in batch.rejected:
                    rejects.add(text.rstrip("\r\n"), {"file": file.path, "line": line}, reason)
                for at, (column, reason) in sorted(fitted.rejected.items()):
                    line = batch.rows[NUMBER][at].as_py()
                    _, _, text = next(split_rows((t for n, t in lines if n >= line), delimiter))
                    place = {"file": file.path, "line": line, "column": column}
                    rejects.add(text.rstrip("\r\n"), place, reason)
                self.not_data += len(batch.skipped)
                rows = pa.record_batch([a for _, a in fitted.columns.values()], texts.schema.names)
                yield without_rows(rows, fitted.rejected)

    def _settle_years(self, sender: str, profile: Profile) -> None:
        """Where a two-digit year stands may be in doubt, but its century is always the usual."""
        order = self._plan.date_order
        for name, seen in profile.seen.items():
            if self._columns[name].kind in ("date", "datetime"):
                is_known = bool(order) or self._formats.has_years_last(sender, name)
                seen.settle_years(name, Century() if order == "ymd" else None, is_known=is_known)

    def _read(
        self, file: File, null_words: Collection[str] = ()
    ) -> Iterator[tuple[TextBatch, str, pa.RecordBatch]]:
        """Each batch, with its delimiter, and its cells as the table is to take them."""
        plan, names = self._plan, [column.name for column in self._columns.values()]
        optional = [column.name for column in self._columns.values() if column.has_default]
        with stores.lake().open(file.path, file.version) as stream, unpacked(stream) as plain:
            read = read_csv(
                plain,
                plan.encoding,
                plan.delimiter,
                _BLOCK_BYTES,
                columns=names,
                optional=optional,
                shows_quotes=True,
            )
            for batch in without_notes_at_end(read):
                rows = without_text_formulas(batch.rows)
                delimiter = batch.layout.delimiter if batch.layout else ","
                cells = {n: self._cells(n, rows, null_words) for n in rows.schema.names[:-1]}
                # The table has the types, so none is guessed. Only commas imply a decimal point.
                fields = (text_field(n, "csv", "," if delimiter == "," else ";") for n in cells)
                schema = pa.schema(marked(field, "only_text") for field in fields)
                yield batch._replace(rows=rows), delimiter, pa.record_batch(cells, schema)

    def _cells(self, name: str, rows: pa.RecordBatch, null_words: Collection[str]) -> pa.Array:
        column = self._columns[name]
        texts = with_nulls(rows.schema.field(name), rows[name], column, null_words)
        if column.kind == "text" and not column.nullable and name not in self._key_names:
            return texts.fill_null("")
        return pc.if_else(pc.equal(texts, ""), None, texts)

    def winners(self, order: LoadOrder) -> Iterator[tuple[list[Column], Iterator[Row]]]:
        """Once every file is added. It raises at once if they depend on an unknown order."""
        self._spool.close()
        if self._plan.key and (question := self._question(order)):
            raise PermanentError(f"{question} {_NOTHING_DONE}")
        wins = self._keyed.wins() if self._plan.key else repeat(True)
        return (
            ([self._columns[n] for n in rows.schema.names], compress(self._values(rows), wins))
            for rows in self._spooled()
        )

    def _question(self, order: LoadOrder) -> str | None:
        plan, paths = self._plan, [file.path for file in order.files]
        names = DatedNames({*paths, *order.paths.values()}, plan.date_order)
        dropped = leave_out_replaced(plan, self._keyed, order, names)
        changed = [] if plan.changed_files else order.corrected
        doubts = [] if plan.file_order else order.doubts(changed)
        if plan.file_order == "name":
            doubts.append((names.other_order(paths), ask_for_date_order))
        if question := order_question(self._keyed, doubts, paths, self._as_written, {}):
            return question
        for part, key in dropped.items():  # It lost the key to a file which is not in this load.
            if order.files[part] in changed:
                return ask_for_changed_files(self._as_written(key), "a later file", paths[part])
        return None

    def _spooled(self) -> Iterator[pa.RecordBatch]:
        return (rows for chunk in self._spool.chunks for rows, _ in read_chunk(chunk.path))

    def _values(self, rows: pa.RecordBatch, names: Sequence[str] = ()) -> Iterator[Row]:
        columns = (bound_values(self._columns[n], rows[n]) for n in names or rows.schema.names)
        return zip(*columns, strict=True)

    def _keys(self, rows: pa.RecordBatch) -> list[bytes]:
        """As `merged_keys` stores them."""
        keys = self._values(rows, self._key_names)
        return [encode([fold(v) if type(v) is str else v for v in key]) for key in keys]

    def _as_written(self, key: bytes) -> str:
        rows = next(rows for rows in self._spooled() if key in self._keys(rows))
        values = self._values(rows.slice(self._keys(rows).index(key), 1), self._key_names)
        return ", ".join(map(str, next(values)))
