"""One file's rows as batches, whatever its format and however it is packed."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.convert.own_csv import form_in_place, own_forms
from shared.copy.files.file_endings import format_of
from shared.copy.keys import key_paths
from shared.copy.model import Batch, Rejected
from shared.copy.parameters import CopyParameters
from shared.copy.selection import (
    batch_for,
    chosen_columns,
    columns_in,
    none_of_the_columns,
    steady_fields,
)
from shared.copy.sources.csv_forms import CsvMeaning
from shared.copy.sources.json_records import JsonRecords
from shared.copy.sources.one_table import OneTable
from shared.copy.sources.zip_members import chosen_members
from shared.csvfile.batches import TextBatch, read_csv
from shared.csvfile.endings import without_notes_at_end
from shared.data.batches import UNTIDY, marked, text_field, visible
from shared.data.column_texts import cell_texts
from shared.data.column_types import parse_column
from shared.data.columns import Kind
from shared.data.day_numbers import DayNumberColumns, with_dates
from shared.data.names import matching
from shared.data.null_words import may_have_null_words
from shared.data.profiles import Profile
from shared.data.tidying import tidy_texts, without_blanks, without_text_formulas
from shared.endings import is_zip
from shared.errors import PermanentError, naming
from shared.formats import packed
from shared.lake import File, Lake
from shared.lake.temporary import final_path

_BATCH_BYTES = 2_000_000
_MOST_RECORDS = 20_000
_MOST_BYTES_FOR_A_SAMPLE = 50_000_000
_CHOOSE_MEMBERS = "Set `members` to the files to load, or to * if they are one table."

OnText = Callable[[TextBatch], None]


def _refuse(question: str) -> None:
    raise PermanentError(question)


class FileReader:
    """Reads one file. `on_text` sees each batch of CSV or Excel first, with the rows left out."""

    def __init__(
        self,
        params: CopyParameters,
        lake: Lake,
        file: File,
        on_text: OnText = lambda _: None,
        ask: Callable[[str], None] = _refuse,
        *,
        is_sample: bool = False,
    ) -> None:
        self._params, self._on_text, self._ask = params, on_text, ask
        self._limit = packed.UnpackingLimit(file.size)
        self._in_place = partial(form_in_place, lake, file)
        self._by_start = is_sample and file.size > _MOST_BYTES_FOR_A_SAMPLE
        self._untidy: set[int] = set()
        self._days = DayNumberColumns(params.columns)
        self._left_out = Profile()

    def batches(self, stream: IO[bytes], path: str) -> Iterator[Batch]:
        """`path` is the file's name in a rejection, and gives its format."""
        if is_zip(path):
            return self._zip(stream, path)
        return self._one(stream, format_of(path, self._params, is_named=True), {"file": path})

    def _zip(self, stream: IO[bytes], path: str) -> Iterator[Batch]:
        with packed.open_zip(stream, self._limit) as archive:
            files = [m for m in packed.members(archive) if final_path("zip", f"zip/{m.filename}")]
            files, table = chosen_members(files, self._params.members), OneTable(is_zip=True)
            formats = [format_of(m.filename, self._params, is_named=len(files) == 1) for m in files]
            others = [m.filename for m, kind in zip(files, formats, strict=True) if not kind]
            if files and len(others) == len(files):
                raise PermanentError(
                    f"Nothing in it has a known ending, such as {others[0]}. Set `format`."
                )
            note = f"Files passed over in {path}: {len(others):,}, such as {', '.join(others[:3])}."
            for member, kind in zip(files, formats, strict=True):
                if kind is None:
                    continue
                where = {"file": path, "member": member.filename}
                # A JSON record may leave out any field, so its columns tell nothing.
                is_compared = not (self._params.members or kind in ("json", "jsonl"))
                with naming(member.filename), packed.open_member(archive, member) as inner:
                    for batch in self._one(inner, kind, where, is_packed=True):
                        names = visible(batch.rows).schema.names
                        if is_compared and (doubt := table.doubt(member.filename, names)):
                            raise PermanentError(f"{doubt} {_CHOOSE_MEMBERS}")
                        yield replace(batch, facts=batch.facts | ({"note": note} if others else {}))

    def _one(
        self, stream: IO[bytes], kind: str | None, where: dict[str, str], *, is_packed: bool = False
    ) -> Iterator[Batch]:
        if kind is None:
            raise PermanentError(
                "Its ending doesn't tell its format. Set `format` to csv, json, jsonl, parquet "
                "or excel."
            )
        with packed.gunzipped(stream, self._limit) as plain:
            if kind == "csv":
                yield from self._text(self._csv(plain), where)
            elif kind in ("json", "jsonl"):
                yield from self._json(plain, kind == "jsonl", where)
            else:
                with _on_disk(plain, is_needed=is_packed or plain is not stream) as file:
                    yield from (self._parquet if kind == "parquet" else self._excel)(file, where)

    def _csv(self, stream: IO[bytes]) -> Iterator[TextBatch]:
        params = self._params
        forms = own_forms(stream, by_start=self._by_start)
        meaning = CsvMeaning(params, forms, self._in_place, self._ask)
        return map(meaning.as_meant, meaning.read_own(stream) or _others_csv(stream, params))

    def _text(self, batches: Iterable[TextBatch], where: dict[str, str]) -> Iterator[Batch]:
        note: dict[str, str] = {}
        for batch in batches:
            self._on_text(batch)
            rows, rejected, skipped, _ = batch
            bad = [Rejected(t.rstrip("\r\n"), where | {"line": n}, why) for n, t, why in rejected]
            chosen = chosen_columns(rows, self._params)
            self._days.observe(visible(chosen))
            done = self._with_tidy_keys(Batch(chosen, where, bad, len(skipped)))
            facts = {"_day_numbers": dict(self._days.examples)} | self._null_words(rows)
            if skipped and not note:
                line, _, why = min(skipped)
                name = where.get("member", where["file"])
                note = {"note": f"The first row left out of {name} is on line {line}. {why}"}
            yield replace(done, facts=done.facts | facts | note)

    def _null_words(self, rows: pa.RecordBatch) -> dict[str, Any]:
        """A column that is not copied may be the one that shows the file's spelling of null."""
        if not self._params.columns:
            return {}
        names = visible(rows).schema.names
        chosen = {matching(name, names) for name in self._params.columns.values()}
        telling = [n for n in names if n not in chosen and may_have_null_words(rows.column(n))]
        self._left_out.observe(rows.select(telling))
        words = self._left_out.shown_null_words()
        return {"_null_words": sorted(words)} if words else {}

    def _with_tidy_keys(self, batch: Batch) -> Batch:
        """So that `abc ` updates the row of `abc`. A hidden column keeps it as it was spelt."""
        params, rows = self._params, batch.rows
        if params.exact_keys or params.write_mode != "upsert":
            return batch
        names = rows.schema.names
        columns = [matching(name, names) for name in key_paths(params) or params.key]
        for name in dict.fromkeys([*columns, *(matching(name, names) for name in params.key)]):
            if name is None:
                continue
            field, texts = rows.schema.field(name), rows.column(name)
            tidied = tidy_texts(field, texts)
            if len(params.key) == 1 and name == matching(params.key[0], names):
                tidied = without_blanks(field, tidied)  # Or all such rows would be merged into one.
            if tidied.equals(texts):
                continue
            rows = rows.set_column(names.index(name), field, tidied)
            untidy = cell_texts(field, pc.if_else(pc.equal(texts, tidied), None, texts))
            for number in (n for n, column in enumerate(columns) if column == name):
                rows = rows.append_column(text_field(f"{UNTIDY}{number}", "string"), untidy)
                self._untidy.add(number)
        facts = {"_untidy": sorted(self._untidy)} if self._untidy else {}
        return replace(batch, rows=rows, facts=facts)

    def _json(self, stream: IO[bytes], lines: bool, where: dict[str, str]) -> Iterator[Batch]:
        params, count = self._params, 10
        file = JsonRecords(stream, params, lines=lines)
        records, chosen = iter(file), set[str]()
        has_records = False
        while some := list(islice(records, count)):
            rows = batch_for(some, params)
            schema = pa.schema(marked(field, "from_file") for field in rows.schema)
            rows = pa.RecordBatch.from_arrays(rows.columns, schema=schema)
            yield self._with_tidy_keys(Batch(rows, where, fields=steady_fields(some, params)))
            chosen, has_records = chosen or columns_in(some, params), True
            fitting = len(some) * _BATCH_BYTES // max(rows.nbytes, 1)
            count = max(1, min(fitting, 20 * count, _MOST_RECORDS))
        if has_records and params.columns and not chosen:
            raise none_of_the_columns(params)
        if has_records and file.note:
            yield Batch(rows.slice(0, 0), where, facts={"note": file.note})

    def _parquet(self, stream: IO[bytes], where: dict[str, str]) -> Iterator[Batch]:
        from shared.formats.parquet import read_typed

        for rows in read_typed(stream, "it"):
            yield Batch(chosen_columns(rows, self._params), where)

    def _excel(self, stream: IO[bytes], where: dict[str, str]) -> Iterator[Batch]:
        from shared.csvfile.sheets import sheet_batches
        from shared.formats.excel import read_sheet

        params, given = self._params, self._given_kinds
        sheet = read_sheet(stream, params.sheet, self._limit)
        batches = list(sheet_batches(sheet, params.header, every_row=params.every_row, given=given))
        if sheet.epoch and batches:
            read = [batch.rows for batch in batches]
            dated = with_dates(read, sheet.epoch, given(read[0].schema.names))
            batches = [b._replace(rows=rows) for b, rows in zip(batches, dated, strict=True)]
        return self._text(batches, where | {"sheet": sheet.name})

    def _given_kinds(self, names: list[str]) -> dict[str, Kind]:
        """For each of a file's columns that `types` names."""
        renames, given = self._params.columns, {}
        for name, text in self._params.types.items():
            if own := matching(renames.get(matching(name, list(renames)) or "", name), names):
                given[own] = parse_column(name, text).kind
        return given


def _others_csv(stream: IO[bytes], params: CopyParameters) -> Iterator[TextBatch]:
    """Without what a spreadsheet saves below the rows, or around a value."""
    read = read_csv(
        stream,
        params.encoding,
        params.delimiter,
        has_header=params.header,
        every_row=params.every_row,
        shows_quotes=True,
    )
    for batch in read if params.every_row else without_notes_at_end(read):
        yield batch._replace(rows=without_text_formulas(batch.rows))


@contextmanager
def _on_disk(stream: IO[bytes], *, is_needed: bool) -> Iterator[IO[bytes]]:
    """Parquet and Excel are read from the end, and a packed stream unpacks again at each seek."""
    if not is_needed:
        yield stream
        return
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(stream, file)
        file.seek(0)
        yield file
