"""The decimal mark and the date order that each of a stream's columns has proved."""

from typing import TypeVar

from shared.copy.parameters import CopyParameters
from shared.data.columns import Column
from shared.data.dates import DateOrder
from shared.data.numbers import DecimalMark
from shared.data.profiles import Profile
from shared.data.seen import Seen

Choice = TypeVar("Choice")

_PARAMETER_OF = dict.fromkeys(("integer", "decimal", "float"), "decimal_mark")
_PARAMETER_OF |= dict.fromkeys(("date", "datetime"), "date_order")


class ProvedFormats:
    """`marks` and `orders` are by column. One that has had both settles nothing."""

    def __init__(
        self,
        params: CopyParameters,
        marks: dict[str, set[DecimalMark]],
        orders: dict[str, set[DateOrder]],
    ) -> None:
        self._params, self.marks, self.orders = params, dict(marks), dict(orders)
        self._opposites: dict[tuple[str, str], list[Seen]] = {}

    def share(self, profiles: list[Profile], sources: dict[str, list[str]]) -> None:
        """Learns from a load's files, and tells those whose own values prove nothing."""
        for name, aliases in sources.items():
            files = [seen for each in profiles for n in aliases if (seen := each.seen.get(n))]
            self._share(name, "decimal_mark", self.marks, [(seen, seen.marks) for seen in files])
            self._share(name, "date_order", self.orders, [(seen, seen.orders) for seen in files])
            for seen in files:
                seen.had_commas = "," in self.marks.get(name, ())

    def _share(
        self,
        name: str,
        parameter: str,
        proved: dict[str, set[Choice]],
        files: list[tuple[Seen, set[Choice]]],
    ) -> None:
        known, is_given = proved.get(name, set()), getattr(self._params, parameter)
        if len(known) == 1 and not is_given:
            opposites = [seen for seen, own in files if len(own) == 1 and own != known]
            self._opposites[name, parameter] = opposites
        elif known := known.union(*(own for _, own in files if len(own) == 1)):
            proved[name] = known
        for _, own in files if len(known) == 1 and not is_given else ():
            own.update(own or known)

    def mark_contradictions(self, columns: list[Column]) -> None:
        """So that their files fail. In a column of text, a value's format doesn't matter."""
        for column in columns:
            parameter = _PARAMETER_OF.get(column.kind, "")
            for seen in self._opposites.get((column.name, parameter), []):
                is_date = parameter == "date_order"
                (now,) = seen.orders if is_date else seen.marks
                (before,) = (self.orders if is_date else self.marks)[column.name]
                seen.contradiction = (
                    f"The column {column.name} has the {parameter.replace('_', ' ')} {now!r}, but "
                    f"earlier loads had {before!r}, and read their ambiguous values so. Set the "
                    f"parameter {parameter} if the change is meant, or correct the file."
                )
