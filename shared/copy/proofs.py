"""What a stream has learnt from its values, which later loads may rely on."""

from pydantic import BaseModel

from shared.data.dates import DateOrder
from shared.data.numbers import DecimalMark


class Proofs(BaseModel):
    """What a stream's values have shown of how they are written. Its dates share these."""

    decimal_marks: dict[str, set[DecimalMark]] = {}
    date_orders: dict[str, set[DateOrder]] = {}
    """By column. One that has had both settles nothing."""
    date_styles: dict[str, set[str]] = {}
    """How the files that proved an order spelt their dates."""
    years_last: set[str] = set()
    """The columns that have shown that a date like 25/03/14 ends with its year."""
    units: dict[str, str] = {}
    """The currency or unit of each column of numbers that has had one."""
    quantities: set[str] = set()
    """The columns that have had a number which is no code, such as 2.5 or -1."""
    null_words: set[str] = set()
    words_as_text: dict[str, str] = {}
    """Each such word that was loaded as text for want of a proof, with a column that has it."""

    def learn(self, later: "Proofs") -> None:
        for name in Proofs.model_fields:
            setattr(self, name, getattr(self, name) | getattr(later, name))
