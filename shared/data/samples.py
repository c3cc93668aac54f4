"""The first rows that a step sent to a table or a procedure, which have no version to go by."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from shared.redaction import redact_record
from shared.wording import shortened

SAMPLE_ROWS = 20
_SAMPLE_BYTES = 30_000
_LONGEST_CELL = 200

Sample = list[dict[str, str | None]]


def sample_of(rows: Iterable[Mapping[str, Any]]) -> Sample:
    """As short texts, with our secrets masked."""
    sample: Sample = []
    room = _SAMPLE_BYTES
    for row in islice(rows, SAMPLE_ROWS):
        texts = redact_record({name: _text(value) for name, value in row.items()})
        cells = {name: text and shortened(text, _LONGEST_CELL) for name, text in texts.items()}
        if (room := room - len(to_json(cells))) < 0:
            break
        sample.append(cells)
    return sample


def _text(value: Any) -> str | None:
    plain = to_jsonable_python(value, bytes_mode="hex", fallback=str)
    return plain if plain is None or isinstance(plain, str) else to_json(plain).decode()
