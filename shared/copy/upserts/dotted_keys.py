"""As numbers, the keys 1.1 and 1.10 are one. As sections or versions, they are two."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import origin_of
from shared.data.column_types import type_text
from shared.data.columns import Column
from shared.errors import PermanentError

_FRACTION = r"^\d+\.(?P<decimals>\d*[1-9]\d*)$"


def refuse_dotted_key(
    key: Column, spellings: list[str], earlier: Column | None, batches: Iterable[pa.RecordBatch]
) -> None:
    """For a key whose type is inferred. Amounts have either fixed decimals, or no last zero."""
    fewest = [earlier.scale] if earlier and earlier.scale else []
    padded: list[str] = []
    for rows in batches:
        for field in (f for f in rows.schema if f.name in spellings and origin_of(f) == "csv"):
            texts = rows.column(field.name)
            texts = texts.filter(pc.match_substring_regex(texts, _FRACTION))
            lengths = pc.binary_length(pc.extract_regex(texts, _FRACTION).field("decimals"))
            fewest += [pc.min(lengths).as_py()] * bool(len(texts))
            padded += pc.unique(texts.filter(pc.ends_with(texts, "0")))[:100].to_pylist()
    for text in (text for text in padded if len(text.partition(".")[2]) > min(fewest)):
        raise PermanentError(
            f"The key {key.name} has {text}, which as a number is the same key as "
            f"{text.rstrip('0')}. If its values are codes, set types to {key.name}=text and start "
            f"with no table. If they are numbers, set it to {key.name}={type_text(key)}."
        )
