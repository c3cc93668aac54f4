"""A JSON file's records for a copy, whose one table must also hold what their wrapper says."""

from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

from shared.convert.records import RecordReader
from shared.convert.walk import RecordGroup
from shared.copy.parameters import CopyParameters
from shared.data.json_values import text_of
from shared.data.paths import (
    VALUE_COLUMN,
    KeyPath,
    Pattern,
    format_path,
    keys_of,
    parse_path,
    with_value,
)
from shared.data.survey import MAX_REPEATED_BYTES
from shared.data.wrappers import ROOT, is_data, is_envelope, may_be_one_record
from shared.errors import PermanentError

_NAMED = 3
_EXCERPT_CHARACTERS = 200


class JsonRecords:
    """Each record has its wrapper's values as members, so that any path can name them."""

    def __init__(self, stream: IO[bytes], params: CopyParameters, *, lines: bool) -> None:
        self._params = params
        self._reader = RecordReader(stream, params.records, lines=lines, encoding=params.encoding)
        paths = [*params.columns.values(), *params.key, *params.partition_key, params.watermark]
        self._named = {path.partition(".")[0] for path in paths if path}
        self._left_out: set[str] = set()
        self._has_loose_data = False

    def __iter__(self) -> Iterator[Any]:
        self._refuse_one_record()
        for group in self._reader.batches():
            if group.table:
                self._note_left_out(group)
            elif around := self._around(group.context):
                yield from (self._with(around, record) for record in group.records)
            else:
                yield from group.records
        self._refuse_losses()

    @property
    def note(self) -> str | None:
        names = ", ".join(sorted(self._left_out))
        is_news = names and not self._params.columns
        return f"Arrays left out beside the records: {names}." if is_news else None

    def _refuse_one_record(self) -> None:
        reader = self._reader
        if self._params.records or not reader.survey.arrays or reader.survey.is_keyed:
            return
        path = keys_of(reader.path)
        if path and may_be_one_record(reader.survey, path, self._params.key):
            raise PermanentError(
                f"Can't tell whether it is one record, or has its records at {reader.path}. Set "
                f"`records` to $ for a row for each file, or to {reader.path}."
            )

    def _around(self, context: dict[str, Any]) -> dict[str, Any]:
        """A mere envelope is left out, unless a parameter names it."""
        has_data = any(is_data(_keys(n), v) for n, v in context.items() if n.startswith(ROOT))
        around: dict[str, Any] = {}
        for name, value in context.items():
            keys = _keys(name)
            is_kept = has_data if keys[0] == ROOT else name.startswith("_key")
            if keys[0] in self._named or (is_kept and not self._params.columns):
                around = with_value(around, keys, value)
        return around

    def _with(self, around: dict[str, Any], record: Any) -> Any:
        if type(record) is list and self._params.columns:
            record = {str(position): value for position, value in enumerate(record)}
        elif type(record) is not dict:
            record = {} if record is None else {VALUE_COLUMN: record}
        joined = record | around
        if len(joined) == len(record) + len(around):
            return joined
        return record | {f"_{name}" if name in record else name: around[name] for name in around}

    def _note_left_out(self, group: RecordGroup) -> None:
        if group.table == (ROOT,):
            paths = (parse_path(row["path"]) for row in group.records)
            self._has_loose_data |= any(map(_is_missed, paths))
        elif group.records and _is_missed(group.table) and len(self._left_out) < _NAMED:
            self._left_out.add(format_path(group.table))

    def _refuse_losses(self) -> None:
        params, walk = self._params, self._reader.walk
        if walk.error and not params.allow_rejects:
            raise PermanentError(
                "The file reports an error beside its records, so some may be missing: "
                f"{(text_of(walk.error) or '')[:_EXCERPT_CHARACTERS]}. Have it exported again, or "
                "set allow_rejects to load those that it has."
            )
        is_wanted = ROOT in self._named or (self._has_loose_data and not params.columns)
        if walk.has_large_wrapper and is_wanted:
            raise PermanentError(
                f"The values around its records are over {MAX_REPEATED_BYTES // 1000} KB, which is "
                f"too much to repeat in each row as {ROOT}. Choose the records' own fields with "
                "`columns`, or set `records` to $ for a row for each file."
            )


def _is_missed(path: Pattern) -> bool:
    return not (is_envelope(path) or path[:1] in (("meta",), ("metadata",)))


@lru_cache(1000)
def _keys(column: str) -> KeyPath:
    return tuple("*" if key is None else key for key in parse_path(column))
