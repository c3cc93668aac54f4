"""NULL and \\N, as SQL Server's tools, MySQL and PostgreSQL export a null.

Outside a column of text they are nulls. That proves an export's spelling, which then holds in its
text too. A word in quotes is another spelling, as that is how an export tells the text from a null.
This imports pyarrow.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import is_marked, marked, origin_of
from shared.data.column_texts import text_bytes
from shared.data.columns import Column

NULL_WORDS = ("NULL", r"\N")
_SHOWN_QUOTED = [f'="{word}"' for word in NULL_WORDS]
# A search that starts at a quote would stop at nearly every cell.
_QUOTED_SEARCHES = {word: re.compile(re.escape(f'{word}"').encode()).search for word in NULL_WORDS}


def may_have_null_words(texts: pa.Array, words: Sequence[str] = NULL_WORDS) -> bool:
    """Far quicker than a search of the values."""
    data = bytes(text_bytes(texts))
    return b"N" in data and any(word.encode() in data for word in words)


def may_spell_nulls(field: pa.Field, texts: pa.Array) -> bool:
    return takes_null_words(field) and may_have_null_words(texts)


def words_in_quotes(field: pa.Field) -> Sequence[str]:
    """Those that its file had in quotes."""
    return NULL_WORDS if is_marked(field, "quoted_nulls") else ()


def takes_null_words(field: pa.Field) -> bool:
    return origin_of(field) == "csv" and not is_marked(field, "no_null_words")


def without_null_words(texts: pa.Array, words: Sequence[str] = NULL_WORDS) -> pa.Array:
    """With a null for each of them."""
    if not words or not may_have_null_words(texts, words):
        return texts
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(words)), None, texts)


def split_null_words(field: pa.Field, texts: pa.Array) -> tuple[pa.Array, Counter[str]]:
    """Of text that has no nulls: its other values, and how often it has each spelling of null."""
    others = without_null_words(texts)
    if not others.null_count:
        return texts, Counter()
    counts = pc.utf8_trim_whitespace(texts.filter(others.is_null())).value_counts().to_pylist()
    return others.drop_null(), Counter({_spelt(field, c["values"]): c["counts"] for c in counts})


def with_nulls(
    field: pa.Field, texts: pa.Array, column: Column, proved: Collection[str]
) -> pa.Array:
    """The values as this column is to take them."""
    if not takes_null_words(field):
        return texts
    words = [word for word in NULL_WORDS if column.kind != "text" or _spelt(field, word) in proved]
    return without_null_words(texts, words)


def _spelt(field: pa.Field, word: str) -> str:
    return f'"{word}"' if is_marked(field, "quoted_nulls") else word


def quotes_shown(block: bytes, delimiter: str) -> bytes:
    """Rows of CSV with ="NULL" for each cell "NULL", since no parser tells what was in quotes."""
    if b'"' not in block or not delimiter.isascii():
        return block
    inside = rf"[^{re.escape(delimiter)}\r\n]"
    for word, search in _QUOTED_SEARCHES.items():
        if word[0].encode() in block and search(block):
            cell = f'"{re.escape(word)}"'
            pattern = f"{cell}(?<!{inside}{cell})(?!{inside})"
            block = re.sub(pattern.encode(), f'"=""{re.escape(word)}"""'.encode(), block)
    return block


def as_written(line: str) -> str:
    """A row from before `quotes_shown`."""
    for word in NULL_WORDS:
        line = line.replace(f'"=""{word}"""', f'"{word}"')
    return line


def with_quotes_marked(field: pa.Field, texts: pa.Array) -> tuple[pa.Field, pa.Array]:
    """After `quotes_shown`. Beside a word in quotes, one without them can only be a null."""
    quoted = pc.index_in(texts, pa.array(_SHOWN_QUOTED))
    if quoted.null_count == len(quoted):
        return field, texts
    words = pa.array(NULL_WORDS).take(quoted)
    return marked(field, "quoted_nulls"), pc.coalesce(words, without_null_words(texts))
