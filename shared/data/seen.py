"""What has been seen of one column's values, batch by batch. This imports pyarrow."""

import re
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shared.data import scanning
from shared.data.batches import is_marked, origin_of, unit_of
from shared.data.column_texts import cell_texts, plain_array
from shared.data.column_types import MAX_DIGITS, MICROSECONDS, column_of
from shared.data.columns import Column
from shared.data.dates import DateOrder
from shared.data.guessing import NANOSECOND_YEARS, NOTHING, TEXT, Guess
from shared.data.null_words import split_null_words, takes_null_words
from shared.data.numbers import DECIMAL_MARKS, FLOAT_DIGITS, DecimalMark
from shared.data.settling import currencies_used, marks_needed, orders_needed
from shared.data.short_years import Century, DateEnds
from shared.data.widening import holding_both

_LONGEST_VALUE = 400
_DAY_NUMBER_DIGITS = 5  # From 1927 to 2173.
_STYLES = {"/": "/", "-": "-", ".": r"\.", "0": r"\b0\d[-/.]", "1": r"\b\d[-/.]"}
# What could show a decimal mark, a date order or a currency: no word, and more than digits.
_TELLING = (
    r"^[\s(+−-]*(?:\d[\d\pZ'’]*(?:[.,/]|E\+|-\d\d?-|\)?\s*(?:\p{Sc}|\pL{2,3}\.?[\s)-]*$))|[.,]\d"
    r"|[A-Z]{0,2}\p{Sc}|(?:[A-Z]{3}|Rs\.?|kr\.?)[\s(-]*\d)"
)


