"""What one file or load proves of how values are written counts for the others too."""

from shared.copy.file_proofs import formats_of, learn_formats, lend_formats, proved_by
from shared.copy.model import Copy, Load
from shared.copy.proofs import Proofs
from shared.copy.reading import PartRead
from shared.data.columns import Column
from shared.data.null_words import NULL_WORDS
from shared.data.seen import Seen
from shared.data.short_years import century_for
from shared.errors import PermanentError

_PARAMETER_OF = dict.fromkeys(("integer", "decimal", "float"), "decimal_mark")
_PARAMETER_OF |= dict.fromkeys(("date", "datetime"), "date_order")


class ProvedFormats:
    """It tells the profiles of `reads` what is known, and keeps `proofs` for the next load."""

    def __init__(
        self, copy: Copy, load: Load, reads: list[PartRead], before: Proofs, paths: list[str]
    ) -> None:
        self._copy, self._params, self.proofs = copy, copy.params, Proofs()
        self._profiles, self._paths = [read.profile for read in reads], paths
        self._files: dict[str, list[Seen]] = {}
        self._opposites: dict[tuple[str, str], list[Seen]] = {}
        self.proofs.learn(before)
        if _leaves_no_earlier_row(copy, load):
            self.proofs.units, self.proofs.words_as_text = {}, {}
        self._earlier_words = dict(self.proofs.words_as_text)
        for read in reads:
            self.proofs.null_words.update(
                read.profile.shown_null_words(), read.facts.get("_null_words", [])
            )
        self._tell_null_words()

    def share(self, sources: dict[str, list[str]], known: list[Column]) -> None:
        """Learns from a load's files, and tells those whose own values prove nothing."""
        proofs = self.proofs
        fractional = {c.name for c in known if c.kind == "float"}
        fractional |= {c.name for c in known if c.kind == "decimal" and c.scale}
        given = {name for name in _PARAMETER_OF.values() if getattr(self._params, name)}
        for name, aliases in sources.items():
            files = [seen for each in self._profiles for n in aliases if (seen := each.seen.get(n))]
            self._files[name] = files
            self._learn(name, files, given)
            if any(seen.settled(self._params.decimal_mark).is_quantity for seen in files):
                proofs.quantities.add(name)
            for seen in files:
                seen.had_quantities = name in proofs.quantities or name in fractional
                if self._params.allow_mixed_units:
                    seen.guesses = {m: g._replace(currency="") for m, g in seen.guesses.items()}
        names = {alias: name for name, aliases in sources.items() for alias in aliases}
        for profile, path in zip(self._profiles, self._paths, strict=True):
            file = [(names[alias], seen) for alias, seen in profile.seen.items() if alias in names]
            lend_formats(proofs, file, given, path)

    def _learn(self, name: str, files: list[Seen], given: set[str]) -> None:
        """What earlier loads have proved stands, unless a parameter is given."""
        proved = proved_by(self.proofs).items()
        fixed = {parameter for parameter, each in proved if len(each.get(name, ())) == 1} - given
        for seen in files:
            learn_formats(self.proofs, name, seen, but=fixed)
            for parameter, known, own in formats_of(self.proofs, seen):
                if parameter in fixed and len(own) == 1 and own != known[name]:
                    self._opposites.setdefault((name, parameter), []).append(seen)

    def settle(self, columns: list[Column]) -> None:
        """A file that contradicts the others is to fail. In a column of text, no format matters."""
        for column in (column for column in columns if column.kind != "text"):
            files = self._files.get(column.name, [])
            self.proofs.null_words.update(*(seen.null_words for seen in files))
            self._mark_opposites(column)
            if _PARAMETER_OF.get(column.kind) == "decimal_mark":
                self._settle_unit(column.name, files)
            if _PARAMETER_OF.get(column.kind) == "date_order":
                self._settle_years(column.name, files)
        self._tell_null_words()

    def check_null_words(self, columns: list[Column]) -> None:
        """After `settle`, for a target with types. A proof must not come too late for its rows."""
        proofs = self.proofs
        if self._params.null_in_text is not None or self._copy.extension:
            proofs.words_as_text = {}
            return
        for word in sorted(proofs.null_words & set(self._earlier_words)):
            raise PermanentError(
                f"These files show that {word} is their spelling of null, but an earlier load "
                f"kept it as text, in the column {self._earlier_words[word]}. Set "
                "null_in_text=true, and load the earlier files or dates again with reload. If it "
                "is real text there, set null_in_text=false."
            )
        for column in (column for column in columns if column.kind == "text"):
            words = {word for seen in self._files.get(column.name, []) for word in seen.null_words}
            proofs.words_as_text |= dict.fromkeys(words - proofs.null_words, column.name)

    def _mark_opposites(self, column: Column) -> None:
        parameter, proofs = _PARAMETER_OF.get(column.kind, ""), self.proofs
        for seen in self._opposites.get((column.name, parameter), []):
            (now,) = seen.orders if parameter == "date_order" else seen.marks
            (before,) = proved_by(proofs)[parameter][column.name]
            seen.contradiction = (
                f"The column {column.name} has the {parameter.replace('_', ' ')} {now!r}, but "
                f"earlier loads had {before!r}, and read their ambiguous values so. Set the "
                f"parameter {parameter} if the change is meant, or correct the file."
            )

    def _settle_years(self, name: str, files: list[Seen]) -> None:
        params = self._params
        if self._copy.extension or params.source_address.kind == "api":  # ADF and rest_copy.
            return
        is_known = bool(params.date_order) or name in self.proofs.years_last
        for seen in files:
            seen.settle_years(name, century_for(name, params.year_cutoff), is_known=is_known)

    def _settle_unit(self, name: str, files: list[Seen]) -> None:
        is_allowed = self._params.allow_mixed_units
        before = None if is_allowed else self.proofs.units.get(name)
        units = {before} if before else set().union(*(seen.units for seen in files))
        if len(units) == 1:
            self.proofs.units[name] = min(units)
        for seen in files:
            if is_allowed:
                seen.currencies = set()
            elif seen.units and len(units | seen.units) > 1:
                own = min(seen.units - {before})
                where = "earlier loads had" if before else "other files have"
                as_text = f", set types to {name}=text and load the target again,"
                seen.contradiction = (
                    f"The column {name} is in {own}, but {where} {min(units - {own})}, and as "
                    f"numbers they look alike. Correct the file{as_text * bool(seen.currencies)} "
                    "or set allow_mixed_units if that is meant."
                )

    def _tell_null_words(self) -> None:
        words = self.proofs.null_words
        if self._params.null_in_text is not None:
            words = words.union(NULL_WORDS) if self._params.null_in_text else set()
        for profile in () if self._copy.extension else self._profiles:  # It has its own nulls.
            profile.null_words = words


def _leaves_no_earlier_row(copy: Copy, load: Load) -> bool:
    """Other dates' files stay in a target, and so do the rows that they have appended."""
    ends = copy.params.target + copy.params.source * (load.mode != "replace")
    return load.empties and "{run_" not in ends
