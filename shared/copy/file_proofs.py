"""A decimal mark or a date order that one file proves serves the files that prove none."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from shared.copy.files.dated_names import YEAR_FIRST, day_of
from shared.copy.proofs import Proofs
from shared.data.dates import parse_timestamp
from shared.data.seen import Seen


def proved_by(proofs: Proofs) -> dict[str, dict[str, set[Any]]]:
    """For each format's parameter, what is proved of it by column."""
    return {"decimal_mark": proofs.decimal_marks, "date_order": proofs.date_orders}


def formats_of(proofs: Proofs, seen: Seen) -> Iterator[tuple[str, dict[str, set[Any]], set[Any]]]:
    """Each of `proved_by`, and what this column shows."""
    for parameter, proved in proved_by(proofs).items():
        yield parameter, proved, seen.marks if parameter == "decimal_mark" else seen.orders


def learn_formats(proofs: Proofs, name: str, seen: Seen, but: Collection[str] = ()) -> None:
    """From a file's column, but for some parameters."""
    for parameter, proved, own in formats_of(proofs, seen):
        if len(own) == 1 and parameter not in but:
            proved[name] = proved.get(name, set()) | own
    if seen.orders:
        proofs.date_styles[name] = proofs.date_styles.get(name, set()) | seen.date_styles
    if seen.date_ends.shows_year_last:
        proofs.years_last.add(name)


def lend_formats(
    proofs: Proofs, file: Sequence[tuple[str, Seen]], but: Collection[str], path: str
) -> None:
    """To a file's columns, unless they or its name show that it comes from elsewhere."""
    departures = {
        choice
        for name, seen in file
        for _, proved, own in formats_of(proofs, seen)
        if own and len(proved.get(name, ())) > 1
        for choice in proved[name] - own
    }
    days = set(map(day_of, YEAR_FIRST.finditer(path)))
    lone = [min(seen.some_dates) for _, seen in file if len(seen.some_dates) == 1]
    named = {o for o in ("dmy", "mdy") for d in lone if (parse_timestamp(d, o) or "")[:10] in days}
    shown = named.union(*(seen.orders for _, seen in file if named))
    for name, seen in file:
        seen.had_commas |= "," in proofs.decimal_marks.get(name, ())
        is_foreign = _differs(seen.date_styles, proofs.date_styles.get(name, set()))
        is_foreign |= bool(shown) and shown.isdisjoint(proofs.date_orders.get(name, ()))
        for parameter, proved, own in formats_of(proofs, seen):
            known = proved.get(name, set())
            is_barred = parameter in but or (is_foreign and parameter == "date_order")
            if len(known) == 1 and not (own or is_barred or known & departures):
                own.update(known)


def _differs(styles: set[str], known: set[str]) -> bool:
    """As 4/3/2026 does from 14/03/2026 in its padding, and from 14.3.2026 in its separator."""
    return any(
        styles & kind and known & kind and not styles & known & kind
        for kind in (set("/-."), set("01"))
    )