class Seen(BaseModel):
    """One column of one part."""

    guesses: dict[DecimalMark, Guess] = {".": NOTHING, ",": NOTHING}
    """What its text needs, if this is the decimal mark."""
    marks: set[DecimalMark] = set()
    orders: set[DateOrder] = set()
    """Those without which some value is no number, or no date."""
    date_styles: set[str] = set()
    """Its dates' separators, with 0 if one is padded as in 03, and 1 if one is not."""
    some_dates: set[str] = set()
    """Two of them, if it has more than one."""
    date_ends: DateEnds = DateEnds()
    has_short_years: bool = False
    century: Century | None = None
    """Of its two-digit years, if not simply the usual one."""
    currencies: set[str] = set()
    stated_units: set[str] = set()
    """In a row of units below the header, or below those of a zip file's members."""
    null_words: dict[str, int] = {}
    """How often it has had each spelling of null."""
    width: int = 0
    is_json: bool = False
    has_semicolons: bool = False
    is_decimal: bool = False
    """Its source says so, but gives no size."""
    had_commas: bool = False
    """Its stream's other files have shown a decimal comma in it."""
    had_quantities: bool = False
    """Some file of its stream has shown that its numbers are no codes."""
    contradiction: str = ""
    """How its format is the opposite of the one that its stream has had."""
    declared: Column | None = None
    """What a typed source says of it."""
    has_empty_strings: bool = False
    has_short_numbers: bool = False
    """Such as 1.23457E+15."""
    has_dotted_codes: bool = False
    has_last_zeros: bool = False
    has_small_wholes: bool = False
    """Such as 12.500 and 950. No program writes both, unless its dots group thousands."""
    has_day_numbers: bool = False
    """One file has dates, and another such numbers as Excel keeps for them."""
    _untelling: set[str] = set()
    """Shapes that show no format. The search for one is slow even to compile."""

    def observe(self, field: pa.Field, values: pa.Array) -> None:
        origin = origin_of(field)
        if origin == "typed":
            self._typed(column_of(field), plain_array(values).drop_null())
            return
        self.is_json |= origin != "csv"
        self.is_decimal |= is_marked(field, "decimal")
        self.has_semicolons |= is_marked(field, "semicolons")
        self.stated_units |= {unit_of(field)} - {""}
        if is_marked(field, "only_text"):
            self._add(TEXT)
        values = values.drop_null()
        texts = cell_texts(field, values)
        self.width = scanning.longest(texts, self.width)
        if origin == "literal":
            is_string = pc.starts_with(values, '"')
            if not self._is_text:
                self._add(scanning.guess_literals(values.filter(pc.invert(is_string))))
            texts = texts.filter(is_string)
        is_csv = origin == "csv"
        if takes_null_words(field):
            texts, words = split_null_words(field, texts)
            self.null_words = dict(words + Counter(self.null_words))
        self._texts(texts, is_csv=is_csv, from_file=is_csv or is_marked(field, "from_file"))
        if is_csv and self.guesses["."].scale and scanning.has_dotted_codes(field.name, texts):
            self.has_dotted_codes = True
            self._add(TEXT)

    def _typed(self, column: Column, values: pa.Array) -> None:
        if column.kind == "text" and pa.types.is_string(values.type):
            self.width = scanning.longest(values, self.width)
            self._note_formats(values)
            column = replace(column, width=self.width)
        elif column.kind in ("date", "datetime"):
            column = _with_units(column, values)
        elif column.kind in ("integer", "float"):
            column = _with_float_facts(column, values)
        column = replace(column, nullable=True, has_default=False, generated=False)
        self.declare(column)

    def declare(self, column: Column) -> None:
        self.declared = holding_both(self.declared, column) if self.declared else column

    def _texts(self, texts: pa.Array, *, is_csv: bool, from_file: bool) -> None:
        if not self._is_text:
            self.has_empty_strings |= pc.min(pc.binary_length(texts)).as_py() == 0
            count, texts = len(texts), _filled(texts, trim=from_file)
            self.has_empty_strings |= not is_csv and len(texts) < count
            if len(texts):
                self._guess(texts, is_csv=is_csv, from_file=from_file)
        if self._is_text:  # It may yet go to a column of numbers or dates, less a few rejects.
            self._note_formats(texts)

    def _guess(self, texts: pa.Array, *, is_csv: bool, from_file: bool) -> None:
        first = texts[0].as_py()
        if pc.max(pc.binary_length(texts)).as_py() > _LONGEST_VALUE:
            self._add(TEXT)
        elif is_csv and first.lower() in ("true", "false"):
            self._add(scanning.guess_booleans(pc.ascii_lower(texts)))
        elif from_file and scanning.is_numeric(first):
            shapes = scanning.number_shapes(texts)
            self._note_numbers(texts, shapes)
            self._note_thousands(texts, shapes)
            guess, has_marks = None, any("." in shape or "," in shape for shape in shapes)
            for mark in DECIMAL_MARKS:
                if guess is None or has_marks:
                    guess = scanning.guess_numbers(texts, shapes, mark, is_json=False)
                if not is_csv and guess != TEXT:  # JSON has numbers, so a string may be an id.
                    guess = guess._replace(is_doubtful=True, is_sure=False)
                self.guesses[mark] |= guess
        else:
            self._add(guess := scanning.guess_timestamps(texts, only_iso=not from_file))
            if guess.is_local:
                self._note_dates(texts)
                self.has_short_years |= any(
                    "1111" not in each for each in scanning.shapes_of(texts)
                )
            if len(self.orders) > 1:
                self._add(TEXT)

    def _note_formats(self, texts: pa.Array) -> None:
        if (shapes := scanning.few_shapes(texts)) and shapes <= self._untelling:
            return
        is_telling = pc.match_substring_regex(texts, _TELLING)
        if not is_telling.true_count:
            self._untelling = shapes or set()
        else:
            texts = pc.utf8_trim_whitespace(texts.filter(is_telling))
            self._note_dates(texts)
            is_amount = pc.match_substring_regex(texts, r"^\D{0,9}[\d\pZ'’.,eE+-]{1,60}\D{0,9}$")
            self._note_numbers(texts, scanning.number_shapes(texts.filter(is_amount)))

    def _note_dates(self, texts: pa.Array) -> None:
        dates = scanning.numeric_dates(texts)
        self.orders |= orders_needed(dates)
        self.date_ends = self.date_ends.adding(dates)
        self.some_dates = set(sorted({*self.some_dates, *dates[:2]})[:2])
        joined = " ".join(dates)
        self.date_styles |= {style for style, sign in _STYLES.items() if re.search(sign, joined)}

    def _note_thousands(self, texts: pa.Array, shapes: list[str]) -> None:
        if self.marks:
            return
        self.has_small_wholes |= any(re.fullmatch(r"\D*1{1,3}\D*", shape) for shape in shapes)
        if not self.has_last_zeros and any("." in shape for shape in shapes):
            self.has_last_zeros = pc.match_substring_regex(texts, r"\.\d\d0\D*$").true_count > 0

    def _note_numbers(self, texts: pa.Array, shapes: list[str]) -> None:
        if not self.has_short_numbers and any("E+" in shape for shape in shapes):
            self.has_short_numbers = len(scanning.lost_digits(texts)) > 0
        self.marks |= marks_needed(shapes)
        self.currencies |= currencies_used(shapes)

    def _add(self, guess: Guess) -> None:
        self.guesses = {mark: so_far | guess for mark, so_far in self.guesses.items()}

    @property
    def _is_text(self) -> bool:
        return set(self.guesses.values()) == {TEXT}

    @property
    def has_lost_digits(self) -> bool:
        """Beside fractions, a number such as 1.5E+12 is a measurement, and no id cut short."""
        guess = self.settled(None)
        is_measure = guess.kind == "float" or guess.scale > 0 or guess.whole_digits > MAX_DIGITS
        return self.has_short_numbers and not (self.is_json or self.declared or is_measure)

    @property
    def may_group_by_dots(self) -> bool:
        is_grouped = self.has_last_zeros and self.has_small_wholes
        return self.has_semicolons or self.had_commas or is_grouped

    @property
    def units(self) -> set[str]:
        """Its one currency, or else its stated unit. `fit` rejects a mix within one file."""
        return self.currencies if len(self.currencies) == 1 else self.stated_units

    def settle_years(self, name: str, century: Century | None, *, is_known: bool) -> None:
        """`is_known` says that a parameter or another file has shown where its year stands."""
        self.century = century
        if not is_known and self.date_ends.suggests_year_first:
            self.contradiction = self.date_ends.question(name)

    def shown_null_words(self) -> set[str]:
        """Those that stand among numbers or dates, or fill the column. One alone may be a name."""
        kind = self.settled(None).column("", 0).kind
        if kind == "text" or (kind == "null" and self.has_empty_strings):
            return set()
        return {word for word, count in self.null_words.items() if kind != "null" or count > 1}

    def settled(self, mark: DecimalMark | None) -> Guess:
        """If nothing settles the decimal mark, `fit` will fail, so either will do."""
        return self.guesses[min(self.marks) if len(self.marks) == 1 else mark or "."]

    def joined(self, part: "Seen", mark: DecimalMark | None) -> Guess:
        """As it would be had the cleaner of the two been loaded first."""
        one, other = self.settled(mark), part.settled(mark)
        for dates, numbers in ((one, other), (other, one)):
            if dates.kind in ("date", "datetime") and numbers.whole_digits == _DAY_NUMBER_DIGITS:
                self.has_day_numbers = True
                return dates
        if one.is_whole and other.is_whole and "integer" in (one.kind, other.kind):
            return one.as_integer() | other.as_integer()
        return one | other


