"""What a CSV file's cells mean, where its bytes don't say: by the parameters, or by its writer."""

from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from shared.convert.csv_batches import without_guards
from shared.convert.csv_text import CsvForm
from shared.copy.parameters import CopyParameters
from shared.csvfile.batches import TextBatch, read_csv
from shared.data.batches import marked, visible
from shared.data.null_words import NULL_WORDS, without_null_words
from shared.data.tidying import without_text_formulas

_TWINS = (
    "Lakefeed has written these very bytes more than once, and this file has been moved or copied "
    "since, so nothing tells which it is."
)


class CsvMeaning:
    """`forms` are those with which Lakefeed wrote the file's bytes. If they disagree, that is
    asked about only at a cell which it would change."""

    def __init__(
        self,
        params: CopyParameters,
        forms: list[CsvForm],
        form_in_place: Callable[[], CsvForm | None],
        ask: Callable[[str], None],
    ) -> None:
        if any(form != forms[0] for form in forms) and (placed := form_in_place()) in forms:
            forms = [form for form in forms if form == placed]
        self._params, self._forms, self._ask = params, forms, ask
        self._as_tables = [form for form in forms if params.delimiter in (None, form.delimiter)]

    def read_own(self, stream: IO[bytes]) -> Iterator[TextBatch] | None:
        """None for a file that is to be read like anyone else's."""
        if not self._as_tables or self._params.header is False:
            return None
        return self._own_batches(stream, self._delimiter(stream))

    def as_meant(self, batch: TextBatch) -> TextBatch:
        rows = batch.rows
        if visible(rows).num_columns == 1:
            is_empty = pc.equal(rows.column(0), "")
            if is_empty.true_count and self._is_empty_null():
                nulls = pc.if_else(is_empty, None, rows.column(0))
                rows = rows.set_column(0, rows.schema.field(0), nulls)
        return batch._replace(rows=without_guards(rows, self._is_guard))

    def _delimiter(self, stream: IO[bytes]) -> str:
        first, *others = sorted({form.delimiter for form in self._as_tables})
        if others:
            stream.seek(0)
            # A header with quotes fits both only if it is one name, which both read alike.
            if b'"' not in (header := stream.readline()) and b"," in header:
                self._ask(f"{_TWINS} One had tabs, and one commas. Set delimiter to one of them.")
        return first

    def _own_batches(self, stream: IO[bytes], delimiter: str) -> Iterator[TextBatch]:
        spellings = {form.may_spell_nulls for form in self._as_tables}
        if len(spellings) > 1 and self._params.null_in_text is not None:
            spellings = {self._params.null_in_text}
        has_words = spellings == {True}
        for batch in read_csv(stream, None, delimiter, every_row=True, shows_quotes=has_words):
            if has_words:
                yield batch._replace(rows=without_text_formulas(batch.rows))
                continue
            (*fields, number), columns = batch.rows.schema, batch.rows.columns
            if len(spellings) > 1 and any(map(_has_null_word, columns[:-1])):
                self._ask(
                    f"{_TWINS} In one, {' or '.join(NULL_WORDS)} was text, and in another it may "
                    "have meant null. Set null_in_text to false for text, or to true for null."
                )
            fields = [marked(field, "no_null_words") for field in fields]
            yield batch._replace(rows=pa.record_batch(columns, pa.schema([*fields, number])))

    def _is_empty_null(self) -> bool:
        if choice := self._params.quoted_empty:
            return choice == "null"
        if len(answers := {form.quotes_nulls for form in self._as_tables}) > 1:
            self._ask(
                f'{_TWINS} In one, "" was a null, and in another it was empty text. Set '
                "quoted_empty to null or to text."
            )
        return answers == {True}

    def _is_guard(self, cell: str) -> bool:
        if choice := self._params.formula_guards:
            return choice == "remove"
        if len(answers := {form.has_guards for form in self._forms}) != 1:
            self._ask(
                f"The value {cell[:40]} starts with ', as a formula does that was guarded for "
                f"spreadsheets. {_TWINS + ' ' if answers else ''}Set formula_guards to remove if "
                "it is a guard, or to keep if the ' is data."
            )
        return answers == {True}


def _has_null_word(texts: pa.Array) -> bool:
    return bool(without_null_words(texts).null_count > texts.null_count)
