"""A column of watermarks as numbers that sort as they do: `watermark.rank`, a batch at a time."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark import ceiling, rank
from shared.data.batches import NEVER_LOADED, WATERMARK, origin_of
from shared.data.settling import any_timestamp
from shared.errors import PermanentError, UsageError

RANK = pa.decimal128(38, 9)
_NUMBER = r"^-?\d{1,29}(\.\d{1,9})?$"
_TIMES = (pa.timestamp("us", "UTC"), pa.timestamp("us"))


def watermarks(rows: pa.RecordBatch) -> pa.Array:
    """Each row's, as text."""
    if WATERMARK not in rows.schema.names:
        return pa.nulls(rows.num_rows, pa.string())
    texts = rows.column(WATERMARK).cast(pa.string())
    is_json = origin_of(rows.schema.field(WATERMARK)) == "literal"
    return pc.utf8_trim(texts, '"') if is_json else texts


def row_ranks(rows: pa.RecordBatch) -> pa.Array:
    return ranks_of(watermarks(rows))[0]


def ranks_unless_new(rows: pa.RecordBatch, ranks: pa.Array) -> pa.Array:
    """Null for the rows that are sure to be new, so that none of them counts as too old."""
    if NEVER_LOADED not in rows.schema.names:
        return ranks
    return pc.if_else(rows[NEVER_LOADED].is_valid(), pa.scalar(None, RANK), ranks)


def highest_text(texts: pa.Array, ranks: pa.Array) -> str:
    return str(texts[pc.index(ranks, pc.max(ranks)).as_py()].as_py())


def refuse_local_dates(texts: pa.Array, name: str | None) -> None:
    """Excel saves ISO dates so. With no rank, the loaded rows among them would pass for new."""
    if len(dates := texts.drop_null()) > 1 and any_timestamp(date := dates[0].as_py()):
        raise PermanentError(
            f"A file has dates like {date} at {name}, so its new rows can't be told from loaded "
            "ones. Write them like 2026-03-01. If each file has only new rows, remove `watermark`."
        )


def highest_texts(texts: pa.Array, ranks: pa.Array, started: datetime) -> list[str]:
    """The batch's highest value, and its highest that is not in the future."""
    found = [highest_text(texts, ranks)]
    if (limit := ceiling(found[0], started)) is not None:
        believed = pc.if_else(at_most(ranks, limit), ranks, None)
        if believed.null_count < len(believed):
            found.append(highest_text(texts, believed))
    return found


def ranks_of(texts: pa.Array) -> tuple[pa.Array, set[bool]]:
    """Null for what is no number or time. With them, the kinds found: True is a time."""
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), RANK), set()
    if pc.all(pc.match_substring_regex(texts, _NUMBER)).as_py():
        return texts.cast(RANK), {False}
    for kind in _TIMES:
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind).cast(pa.int64()).cast(RANK), {True}
    distinct = texts.dictionary_encode()
    found = [_rank(text) for text in distinct.dictionary.to_pylist()]
    numbers = pa.array([each and each[1] for each in found], RANK)
    return numbers.take(distinct.indices), {each[0] for each in found if each}


def at_least(ranks: pa.Array, limit: Decimal | None) -> pa.Array:
    """True for a row with no watermark too."""
    if limit is None:
        return pa.repeat(True, len(ranks))
    return pc.greater_equal(ranks, pa.scalar(limit, RANK)).fill_null(True)


def at_most(ranks: pa.Array, limit: Decimal | None) -> pa.Array:
    """True for a row with no watermark too. None is below every rank."""
    if limit is None:
        return ranks.is_null()
    return pc.less_equal(ranks, pa.scalar(limit, RANK)).fill_null(True)


def _rank(text: str) -> tuple[bool, Decimal] | None:
    """One odd value must not stop the load."""
    with suppress(UsageError):
        is_time, number = rank(text)
        if number.adjusted() < 29 and -int(number.as_tuple().exponent) <= 9:
            return is_time, number
    return None
