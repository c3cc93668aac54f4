"""CSV and JSON Lines as a target."""

import gzip
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.convert.csv_batches import CsvLines
from shared.convert.csv_text import OwnCsv, WrittenCsv
from shared.convert.own_csv import note_own, note_place
from shared.copy.model import Copy, Load
from shared.copy.sinks.file_names import FileNames
from shared.copy.spool import ahead
from shared.data.batches import WHOLE_RECORD
from shared.data.column_texts import cell_texts, json_texts, text_bytes
from shared.data.columns import Column
from shared.data.json_values import to_json
from shared.data.null_words import may_spell_nulls, words_in_quotes
from shared.errors import PermanentError
from shared.wording import count_of

DELIMITERS = {"csv": ",", "tsv": "\t"}
_GZIP_LEVEL = 4  # Within a tenth of the default's size, in a third of its time.


class TextFiles:
    def __init__(self, copy: Copy, names: FileNames, load: Load) -> None:
        self._columns, self._is_gzipped = load.columns, names.is_gzipped
        self._lake, self._csv = names.place.lake, None
        self._written: dict[str, OwnCsv] = {}
        if names.format in DELIMITERS:
            guard = copy.params.formulas == "guard"
            self._csv = CsvLines(DELIMITERS[names.format], guard=guard)

    def columns(self) -> list[Column]:
        return self._columns

    def begin(self, path: str) -> None:
        """A text file has no schema to share."""

    def write(self, out: IO[bytes], path: str, batches: Iterator[pa.RecordBatch]) -> None:
        names = [column.name for column in self._columns]
        packed = self._is_gzipped and gzip.GzipFile("", "wb", _GZIP_LEVEL, out, mtime=0)
        with packed or nullcontext(out) as plain:
            file = WrittenCsv(plain)
            if self._csv:
                file.write(self._csv.header(names))
            for lines in ahead(self._lines(batch.select(names)) for batch in batches):
                file.write(lines)
        if self._csv:
            self._written[path] = OwnCsv(file, self._csv.form())
            note_own(self._written[path])

    def end(self) -> None:
        for path, own in self._written.items():
            note_place(own, self._lake, path)

    def output(self) -> dict[str, Any]:
        guarded, nulls = (self._csv.guarded, self._csv.nulls_quoted) if self._csv else (0, 0)
        notes = [f"{count_of(guarded, 'formula')} got a ' in front."] * bool(guarded)
        notes += [f'{count_of(nulls, "null")} became "", as there is one column.'] * bool(nulls)
        output = {"formulas_guarded": guarded, "nulls_quoted": nulls, "note": " ".join(notes)}
        return {name: value for name, value in output.items() if value}

    def _lines(self, rows: pa.RecordBatch) -> memoryview:
        if self._csv is None:
            return json_lines(rows)
        if any(map(may_spell_nulls, rows.schema, rows.columns)):
            self._csv.note_null_words()
        texts = list(map(cell_texts, rows.schema, rows.columns))
        return self._csv.rows(texts, list(map(words_in_quotes, rows.schema)))


def json_lines(rows: pa.RecordBatch) -> memoryview:
    values = {
        field.name: json_texts(field, array)
        for field, array in zip(rows.schema, rows.columns, strict=True)
    }
    whole = values.pop(WHOLE_RECORD, None)
    pieces: list[Any] = []
    for name, texts in values.items():
        pieces += [f"{',' if pieces else '{'}{to_json(name)}:", texts]
    if whole is None:
        pieces.append("}")
    else:
        pieces.append(_members_after(whole) if pieces else whole)
    lines = pc.binary_join_element_wise(
        *pieces, "\n", "", null_handling="replace", null_replacement="null"
    )
    return text_bytes(lines)


def _members_after(records: pa.Array) -> pa.Array:
    """Each record's text, to follow the added columns in one object."""
    if pc.starts_with(records, "{").true_count < len(records):
        raise PermanentError("With flatten=false, add_columns needs records that are objects.")
    members = pc.utf8_replace_slice(records, 0, 1, ",")
    return pc.if_else(pc.equal(records, "{}"), "}", members)
