"""The type that holds the values of two others."""

from dataclasses import replace

from shared.data.column_types import (
    MAX_DIGITS,
    NANOSECONDS_SUFFIX,
    exact_digits,
    plain_column,
    roomy,
    text_size,
)
from shared.data.columns import Column, Kind, integer_range, second_decimals
from shared.data.fitting import is_single


def wider(old: Column, new: Column) -> Column | None:
    """`old`, widened as far as it must be to hold `new` too. None if no type holds both."""
    is_empty = new.kind == "null"
    if is_empty and not (old.kind == "text" and new.width):  # Text keeps a cell of spaces.
        both: Column | None = old
    else:
        both = new if old.kind == "null" else _holding(old, new)
    if both is None:
        return None
    return replace(
        both,
        name=old.name,
        nullable=old.nullable,
        has_default=old.has_default,
        generated=old.generated,
        width=new.width,
        whole_digits=_most_whole_digits(old, new),
        fits_us=new.fits_us or is_empty,
        fits_ns=new.fits_ns or is_empty,
        fits_float=(old.fits_float or old.kind == "null") and (new.fits_float or is_empty),
    )


def holding_both(one: Column, other: Column) -> Column:
    """A column for the values of both, whichever came first. At worst it is text."""
    if one.kind == "null":
        return other
    if other.kind == "null":
        return one
    # `wider` takes what was seen of its second column to stand for that column.
    first, second = (replace(each, whole_digits=None) for each in (one, other))
    both = wider(first, second) or wider(second, first)
    if both is None and all(each.fits_float or each.kind == "float" for each in (one, other)):
        both = plain_column(one.name, "float")
    elif both is None:
        sizes = text_size(one), text_size(other)
        both = plain_column(one.name, "text", None if None in sizes else max(filter(None, sizes)))
    widths = one.width, other.width
    return replace(
        both,
        width=None if None in widths else max(width or 0 for width in widths),
        fits_us=one.fits_us and other.fits_us,
        fits_ns=one.fits_ns and other.fits_ns,
        fits_float=one.fits_float and other.fits_float,
        needs_float=one.needs_float or other.needs_float,
    )


def with_more_decimals(old: Column, new: Column, whole_digits: int) -> Column | None:
    """As `wider`, for a table's column of numbers whose values need only these whole digits."""
    if not {old.kind, new.kind} <= {"integer", "decimal"}:
        return None
    return wider(replace(old, dialect="", whole_digits=whole_digits), new)


def as_text(old: Column, new: Column) -> Column | None:
    """The text that holds a column's exact numbers too, if `new` is text."""
    if old.kind not in ("integer", "decimal") or new.kind != "text" or new.unsized:
        return None
    return wider(replace(new, name=old.name, nullable=old.nullable), replace(old, width=None))


def _most_whole_digits(old: Column, new: Column) -> int | None:
    if old.whole_digits is None or (new.whole_digits is None and new.kind != "null"):
        return new.whole_digits
    return max(old.whole_digits, new.whole_digits or 0)


def _holding(old: Column, new: Column) -> Column | None:
    kinds = {old.kind, new.kind}
    if old.kind == "text" or kinds == {"binary"}:
        size = text_size(new) if old.kind == "text" else new.size
        holds = old.size is None or (size is not None and size <= old.size)
        holds &= old.is_postgres or old.encoding in ("utf-16-le", "utf-8", new.encoding)
        return old if holds else plain_column(old.name, old.kind, size)
    if kinds == {"integer"}:
        one, other = integer_range(old), integer_range(new)
        if one.start <= other.start and other.stop <= one.stop:
            return old
        return plain_column(old.name, "integer", max(5, len(str(max(one.stop, other.stop)))))
    if kinds <= {"integer", "decimal"}:
        return _wider_decimal(old, new)
    if kinds == {"float"}:
        return plain_column(old.name, "float") if is_single(old) and not is_single(new) else old
    if kinds == {"time"} or ("datetime" in kinds and kinds <= {"date", "datetime"}):
        return _wider_time(old, new)
    return old if len(kinds) == 1 else None


def _wider_decimal(old: Column, new: Column) -> Column | None:
    one, other = exact_digits(old), exact_digits(new)
    if one is None or other is None:
        return old if one is None else plain_column(old.name, "decimal")
    is_found = new.whole_digits is not None
    if is_found:  # Its precision has been rounded up, which is no reason to widen.
        other = new.whole_digits or 0, other[1]
    whole, scale = map(max, one, other)
    if old.kind == "decimal" and (whole, scale) == one:
        return old
    if whole + scale > MAX_DIGITS and old.whole_digits is not None and not old.dialect:
        whole = MAX_DIGITS - scale  # Its spare digits can go to the other side of the point.
        if whole < max(old.whole_digits, other[0]):
            return None
    if whole + scale > MAX_DIGITS:
        return None
    size = roomy(whole + scale) if is_found else whole + scale
    return plain_column(old.name, "decimal", size, scale)


def _wider_time(old: Column, new: Column) -> Column | None:
    if old.zoned != new.zoned:
        return None
    has, needs = (0 if c.kind == "date" else second_decimals(c) for c in (old, new))
    is_short = old.declared.endswith(NANOSECONDS_SUFFIX) and not (
        new.fits_ns or new.declared == old.declared
    )
    is_coarse = old.declared in ("datetime", "smalldatetime") and old.declared != new.declared
    if old.kind != "date" and needs <= has and not is_short and not is_coarse:
        return old
    kind: Kind = "time" if old.kind == "time" else "datetime"
    return plain_column(old.name, kind, None, max(has, needs), zoned=old.zoned)
