"""For `allow_rounding`: the nearest value that a column keeps. A half goes away from zero."""

from datetime import datetime, timedelta
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from math import isfinite
from struct import pack, unpack

from shared.data.columns import Column, second_decimals
from shared.data.dates import parse_time_of_day
from shared.data.fitting import is_single
from shared.data.value_format import ValueFormat

_EXACT = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)


def rounded(text: str, column: Column, value_format: ValueFormat) -> str | None:
    """As programs write it. None if rounding is not what the value needs."""
    try:
        if column.kind == "float":
            number = float(value_format.number(text))
            nearest = unpack("f", pack("f", number))[0] if is_single(column) else number
            return repr(nearest) if isfinite(nearest) else None
        if column.kind == "integer" or (column.kind == "decimal" and column.scale is not None):
            return f"{_to_scale(value_format.number(text), column.scale or 0):f}"
        if column.kind == "datetime":
            return _timestamp(value_format.timestamp(text), column)
        if column.kind == "time" and (timestamp := parse_time_of_day(text)):
            day, _, time = _timestamp(timestamp, column).partition("T")
            return time if day == timestamp[:10] else None
    except (ValueError, OverflowError):
        pass
    return None


def _to_scale(number: Decimal, scale: int) -> Decimal:
    return _EXACT.quantize(number, Decimal(1).scaleb(-scale))


def _timestamp(timestamp: str, column: Column) -> str:
    seconds = Decimal(timestamp[17:])
    if column.declared == "smalldatetime":
        seconds = _to_scale(seconds / 60, 0) * 60
    elif column.declared == "datetime":
        seconds = _to_scale(_to_scale(seconds * 300, 0) / 300, 3)
    else:
        seconds = _to_scale(seconds, second_decimals(column))
    whole = datetime.fromisoformat(timestamp[:16]) + timedelta(seconds=int(seconds))
    return whole.isoformat() + f"{seconds % 1:f}"[1:]
