"""Parse records that look like the ones before them straight into fixed slots.

Most large files repeat one shape. A `Template` of that shape is parsed without building a dict,
and its columns need no look-up and no type check. msgspec checks every record against it, and a
run with anything else in it is parsed the ordinary way, so a template changes only the speed.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec

from shared.data.flattening import Template
from shared.data.json_values import Number, encode, encode_lines, has_minus_zero
from shared.data.repeats import (
    is_written_alike,
    may_have_lost_a_key,
    parse_strictly,
    try_lines_strictly,
)

_MAX_LESSONS = 8
_MAX_KEYS = 500
_MAX_DEPTH = 16
_EXACT_TYPES = (str, int, bool)
_NOT_FOR_A_FIELD = re.compile(r'["\\\x00-\x1f]')


class Learner:
    """Parses runs of records, and learns from those that its template doesn't fit."""

    def __init__(self, open_arrays: bool) -> None:
        self._open_arrays = open_arrays
        self._lessons: list[list[Any]] = []
        self._decoders: dict[str, Callable[[bytes], list[Any]]] = {}
        self._hits = self._misses = 0

    def array(self, data: bytes) -> Any:
        return self._try("array", data) or self._learn(parse_strictly(data))

    def lines(self, data: bytes) -> Any:
        return self._try("lines", data) or self._learn(try_lines_strictly(data))

    def _try(self, layout: str, data: bytes) -> list[Any] | None:
        is_paying = self._misses <= _MAX_LESSONS + self._hits // 2
        if not self._decoders or not is_paying:
            return None
        try:
            records = self._decoders[layout](data)
        except (ValueError, RecursionError) as error:
            self._misses += isinstance(error, msgspec.ValidationError)
            return None
        encoded = encode(records) if layout == "array" else encode_lines(records)
        if not is_written_alike(data, encoded) and (
            has_minus_zero(data) or may_have_lost_a_key(data, encoded)
        ):
            self._misses += 1
            return None
        self._hits += 1
        return records

    def _learn(self, records: list[Any] | None) -> list[Any] | None:
        if records and len(self._lessons) < _MAX_LESSONS:
            self._lessons.append(records)
            shape = self._type_of(list(chain(*self._lessons)), 0)
            self._decoders = {}
            if isinstance(shape, type) and issubclass(shape, Template):
                self._decoders = {
                    "array": msgspec.json.Decoder(_list_of(shape), float_hook=Number).decode,
                    "lines": msgspec.json.Decoder(shape, float_hook=Number).decode_lines,
                }
        return records

    def _type_of(self, values: list[Any], depth: int) -> Any:
        kinds = set(map(type, values))
        kind = kinds.pop() if len(kinds) == 1 and depth < _MAX_DEPTH else None
        if kind is dict:
            return self._template_of(values, depth)
        if kind is list and self._open_arrays and depth:
            return _list_of(self._type_of(list(chain(*values)), depth + 1))
        return kind if kind in _EXACT_TYPES else Any

    def _template_of(self, objects: list[dict[str, Any]], depth: int) -> Any:
        keys = list(dict.fromkeys(chain(*objects)))
        if len(keys) > _MAX_KEYS or _NOT_FOR_A_FIELD.search("".join(keys)):
            return Any
        types = [self._type_of([each.get(key) for each in objects], depth + 1) for key in keys]
        if all(kind is Any for kind in types):  # With no field required, it would swallow `{}`.
            return Any
        names = [f"field{number}" for number in range(len(keys))]
        return msgspec.defstruct(
            "Template",
            [
                (name, kind, msgspec.UNSET if kind is Any else msgspec.NODEFAULT)
                for name, kind in zip(names, types, strict=True)
            ],
            bases=(Template,),
            namespace={"kinds": [kind if kind in _EXACT_TYPES else None for kind in types]},
            rename=dict(zip(names, keys, strict=True)),
            kw_only=True,
            gc=False,
        )


def _list_of(element: Any) -> Any:
    return list[element]
