"""The one transaction in which a load's staged rows reach its table."""

from shared.copy.model import Chunk, Load, Target, Written
from shared.copy.sinks.sql_keys import (
    has_repeated_key,
    new_rows,
    refuse_merged_keys,
    refuse_padded_keys,
    same_key,
)
from shared.copy.sinks.sql_lost_rows import KeptRows
from shared.copy.sinks.sql_receipts import LoadRecords, Maker
from shared.copy.sinks.sql_refused_rows import StagedRows, first_refused
from shared.copy.sinks.sql_staging import CHUNK_ROWS, ROW, StagingTable
from shared.copy.sinks.sql_stale_rows import drop_stale_rows
from shared.copy.sinks.sql_tables import (
    can_adopt,
    create_table,
    fit_table,
    made_constraint,
    read_target,
)
from shared.copy.sinks.sql_twins import refuse_twins
from shared.errors import ConflictError, PermanentError
from shared.sql.base import Database, DuplicateKeyError, RefusedError


class TableCommit:
    records = LoadRecords

    def __init__(
        self, database: Database, table: str, load: Load, chunks: list[Chunk], rows: int
    ) -> None:
        self._database, self._bulk, self._table = database, database.bulk, table
        self._load, self._chunks, self._rows = load, chunks, rows
        self._quoted = database.quote(table)
        self._records = self.records(database, table)
        self._staging = StagingTable(database, table, load)
        self._names = [column.name for column in load.columns]
        self._empties, self._same_key = load.empties, same_key(database, load.key)

    def run(self, state: bytes) -> Written:
        load = self._load
        try:
            with self._database.transaction():
                written = self._publish(None)
                self._records.save_load(load.stream, load.id, load.number, written, state)
        except RefusedError as error:
            cause = self._other_key(error) or self._name_the_row(error)
            raise PermanentError(f"{cause} Nothing was written.") from None
        return written

    def _name_the_row(self, error: RefusedError) -> str:
        rows = StagedRows(
            self._database, self._staging.quoted, self._load, self._chunks, self._rows
        )
        found = first_refused(rows, self._publish)
        return f"{self._table} refuses {found}" if found else str(error)

    def _other_key(self, error: RefusedError) -> str | None:
        """The cause, if a table that Copy made for one key is now loaded by another, or by none."""
        if not (isinstance(error, DuplicateKeyError) and self._bulk.exists(self._table)):
            return None
        key = self._bulk.primary_key(self._table) if self._records.maker() else []
        if not key or (self._load.mode == "upsert" and set(self._load.key) <= set(key)):
            return None
        return (
            f"{self._table} was made with the primary key ({', '.join(key)}), which this load "
            f"would repeat. Upsert with key={','.join(key)}. To change the key, alter the table's "
            "primary key, or drop the table so that the next run loads it afresh."
        )

    def _publish(self, through: int | None) -> Written:
        """`through` is the last staged row to take, in a trial that looks for a refused one."""
        self._bulk.lock(f"lakefeed {self._bulk.full_name(self._table)}")
        self._bulk.lock(f"lakefeed {self._load.stream}")
        self._check_is_next()
        self._records.forget_dropped_table()
        return self._fill(through)

    def _fill(self, through: int | None) -> Written:
        if not (self._rows or self._empties or self._load.creates_empty):
            return Written(0)
        target = read_target(self._database, self._table)
        if target and (self._empties or self._load.mode == "upsert"):
            self._bulk.lock_table(self._table)
        if target and not target.made_by and self._rows:  # While it still has its own rows.
            self._respell_timestamps(target)
        if target and self._empties:
            self._empty()
        if self._rows:
            self._count_back()
        if self._shape_table(target) or not self._rows:
            return Written(self._rows)
        return self._deliver(target, through)

    def _respell_timestamps(self, target: Target) -> None:
        for column in (each for each in target.columns if each.name in self._names):
            is_key = self._load.mode == "upsert" and column.name in self._load.key
            self._bulk.respell_timestamps(self._staging.name, self._table, column, is_key=is_key)

    def _count_back(self) -> None:
        self._staging.keep_only(self._chunks)
        if (staged := self._bulk.count(self._staging.name)) != self._rows:
            raise PermanentError(
                f"{self._rows:,} rows were staged, but the database now has {staged:,} of them. "
                "Nothing was written. Run again."
            )

    def _deliver(self, target: Target | None, through: int | None) -> Written:
        is_merge = self._load.mode == "upsert" and self._bulk.has_rows(self._table)
        if target:
            self._bulk.refuse_conversions(self._staging.name, self._table, self._load.columns)
        superseded = self._drop_superseded(target, is_merge) if self._load.mode == "upsert" else 0
        if through is not None:
            self._bulk.change(f"DELETE FROM {self._staging.quoted} WHERE {ROW} > {through:d}")
        is_whole = self._write(target, self._rows - superseded, is_merge)
        if through is None and not is_whole and self._is_a_table():
            raise PermanentError(
                f"{self._table} did not keep all of the {self._rows - superseded:,} rows: a "
                "trigger or a rule of its own skips, diverts or deletes some. Nothing was written. "
                "Leave those rows out of the source, or delete them in a later step."
            )
        return Written(self._rows - superseded, superseded)

    def _is_a_table(self) -> bool:
        """A view need not show the rows that it is given."""
        return self._database.object_type(self._table) == "table"

    def _check_is_next(self) -> None:
        load, last = self._load, self._records.last_load(self._load.stream)
        if (last and last.load_id) != load.previous or (last and last.load_number >= load.number):
            raise ConflictError("Another load of this stream has committed meanwhile.")

    def _empty(self) -> None:
        if self._bulk.has_rows(self._table):
            if self._load.starts_afresh or self._load.spares_others:
                self._check_all_rows_are_ours()
            if others := list(filter(self._bulk.has_rows, self._bulk.cascades(self._table))):
                raise PermanentError(
                    f"Emptying {self._table} would delete or change rows of {', '.join(others)}, "
                    "through a foreign key. Give key, to upsert instead."
                )
            self._database.clear(self._table)
            if self._bulk.has_rows(self._table) and self._is_a_table():
                raise PermanentError(
                    f"{self._table} can't be emptied: a trigger or a rule of its own keeps some "
                    "rows. Nothing was written. Give key, to upsert instead."
                )
        self._records.note_emptied()

    def _check_all_rows_are_ours(self) -> None:
        last = self._records.last_load(self._load.stream)
        has_more = self._bulk.count(self._table) > (last.delivered if last else 0)
        if (has_more and self._load.starts_afresh) or self._records.others_have_delivered(
            self._load.stream, self._load.follows
        ):
            raise PermanentError(
                f"{self._table} also has rows from elsewhere, which can't be told from this "
                "copy's, or this date's. Give key to upsert. To drop all its rows instead, empty "
                "it first or run once with mode=replace."
            )

    def _shape_table(self, target: Target | None) -> bool:
        """True if the staging table has become the table, rows and all."""
        if not self._load.columns:
            return False
        is_adopted = False
        maker = self._records.maker() if target else Maker(owner=self._load.owner)
        if target:
            fit_table(self._database, self._table, self._load, target)
        else:
            is_adopted = (
                self._rows > 0
                and can_adopt(self._database, self._load, target)
                and self._bulk.adopt(
                    self._staging.name, self._table, ROW, made_constraint(self._load)
                )
            )
            if not is_adopted:
                create_table(self._database, self._table, self._load)
        if maker:
            untyped = [name for name in maker.untyped if name not in self._names]
            untyped += [column.name for column in self._load.columns if column.kind == "null"]
            self._records.save_maker(Maker(owner=maker.owner, untyped=untyped))
        return is_adopted

    def _drop_superseded(self, target: Target | None, is_merge: bool) -> int:
        staging, key = self._staging.quoted, self._bulk.listed(self._load.key)
        has_repeats = has_repeated_key(self._database, staging, self._load)
        if target is None or target.made_by:
            refuse_padded_keys(self._database, staging, self._table, self._load)
        else:
            if has_repeats:
                refuse_merged_keys(self._database, staging, self._table, self._load, self._chunks)
            for column in self._load.columns:
                if is_merge and column.name in self._load.key:
                    self._bulk.respell_keys(self._staging.name, self._table, column)
        if is_merge:
            refuse_twins(self._database, self._staging, self._table, self._load)
        stale = 0
        if is_merge and self._load.version_column:
            joined = f"{staging} s JOIN {self._quoted} t ON {self._same_key}"
            stale = drop_stale_rows(self._database, self._staging, self._table, joined, self._load)
        for name, chunks in self._load.lacking.items():
            self._keep_values(name, chunks)
        if not has_repeats:
            return stale
        return stale + self._bulk.change(
            f"DELETE FROM {staging} WHERE {ROW} IN (SELECT {ROW} FROM (SELECT {ROW}, ROW_NUMBER() "
            f"OVER (PARTITION BY {key} ORDER BY {ROW} DESC) AS n FROM {staging}) d WHERE n > 1)"
        )

    def _keep_values(self, column: str, chunks: list[int]) -> None:
        """Rows whose file lacks a column take its value from the table, or from another file."""
        staging, key = self._staging.quoted, self._bulk.listed(self._load.key)
        name, numbers = self._database.quote_column(column), ", ".join(f"{n:d}" for n in chunks)
        lacks = f"{ROW} / CAST({CHUNK_ROWS} AS bigint) IN ({numbers})"
        latest = (
            f"(SELECT {key}, {name} FROM (SELECT {key}, {name}, ROW_NUMBER() OVER (PARTITION BY "
            f"{key} ORDER BY {ROW} DESC) AS {ROW} FROM {staging} WHERE NOT ({lacks})) d "
            f"WHERE {ROW} = 1)"
        )
        for source in (self._quoted, latest) if column not in self._load.key else ():
            update = f"UPDATE {staging} AS s SET {name} = t.{name} FROM {source} t"
            if self._database.dialect == "tsql":
                update = f"UPDATE s SET {name} = t.{name} FROM {staging} s, {source} t"
            self._bulk.change(f"{update} WHERE {self._same_key} AND s.{lacks}")

    def _write(self, target: Target | None, rows: int, is_merge: bool) -> bool:
        """Whether the table kept every row."""
        if target is None:  # It has just been made, so it has no trigger.
            return self._insert(target, is_merge) == rows
        kept = KeptRows(self._database, self._staging.quoted, self._table, self._load)
        with self._bulk.refusing_replacements(self._table):
            updated = self._update() if is_merge else 0
            inserted = self._insert(target, is_merge)
        self._bulk.check_constraints()
        is_miscounted = updated + inserted != rows
        is_skipped = kept.missed_an_update(is_miscounted) if is_merge else is_miscounted
        return not (is_skipped or kept.lacks_some(inserted))

    def _insert(self, target: Target | None, is_merge: bool) -> int:
        source = f"{self._staging.quoted} s"
        if is_merge:
            source = new_rows(self._database, self._staging.quoted, self._table, self._load)
        # Sorting is slow, and matters only to what someone else's table does with each row.
        in_order = self._database.dialect == "sqlite" or (target and not target.made_by)
        with self._bulk.identity_insert(self._table, self._names) as clause:
            return self._bulk.change(
                f"INSERT INTO {self._quoted} ({self._bulk.listed(self._names)}) {clause} "
                f"SELECT {self._bulk.listed(self._names, 's.')} FROM {source}"
                + (f" ORDER BY s.{ROW}" if in_order else "")
            )

    def _update(self) -> int:
        fixed = [*self._load.key, *self._bulk.identities(self._table)]
        names = [self._database.quote_column(name) for name in self._names if name not in fixed]
        if not names:
            return 0
        changes, staging = ", ".join(f"{n} = s.{n}" for n in names), self._staging.quoted
        if self._database.dialect == "tsql":
            joined = f"{self._quoted} t JOIN {staging} s ON {self._same_key}"
            return self._bulk.change(f"UPDATE t SET {changes} FROM {joined}")
        return self._bulk.change(
            f"UPDATE {self._quoted} AS t SET {changes} FROM {staging} s WHERE {self._same_key}"
        )
