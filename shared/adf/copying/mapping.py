"""Additional columns and mappings, applied to a source's rows or documents."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from shared.adf.copying.spec import CopyPlan
from shared.adf.copying.translator import ColumnRef, json_path
from shared.data.batches import WHOLE_RECORD, shown_name, text_field, typed_field, visible
from shared.data.column_types import plain_column
from shared.data.error_responses import is_failure_notice
from shared.data.json_values import text_of
from shared.data.names import matching
from shared.data.paths import VALUE_COLUMN, KeyPath, leaves, value_at
from shared.data.record_batches import batch_of_columns
from shared.errors import PermanentError
from shared.wording import suggestion

FILE_PATH, COLUMN_COPY = "$$FILEPATH", "$$COLUMN:"
_ABSENT = object()


def string_field(name: str) -> pa.Field:
    """ADF finds no types in text: it stays text until a mapping or the sink asks for another."""
    return typed_field(plain_column(shown_name(name), "text"), pa.string())


class Mapper:
    def __init__(
        self, plan: CopyPlan, file_path: str = "", partitions: Mapping[str, str] | None = None
    ) -> None:
        self._plan, self._mappings = plan, plan.translator.mappings
        self._added = dict(partitions or {}) | {
            column.name: file_path if column.value == FILE_PATH else column.value
            for column in plan.source.additional_columns
        }
        reference = plan.translator.collection_reference
        self._collection = json_path(reference) if reference else None
        self._documents = self._without_collection = 0
        self._meant = ""

    def rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = self._structured(visible(rows))
        for name, value in self._added.items():
            if name in rows.schema.names:
                raise _name_is_taken(name)
            if value.startswith(COLUMN_COPY):
                at = self._position(rows, ColumnRef(name=value.removeprefix(COLUMN_COPY)))
                rows = rows.append_column(rows.schema.field(at).with_name(name), rows.column(at))
            else:
                rows = rows.append_column(string_field(name), pa.repeat(value, rows.num_rows))
        if not self._mappings:
            return rows
        if self._plan.source.table:  # These entities may all lack a property that others have.
            for name in {".".join(each.source.keys) for each in self._mappings}:
                if not matching(name, rows.schema.names):
                    nulls = pa.nulls(rows.num_rows, pa.string())
                    rows = rows.append_column(text_field(name, "string"), nulls)
        return _renamed(rows, [(self._position(rows, m.source), m.name) for m in self._mappings])

    def documents(self, documents: list[Any]) -> pa.RecordBatch:
        self._documents += len(documents)
        pairs = [pair for each in documents for pair in self._elements(each)]
        if self._mappings:
            finders = {each.name: self._finder(each.source) for each in self._mappings}
            return batch_of_columns({n: [find(*p) for p in pairs] for n, find in finders.items()})
        records = [
            element if self._collection is None else self._with_added(element)
            for _, element in pairs
        ]
        sink = self._plan.sink
        if not (sink.files or sink.sql or sink.table) or (
            sink.format and sink.format.type == "Json"
        ):
            return batch_of_columns({WHOLE_RECORD: records})
        rows = list(map(_flattened, records))
        names = dict.fromkeys(name for row in rows for name in row)
        return batch_of_columns({shown_name(n): [row.get(n) for row in rows] for n in names})

    def note(self) -> str | None:
        """Once all the documents are mapped. An array may be optional, unless it is misspelt."""
        if not (count := self._without_collection):
            return None
        if count == self._documents and self._meant:
            reference = self._plan.translator.collection_reference
            raise PermanentError(f"Nothing is at the collectionReference {reference}.{self._meant}")
        return f"Documents with nothing at collectionReference, and so no rows: {count:,}."

    def _structured(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """An older dataset's `structure` names headerless columns, and chooses among others."""
        structure, names = self._plan.source.structure, rows.schema.names
        if not (structure and names):
            return rows
        if names[0] == "Prop_0":
            return _renamed(rows, list(enumerate(each.name for each in structure[: len(names)])))
        if self._mappings:
            return rows
        return _renamed(rows, [(self._position(rows, each), each.name) for each in structure])

    def _position(self, rows: pa.RecordBatch, wanted: ColumnRef) -> int:
        names, name = rows.schema.names, ".".join(wanted.keys)
        if name and (found := matching(name, names)):
            return int(names.index(found))
        if not name and 0 < wanted.ordinal <= len(names):
            return wanted.ordinal - 1
        raise PermanentError(
            f"The source has no column {name or wanted.ordinal} (it has {', '.join(names)}). "
            "Correct the mapping."
        )

    def _with_added(self, document: Any) -> Any:
        if not self._added:
            return document
        record = document if isinstance(document, dict) else {VALUE_COLUMN: document}
        added = {
            name: record.get(v.removeprefix(COLUMN_COPY)) if v.startswith(COLUMN_COPY) else v
            for name, v in self._added.items()
        }
        for name in added.keys() & record.keys():
            if text_of(record[name]) not in (None, text_of(added[name])):
                raise _name_is_taken(name)
        return record | added

    def _elements(self, document: Any) -> Iterator[tuple[Any, Any]]:
        """The document with each of its rows."""
        root = self._with_added(document)
        if self._collection is None:
            yield root, root
            return
        found = value_at(document, self._collection, _ABSENT)
        if found is _ABSENT:
            self._without_collection += 1
            if self._without_collection == 1:
                self._meant = _array_named_nearly(document, self._collection)
                is_saved = self._plan.source.files  # An API's error may be how its pages end.
                if is_saved and isinstance(document, dict) and is_failure_notice(document):
                    self._meant = " The file reports an error instead."
        elif found is not None:
            yield from ((root, each) for each in (found if isinstance(found, list) else [found]))

    def _finder(self, source: ColumnRef) -> Any:
        keys = source.keys
        if source.path.startswith("$") or (not source.path and source.name in self._added):
            return lambda root, _: value_at(root, keys)
        if source.path:
            return lambda _, element: value_at(element, keys)
        return partial(_by_name, source.name)


def _name_is_taken(name: str) -> PermanentError:
    return PermanentError(f"The source has a column {name}. Rename the additional one.")


def _array_named_nearly(document: Any, keys: KeyPath) -> str:
    holder = value_at(document, keys[:-1])
    members = holder.items() if isinstance(holder, dict) else ()
    return suggestion(keys[-1], (name for name, each in members if each and isinstance(each, list)))


def _flattened(record: Any) -> dict[str, Any]:
    row = {}
    for keys, value in leaves(record):
        if (name := ".".join(keys) or VALUE_COLUMN) in row:
            raise PermanentError(f"Two values would fill the column {name}. Map them by path.")
        row[name] = value
    return row


def _by_name(name: str, root: Any, element: Any) -> Any:
    """As a key, or as the name that flattening gives."""
    for value in (element, root):
        for keys in ((name,), tuple(name.split("."))):
            if (found := value_at(value, keys, _ABSENT)) is not _ABSENT:
                return found
    return None


def _renamed(rows: pa.RecordBatch, chosen: list[tuple[int, str]]) -> pa.RecordBatch:
    schema = pa.schema(rows.schema.field(at).with_name(name) for at, name in chosen)
    return pa.RecordBatch.from_arrays([rows.column(at) for at, _ in chosen], schema=schema)
