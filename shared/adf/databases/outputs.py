"""A result's rows, as ADF's activities put them in their output."""

import re
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from shared.data.columns import Column
from shared.sql.results import Results

_CATALOG = re.compile(r'(?i)\b(information_schema|sys[]"]?\.|sysobjects|pg_(tables|class|catalog))')
_OUR_TABLE = re.compile(r"\blakefeed_(loads|stage_\w+)\b")
_SPARE_ZEROS = re.compile(r"(?:\.0+|(\.\d*[1-9])0+)(?=[Z+-]|$)")


class AdfResults(Results):
    def gather(
        self, columns: list[Column], cursor: Any, most: int | None = None, sql: str = ""
    ) -> None:
        """Our own tables are left out of a listing, or a ForEach over it would copy them."""
        is_listing = _CATALOG.search(sql) and "lakefeed_" not in sql.lower()
        self.sets.append([])
        while rows := cursor.fetchmany(most or 1000):
            if is_listing:
                rows = [row for row in rows if not any(map(_OUR_TABLE.search, map(str, row)))]
            self.add([(each.name,) for each in columns], [formatted_row(columns, r) for r in rows])
            if most and rows:
                return


def formatted_row(columns: list[Column], row: Sequence[Any]) -> list[Any]:
    return [v if v is None else _value(c, v) for c, v in zip(columns, row, strict=True)]


def _value(column: Column, value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if column.kind in ("date", "datetime") or isinstance(value, date):
        text = value.isoformat() if isinstance(value, date) else value.removesuffix("+00:00")
        text = _SPARE_ZEROS.sub(r"\1", text) if "T" in text else f"{text}T00:00:00"
        return text if re.search(r"[+-]\d\d:\d\d$", text) else f"{text}Z"
    if column.kind == "uuid" or isinstance(value, UUID):
        return str(value).lower()
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if column.kind == "decimal":
        return Decimal(value)
    return bool(value) if column.kind == "boolean" else value
