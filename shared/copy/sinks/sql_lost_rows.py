"""Rows that a statement counts as written, but that the table's own code then does not keep."""

from shared.copy.model import Load
from shared.copy.sinks.sql_keys import new_rows, same_key
from shared.data.columns import Column
from shared.sql.base import Database
from shared.tsql.triggers import triggers_of


class KeptRows:
    """Make it just before the write. It reads the table only if a trigger could hide a loss."""

    def __init__(self, database: Database, staging: str, table: str, load: Load) -> None:
        self._database, self._bulk, self._load = database, database.bulk, load
        self._staging, self._table, self._quoted = staging, table, database.quote(table)
        self._triggers = triggers_of(database, table)
        self._before = None
        names = {column.name.lower() for column in load.columns}
        passed = any(each.runs_on_insert and each.passes_on for each in self._triggers)
        is_at_risk = any(each.may_lose_rows(names, are_passed_on=passed) for each in self._triggers)
        if is_at_risk and database.object_type(table) == "table":
            self._bulk.lock_table(table)
            self._before = self._bulk.count(table)

    def lacks_some(self, inserted: int) -> bool:
        """Whether a row of this load has gone. To delete older rows is the trigger's business."""
        if self._before is None:
            return False
        count = self._bulk.count(self._table)
        if count >= self._before + inserted:
            return False
        if self._load.mode == "upsert":
            return self._lacks_a_key()
        if count < inserted or not (columns := self._unchanged_columns()):
            return count < inserted
        names = ", ".join(f"c{n}" for n in range(len(columns)))
        values = ", ".join(f"{self._comparable('t', c)} AS c{n}" for n, c in enumerate(columns))
        both = (
            f"SELECT {values}, 1 AS n FROM {self._staging} t "
            f"UNION ALL SELECT {values}, -1 FROM {self._quoted} t"
        )
        return self._has_any(f"({both}) d GROUP BY {names} HAVING SUM(n) > 0")

    def missed_an_update(self, is_miscounted: bool) -> bool:
        """Of a merge. A trigger may skip an update that changes nothing."""
        if is_miscounted and self._lacks_a_key():
            return True
        # SQL Server counts the rows that a trigger is given, and only INSTEAD OF can skip one.
        may_be_skipped = is_miscounted and self._database.dialect != "tsql"
        if not (may_be_skipped or any(each.replaces_updates for each in self._triggers)):
            return False
        key, columns = self._load.key, self._unchanged_columns()
        differences = [self._differs(column) for column in columns if column.name not in key]
        joined = f"{self._staging} s JOIN {self._quoted} t ON {same_key(self._database, key)}"
        return bool(differences) and self._has_any(f"{joined} WHERE {' OR '.join(differences)}")

    def _lacks_a_key(self) -> bool:
        return self._has_any(new_rows(self._database, self._staging, self._table, self._load))

    def _unchanged_columns(self) -> list[Column]:
        """Those that hold in the table just what was staged."""
        numbered = self._bulk.identities(self._table)
        return [
            column
            for column in self._load.columns
            if column.name not in numbered
            and self._bulk.staged_type(column) == column.declared
            and not any(trigger.sets(column.name) for trigger in self._triggers)
        ]

    def _differs(self, column: Column) -> str:
        if self._database.dialect == "sqlite":
            return "t.{0} IS NOT s.{0}".format(self._database.quote_column(column.name))
        kept, staged = (self._comparable(alias, column) for alias in "ts")
        if self._database.dialect == "tsql":
            return f"EXISTS (SELECT {kept} EXCEPT SELECT {staged})"
        return f"{kept} IS DISTINCT FROM {staged}"

    def _comparable(self, alias: str, column: Column) -> str:
        """Some types have no equality, and the two tables' collations may conflict."""
        name = f"{alias}.{self._database.quote_column(column.name)}"
        if self._database.dialect != "tsql":
            return f"CAST({name} AS text)"
        if column.kind in ("text", "json"):
            return f"CAST({name} AS nvarchar(max)) COLLATE DATABASE_DEFAULT"
        return f"CAST({name} AS varbinary(max))" if column.kind == "binary" else name

    def _has_any(self, rows: str) -> bool:
        return bool(self._bulk.values(self._database.limited(f"SELECT 1 AS one FROM {rows}", 1)))
