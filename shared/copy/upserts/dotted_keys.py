"""As numbers, the keys 1.1 and 1.10 are one. As sections or versions, they are two."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import origin_of
from shared.data.column_texts import cell_texts
from shared.data.column_types import type_text
from shared.data.columns import Column
from shared.errors import PermanentError

_FRACTION = r"^\d+\.(?P<decimals>\d*[1-9]\d*)$"


def refuse_dotted_key(
    key: Column, spellings: list[str], known: list[str], batches: Iterable[pa.RecordBatch]
) -> list[str]:
    """For a key whose type is inferred. Amounts have either fixed decimals, or no last zero.

    Gives the next load's `known`: the value with the fewest decimals, and one with a last zero.
    """
    examples = list(known)
    for rows in batches:
        for field in (f for f in rows.schema if f.name in spellings and origin_of(f) != "typed"):
            texts = pc.ascii_trim_whitespace(cell_texts(field, rows.column(field.name)))
            texts = texts.filter(pc.match_substring_regex(texts, _FRACTION))
            lengths = pc.binary_length(pc.extract_regex(texts, _FRACTION).field("decimals"))
            texts = texts.take(pc.sort_indices(lengths))
            padded = texts.filter(pc.ends_with(texts, "0"))
            examples += [*texts[:1].to_pylist(), *padded[-1:].to_pylist()]
    examples.sort(key=_decimals)
    shortest, longest_padded = examples[:1], [t for t in examples if t.endswith("0")][-1:]
    for text in (text for text in longest_padded if _decimals(text) > _decimals(shortest[0])):
        raise PermanentError(
            f"The key {key.name} has {text}, which as a number is the same key as "
            f"{text.rstrip('0')}. If its values are codes, set types to {key.name}=text and start "
            f"with no table. If they are numbers, set it to {key.name}={type_text(key)}."
        )
    return [*shortest, *longest_padded]


def _decimals(text: str) -> int:
    return len(text.partition(".")[2])
