"""The columns that a load writes, from what it read, what its stream knew, and its target."""

from dataclasses import replace

from shared.copy.model import Copy, Load, Target
from shared.copy.proved_formats import ProvedFormats
from shared.copy.reading import PartRead
from shared.data.column_types import named_type, plain_column, type_text
from shared.data.columns import Column
from shared.data.day_numbers import ask_about_days
from shared.data.names import given_for, matching, tidy_name
from shared.data.profiles import Profile
from shared.data.widening import as_text, wider, with_more_decimals
from shared.data.wrappers import ROOT, is_envelope, is_from_wrapper
from shared.errors import PermanentError, UsageError


class LoadColumns:
    """`columns` is what the load writes, and `sources` gives each one's names in the spool."""

    def __init__(
        self,
        copy: Copy,
        load: Load,
        reads: list[PartRead],
        remembered: list[Column],
        target: Target | None,
        formats: ProvedFormats,
    ) -> None:
        self._params, self._load, self._reads, self._target = copy.params, load, reads, target
        self._is_ours = target is None or (target.made_by or "").startswith(f"{copy.pipeline}/")
        self._whole_digits = {column.name: column.whole_digits or 0 for column in remembered}
        self._formats = formats
        self._files = [file for read in reads for file in read.layouts]
        self.sources: dict[str, list[str]] = {}
        self.added: list[str] = []
        self.ignored: list[str] = []
        self.outgrown: list[str] = []
        self.may_reject = bool(target or self._params.types)
        known = target.columns if target else remembered
        self._settled = [*self._params.types, *(c.name for c in known if c.kind != "null")]
        self._reads_files = copy.params.source_address.holds_files and not copy.extension
        self._is_sql = copy.params.target_address.kind == "sql" and not copy.extension
        self._upserts_files = self._reads_files and self._is_sql and load.mode == "upsert"
        found = self._found(known)
        self.columns = [c for each in found if (c := self._placed(each, known))]
        formats.settle(self.columns)
        self._refuse_renamed_columns(remembered)
        self.columns += self._absent(remembered, known)
        if target and not self._is_ours:
            order = [column.name for column in known]
            self.columns.sort(key=lambda c: order.index(c.name) if c.name in order else len(order))
        self.key = [self._named(name, "key") for name in self._params.key] if self.columns else []
        self._check()

    def _found(self, known: list[Column]) -> list[Column]:
        profile = Profile(decimal_mark=self._params.decimal_mark)
        renames = self._renames([column.name for column in known])
        for alias, name in renames.items():
            self.sources.setdefault(name, []).append(alias)
        self._formats.share(self.sources, known)
        for read in self._reads:
            profile.merge(read.profile, renames)
        self.may_reject |= profile.may_reject()
        return profile.columns({column.name: column.kind for column in known})

    def _renames(self, known: list[str]) -> dict[str, str]:
        """One file's `Order ID` and another's `order_id` are one column, unless a file has both."""
        layouts = {frozenset(file.origins): file.origins for file in self._files}
        renames: dict[str, str] = {}
        for origins in layouts.values():
            for name in (name for name in origins if name not in renames):
                beside = set().union(*(own for own in layouts if name in own)) - {name}
                taken = beside | {renames[other] for other in beside if other in renames}
                free = [n for n in dict.fromkeys([*known, *renames.values()]) if n not in taken]
                is_saved = self._reads_files and origins[name] != "typed"
                new = tidy_name(name, beside) if is_saved else name
                renames[name] = matching(name, free) or self._filled_by(name, beside) or new
        return renames

    def _filled_by(self, name: str, beside: set[str]) -> str | None:
        """A wrapper's `store` fills that column of someone's table, if nothing else would."""
        if self._is_ours or not self._target or not is_from_wrapper(name):
            return None
        own = name.removeprefix(f"{ROOT}.")
        if is_envelope(own.split(".")) or any(
            matching(own, [n]) for n in (*beside, *self._params.key)
        ):
            return None
        return matching(
            own, [c.name for c in self._target.columns if not (c.has_default or c.generated)]
        )

    def _placed(self, found: Column, known: list[Column]) -> Column | None:
        old = next((column for column in known if column.name == found.name), None)
        given = given_for(found.name, self._params.types, self.sources)
        new = named_type(found.name, self._params.types[given], found) if given else found
        if old is None:
            return self._new_column(new, is_first=not known)
        if old.generated:
            return self._ignore(old)
        if self._target and not self._is_ours:
            return old
        if given and (self._target is None or self._load.empties):
            return new
        digits = self._whole_digits.get(old.name, 0)
        both = wider(replace(old, whole_digits=digits) if self._target else old, new)
        if both is None and self._target:  # The commit checks this against the table's values.
            both = with_more_decimals(old, new, digits)
        if both is None and not given:
            both = self._following(old, new)
        self.may_reject |= both is None
        if both is None and given:
            raise PermanentError(
                f"{old.name} is {old.declared} in the target, and can't become {new.declared}. "
                "Load it once with mode=replace, or change the table yourself."
            )
        self.outgrown += [old.name] * (both is None)
        return both or old

    def _following(self, old: Column, new: Column) -> Column | None:
        """The type for a column that a typed source has changed, if that loses nothing."""
        origins = {read.origins.get(n) for read in self._reads for n in self.sources[old.name]}
        is_typed = new.unsized or origins - {None} == {"typed"}
        if not is_typed or ({old.kind, new.kind} == {"integer", "float"} and not new.needs_float):
            return None  # pandas writes integers as floats if one is null.
        if self._load.empties:
            return new
        if matching(old.name, list(self._params.key)):
            return None
        if old.kind == "integer" and new.needs_float and (self._target or old.fits_float):
            return plain_column(old.name, "float")  # The commit checks a table's values.
        return as_text(old, new) if self._params.reload else None

    def _new_column(self, column: Column, *, is_first: bool) -> Column | None:
        rule = self._params.new_columns or ("add" if self._is_ours else "fail")
        if is_first:
            return column
        if rule == "ignore" or self._has_no_place(column.name):
            return self._ignore(column)
        if rule == "fail" and (place := self._place_for(column.name)):
            raise PermanentError(
                f"Can't tell whether {column.name}, which is beside the records, belongs in the "
                f"column {place} of {self._params.target}. If so, list the columns in `columns`, "
                f"with {place}={column.name}. If not, set new_columns to ignore."
            )
        if rule == "fail":
            raise PermanentError(
                f"The source has a column {column.name!r} that {self._params.target} lacks. Set "
                "new_columns to add or ignore, or choose and rename the columns with `columns`."
            )
        self.added.append(column.name)
        return replace(column, nullable=True)

    def _has_no_place(self, name: str) -> bool:
        """A wrapper's value is not wanted in someone's table that has no column for it."""
        if self._is_ours or self._params.new_columns or self._params.columns or not self._target:
            return False
        return is_from_wrapper(name) and not self._place_for(name)

    def _place_for(self, name: str) -> str | None:
        """An unfilled column that a wrapper's value may be meant for."""
        columns = self._target.columns if self._target and is_from_wrapper(name) else []
        unfilled = [c.name for c in columns if c.name not in self.sources]
        return matching(name.rpartition(".")[2], unfilled)

    def _ignore(self, column: Column) -> Column | None:
        self.ignored.append(column.name)
        return None

    def _refuse_renamed_columns(self, remembered: list[Column]) -> None:
        """Taken for a partial update, such a file would leave old values under the old name."""
        params, target = self._params, self._target
        if not self._upserts_files or params.new_columns:
            return
        in_table = {column.name for column in target.columns} if target else set()
        has_rows = target and not target.is_empty
        before = [column.name for column in remembered if has_rows and column.name in in_table]
        names = {alias: name for name, aliases in self.sources.items() for alias in aliases}
        for read in (file for file in self._files if file.rows):
            own = [names[name] for name in read.origins if name not in params.add_columns]
            gained = [name for name in own if name not in in_table and name not in before]
            lost = [name for name in before if name not in own and name not in params.add_columns]
            if gained and lost and read.has_header:
                where = (
                    f"in {params.target} too" if in_table.issuperset(lost) else "in the other files"
                )
                raise PermanentError(
                    f"A file has {', '.join(gained)} in place of {', '.join(lost)}, which would "
                    f"keep its old values. If that is a new name, rename the column {where}. "
                    "If it is another column, set new_columns to add."
                )
            before += [name for name in own if name not in before]

    def _absent(self, remembered: list[Column], known: list[Column]) -> list[Column]:
        """Columns that the stream wrote before, and that this load fills with nulls.

        In JSON an absent key is a null, and a SQL source's row is a whole one. A table's column
        that a file lacks is left alone, and a file that is replaced takes the source's columns.
        """
        before = {column.name for column in remembered} - self.sources.keys()
        is_whole = self._params.source_address.kind == "sql" and not self._params.columns
        if is_whole and self._target and self._load.mode == "upsert":
            may_be_null = (c for c in known if c.nullable and not (c.has_default or c.generated))
            return [column for column in may_be_null if column.name in before]
        origins = {origin for read in self._reads for origin in read.origins.values()}
        is_flat = any(read.has_header for read in self._reads)
        has_rows = any(read.rows for read in self._reads)
        upserts_json = self._upserts_files and any(f.rows and not f.has_header for f in self._files)
        if (
            origins
            and not upserts_json
            and (self._target or self._load.mode == "replace")
            and (is_flat or not self._target)
            and (has_rows or is_flat)
        ):
            return []
        return [
            replace(c, nullable=c.nullable or not self._target) for c in known if c.name in before
        ]

    def _named(self, name: str, parameter: str) -> str:
        names = [column.name for column in self.columns]
        if self._params.target_address.kind == "table":  # Its keys are paths into the record.
            return name
        if found := matching(name, names):
            return found
        raise UsageError(
            f"There is no column {name!r} (there are {', '.join(names)}). Correct `{parameter}`."
        )

    def _check(self) -> None:
        if not any(read.rows for read in self._reads):
            return
        for name in self._params.types:
            if self._params.target_address.kind != "table" and not self.ignored:
                self._named(name, "types")
        if not self.columns:
            raise PermanentError(f"None of the source's columns is in {self._params.target}.")
        if self._target is None:
            return
        written = {column.name for column in self.columns}
        for column in self._target.columns:
            if column.name not in written and not (
                column.nullable
                or column.has_default
                or column.generated
                or self._load.mode == "upsert"
            ):
                raise PermanentError(
                    f"{self._params.target} needs a value for {column.name}, which the source "
                    "lacks. Rename a column to it with `columns`, or add it with `add_columns`."
                )

    def refuse_day_numbers(self) -> None:
        """A column of dates that lost their format must not become one of numbers unasked."""
        found = {
            n: v for read in self._reads for n, v in read.facts.get("_day_numbers", {}).items()
        }
        for column in self.columns:
            examples = [found[name] for name in self.sources.get(column.name, []) if name in found]
            is_open = not matching(column.name, self._settled)
            if examples and is_open and column.kind in ("integer", "decimal"):
                raise PermanentError(ask_about_days(column.name, examples[0], type_text(column)))

    def inferred_fractional_keys(self) -> list[Column]:
        """Those that only their values make numbers."""
        is_inferred = self._is_ours and self._is_sql and self._params.exact_keys is not False
        return [
            column
            for column in self.columns
            if is_inferred and column.name in self.key and column.kind == "decimal" and column.scale
            if not matching(column.name, list(self._params.types))
        ]

    def chunks_lacking(self) -> dict[str, set[str]]:
        """Under upsert, the paths of those that lack each column. In JSON, that is a null."""
        lacking: dict[str, set[str]] = {}
        names = [c.name for c in self.columns if c.name in self.sources or self._upserts_files]
        for file in self._files if self._load.mode == "upsert" else []:
            if file.rows and file.has_header:
                for name in names:
                    if file.origins.keys().isdisjoint(self.sources.get(name, ())):
                        lacking.setdefault(name, set()).update(c.path for c in file.chunks)
        if self._target and not (self._target.made_by or self._target.is_empty):
            # Its defaults and constraints are for a column that a row doesn't name at all.
            for name in (c.name for c in self._target.columns if c.name in lacking):
                raise PermanentError(
                    f"Some of the files have the column {name} and some don't, which would empty "
                    "it in their rows. (JSON has every column, as an absent key is a null.) Load "
                    "them apart, or leave it out with `columns`."
                )
        return lacking
