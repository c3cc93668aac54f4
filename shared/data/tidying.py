"""Whole columns of text without what a spreadsheet or a typist added. This imports pyarrow."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import marked, origin_of
from shared.data.column_texts import rewrite_where, text_bytes
from shared.data.json_values import to_json
from shared.data.names import NO_BREAK_SPACES, tidy
from shared.data.null_words import with_quotes_marked

TEXT_FORMULA = r'^="([^"]*)"$'
"""A file that is meant for Excel says ="001", so that 001 stays text."""


def tidy_texts(field: pa.Field, texts: pa.Array) -> pa.Array:
    """Each value as `names.tidy` gives it."""
    if origin_of(field) == "literal":
        return rewrite_where(
            texts, pc.starts_with(texts, '"'), lambda t: to_json(tidy(json.loads(t)))
        )
    texts = pc.utf8_trim_whitespace(texts)
    if bytes(text_bytes(texts)).isascii():
        return texts
    texts = pc.replace_substring_regex(texts, NO_BREAK_SPACES, " ")
    return rewrite_where(texts, pc.not_equal(pc.utf8_normalize(texts, "NFC"), texts), tidy)


def without_blanks(field: pa.Field, texts: pa.Array) -> pa.Array:
    """With null in place of empty text."""
    blank = '""' if origin_of(field) == "literal" else ""
    return pc.if_else(pc.equal(texts, blank), None, texts)


def without_text_formulas(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A column that had one is marked as text."""
    for at, (field, texts) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        if pa.types.is_string(field.type) and b"=" in bytes(text_bytes(texts)):
            if not pc.starts_with(texts, '="').true_count:
                continue
            field, texts = with_quotes_marked(field, texts)
            bare = pc.replace_substring_regex(texts, TEXT_FORMULA, r"\1")
            field = field if bare.equals(texts) else marked(field, "only_text")
            rows = rows.set_column(at, field, bare)
    return rows
