"""A load's columns and their formats, from what has been seen of each. This imports pyarrow."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa
from pydantic import BaseModel

from shared.data.columns import Column, Kind
from shared.data.dates import GivenOrder
from shared.data.guessing import NOTHING, TEXT
from shared.data.numbers import DECIMAL_MARKS, DecimalMark
from shared.data.seen import Seen
from shared.data.settling import AmbiguousError, settled_format
from shared.data.value_format import ValueFormat
from shared.data.widening import holding_both


class Profile(BaseModel):
    """Of one part, through `observe`, or of a whole load, through `merge`."""

    seen: dict[str, Seen] = {}
    decimal_mark: DecimalMark | None = None
    """For a column whose values don't show it."""
    null_words: set[str] = set()
    """The spellings of null that hold even in a column of text."""

    def observe(self, batch: pa.RecordBatch) -> None:
        for field, values in zip(batch.schema, batch.columns, strict=True):
            if field.name not in self.seen:
                self.seen[field.name] = Seen()
            self.seen[field.name].observe(field, values)

    def merge(self, other: "Profile", renames: Mapping[str, str] | None = None) -> None:
        """Add a part. It is settled first, as each file may write numbers in its own way."""
        for name, theirs in other.seen.items():
            ours = self.seen.setdefault((renames or {}).get(name, name), Seen())
            guess = ours.joined(theirs, self.decimal_mark)
            ours.guesses = dict.fromkeys(DECIMAL_MARKS, guess)
            ours.width = max(ours.width, theirs.width)
            ours.had_quantities |= theirs.had_quantities
            ours.is_json |= theirs.is_json
            ours.is_decimal |= theirs.is_decimal
            ours.has_empty_strings |= theirs.has_empty_strings
            if theirs.declared:
                ours.declare(theirs.declared)

    def columns(self, known: Mapping[str, Kind] | None = None) -> list[Column]:
        """All can hold nulls. A JSON null that only stands in for an object gets no column.

        `known` has the kinds that they were given before.
        """
        objects = {name[:at] for name in self.seen for at, c in enumerate(name) if c == "."}
        columns = []
        for name, seen in self.seen.items():
            kind = (known or {}).get(name, "null")
            guess = seen.settled(self.decimal_mark).beside(kind, had_quantities=seen.had_quantities)
            if seen.is_decimal and guess.kind in ("null", "integer"):
                guess = guess._replace(kind="decimal")
            elif guess == NOTHING and seen.has_empty_strings:
                guess = TEXT
            elif guess == NOTHING and seen.is_json and name in objects:
                continue
            found = replace(guess.column(name, seen.width), unsized=seen.is_decimal)
            if seen.declared:
                found = seen.declared if guess == NOTHING else holding_both(seen.declared, found)
            columns.append(replace(found, name=name))
        return columns

    def shown_null_words(self) -> set[str]:
        return set().union(*(seen.shown_null_words() for seen in self.seen.values()))

    def may_reject(self) -> bool:
        """Whether `fit` could refuse a value, even for the columns that were found."""
        return any(
            seen.has_lost_digits
            or seen.has_day_numbers
            or seen.contradiction
            or (seen.declared and seen.declared.dialect == "sqlite")
            for seen in self.seen.values()
        )

    def may_be_ambiguous(self) -> bool:
        """Whether a part has dates or numbers that nothing in their column says how to read."""
        return any(
            (seen.settled(None).is_local and (seen.has_short_years or not seen.orders))
            or (seen.guesses["."] != seen.guesses[","] and not seen.marks)
            for seen in self.seen.values()
        )

    def formats(
        self, mark: DecimalMark | None, order: GivenOrder | None
    ) -> Callable[[str], ValueFormat]:
        """How each column writes its values. `mark` and `order` count where it doesn't show."""
        has_commas = any(s.guesses[","].scale and s.marks == {","} for s in self.seen.values())

        def format_of(name: str) -> ValueFormat:
            seen = self.seen.get(name) or Seen()
            if seen.contradiction:
                raise AmbiguousError(seen.contradiction)
            return settled_format(
                name,
                seen.marks,
                seen.orders,
                sorted(seen.currencies),
                min(seen.marks) if len(seen.marks) == 1 else mark,
                order,
                expects_points=seen.is_json or not (seen.may_group_by_dots or has_commas),
                century=seen.century,
            )

        return format_of