def _filled(texts: pa.Array, *, trim: bool) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts) if trim else texts
    lengths = pc.binary_length(texts)
    return texts if pc.min(lengths).as_py() else texts.filter(pc.greater(lengths, 0))


def _with_units(column: Column, values: pa.Array) -> Column:
    if not len(values):
        return replace(column, fits_us=True, fits_ns=True)
    if pa.types.is_string(values.type):
        guess = scanning.guess_timestamps(values, only_iso=False)
        fits_us = guess != TEXT and guess.scale <= MICROSECONDS
        return replace(column, fits_us=fits_us, fits_ns=guess != TEXT and guess.fits_ns)
    fits_ns = all(year in NANOSECOND_YEARS for year in scanning.years_of(values))
    return replace(column, fits_us=getattr(values.type, "unit", "") != "ns", fits_ns=fits_ns)


def _with_float_facts(column: Column, values: pa.Array) -> Column:
    if pa.types.is_integer(values.type):
        ends = (abs(end.as_py() or 0) for end in pc.min_max(values).values())
        return replace(column, fits_float=max(ends) < 10**FLOAT_DIGITS)
    values = values.cast(pa.float64())
    values = pc.abs(values.filter(pc.is_finite(values)))
    has_fraction = pc.not_equal(values, pc.floor(values)).true_count > 0
    return replace(column, needs_float=has_fraction or (pc.max(values).as_py() or 0) >= 2**63)
