"""The cases that are more than one copy: `events`, `institutes`, TOML steps and a factory."""

import re
from functools import partial
from pathlib import Path

from shared.monitor.watermarks import WatermarkChange, change_watermarks
from shared.runs import ledger
from tests.model import targets
from tests.model.cases import COPIES, PIPELINE, toml, write_pipeline
from tests.model.folders import Folder
from tests.model.rules import Append, Calls, Replace, Row, Upsert
from tests.model.sources import Table
from tests.support.adf_copies import SERVICES, copy, dataset
from tests.support.factories import activity, expression, pipeline, write_factory

COLUMNS = "id int, stamp varchar(30), v int"
DAY = "2026-03-01"
PUBLISH = ["DELETE FROM landed", "INSERT INTO landed SELECT id, stamp, v FROM stage"]
EMPTYING = {"uses": "sql", "database": "dw", "query": "DELETE FROM stage"}
HALF = "SELECT id, CAST(stamp AS varchar(30)) AS stamp, v FROM feed WHERE id % 2 = "


class Pipeline:
    takes_parameters = takes_dates = False

    def landed(self):
        return targets.landed("sql")


class PlainTable(Table):
    may_have_notes = False


class PlainFolder(Folder):
    may_have_notes = False


class EventFiles(PlainFolder):
    """Each file is a snapshot of some processes, which is written again when one changes."""

    def choose_habits(self):
        self.endings = ["json"]
        self.parameters = {"source": self.place, "records": "$", "changed_files": "corrected"}

    def may_replace(self, file):
        return not file.was_renamed


class Events(Pipeline):
    """The procedure only inserts, so a call that is doubled or lost shows."""

    def __init__(self, world, dice):
        self.model = Calls()
        self.source = EventFiles(world, dice, self.model, "replace")
        self.set_up(world, dice)

    def set_up(self, world, dice, first=""):
        self.batch_size = dice.choice([1, 2, 5000])
        script = f"""
            CREATE TABLE landed (n INTEGER PRIMARY KEY, {COLUMNS});
            GO
            CREATE PROCEDURE dbo.Log @id INT, @stamp VARCHAR(30), @v INT AS {first}
            INSERT INTO landed (id, stamp, v) VALUES (@id, @stamp, @v);
        """
        self.configure()
        world.set_up(scripts={"dw": script})

    def configure(self):
        calls = {"database": "dw", "procedure": "dbo.Log", "batch_size": self.batch_size}
        calls["mapping"] = {name: name for name in ("id", "stamp", "v")}
        return write_pipeline(uses="events", params=self.source.parameters | calls)

    def landed(self):
        return list(map(targets.as_row, targets.in_table(query="SELECT * FROM landed ORDER BY n")))


class EventLogs(PlainFolder):
    """A key may come many times, in one file or in several, and an early element be corrected."""

    def choose_habits(self):
        self.endings = ["json"]
        self.parameters = {"source": self.place, "records": "$", "changed_files": "corrected"}
        self.parameters |= {"file_order": "name", "key": ["id"]}
        self.changes = [change for change in self.changes if change != self.rename]
        self.changes += [self.replace] * 2

    def latest(self):
        return self.in_order()[-1]

    def send(self, row):
        self.finish()
        file = self.latest() if self.dice.random() < 0.6 else self.new_file()
        return self.save(file, [*file.rows, row])


class OrderedEvents(Events):
    """The procedure sets a key's row, so calls that are out of order show."""

    def __init__(self, world, dice):
        self.model = Upsert(keeps_lost_columns=False)
        self.source = EventLogs(world, dice, self.model, "upsert")
        self.set_up(world, dice, first="DELETE FROM landed WHERE id = @id;")


class StudentFiles(PlainFolder):
    def choose_habits(self):
        self.endings, self.parameters = ["csv"], {"source": self.place}
        self.changes += [self.dice.choice([self.replace, self.tidy])]

    def remedy(self, error):
        """Its partner means a replaced file to win, but not one that only mends a rejected row."""
        asked = [file for file in self.files if f"{file.path} has changed" in error]
        meaning = "new" if any(file.was_replaced for file in asked) else "corrected"
        return {"changed_files": meaning} if "set changed_files to corrected" in error else None

    def content(self, file):
        lines = [f"{row.id % 2},{row.id},{row.stamp or ''},,,{row.v}\n" for row in file.rows]
        return "InstituteId,StudentId,FullName,Email,EnrolledOn,Balance\n" + "".join(lines)


class Institutes(Pipeline):
    DATABASES = {0: "North", 1: "South"}

    def __init__(self, world, dice):
        self.model = Upsert(keeps_lost_columns=False)
        self.source = StudentFiles(world, dice, self.model, "upsert")
        world.set_up(institutes=self.DATABASES)

    def configure(self):
        return write_pipeline(uses="institutes", params=self.source.parameters)

    def landed(self):
        return [
            Row(int(row["StudentId"]), row["FullName"], str(int(float(row["Balance"]))))
            for name in self.DATABASES.values()
            for row in targets.in_table(name, "dbo.Institute", "SELECT * FROM dbo.Institute")
        ]


def publishing():
    return {"uses": "sql", "database": "dw", "script": ";\n".join(PUBLISH)}


class HalvedTable(PlainTable):
    def has_a_stamp(self):
        """Each half is a stream, with a watermark of its own."""
        halves = [[row for row in self.rows() if row.id % 2 == half] for half in (0, 1)]
        return all(any(row.stamp for row in rows) for rows in halves if rows)


class MergingSteps(Pipeline):
    """A loop of incremental copies, then a SQL step."""

    takes_dates = True

    def __init__(self, world, dice):
        self.model = Upsert(keeps_lost_columns=False)
        self.source = HalvedTable(world, dice, self.model, "upsert")
        world.execute("dw", *(f"CREATE TABLE {t} ({COLUMNS})" for t in ("stage", "landed")))

    def configure(self):
        load = self.source.parameters | {"source": "sql:erp", "query": HALF + "{item}"}
        load |= {"uses": "copy", "for_each": [0, 1], "target": "sql:dw/stage", "key": "id"}
        return write_pipeline(steps={"load": load, "publish": publishing()})


class StagingSteps(Pipeline):
    """Truncate, load each, publish."""

    def __init__(self, kind, world, dice):
        self.model = Replace()
        self.source = kind(world, dice, self.model, "replace")
        world.execute("dw", *(f"CREATE TABLE {t} ({COLUMNS})" for t in ("stage", "landed")))

    def configure(self):
        steps = {"empty": EMPTYING}
        load = {"for_each": [0, 1], "source": "sql:erp", "query": HALF + "{item}"}
        if isinstance(self.source, Folder):
            steps["files"] = {"uses": "list_files"} | self.source.parameters
            load = {"for_each": "{files.rows}", "source": "{item.address}"}
        steps["load"] = load | {"uses": "copy", "target": "sql:dw/stage", "mode": "append"}
        return write_pipeline(steps=steps | {"publish": publishing()})


class StagingChildren(StagingSteps):
    """Each child run stages half of the rows in one table and merges them. Then publish."""

    def __init__(self, world, dice):
        super().__init__(PlainTable, world, dice)
        world.execute("dw", f"CREATE TABLE shared ({COLUMNS})")

    def configure(self):
        load = {"uses": "copy", "source": "sql:erp", "query": HALF + "{params.half}"}
        load |= {"target": "sql:dw/shared", "mode": "replace", "allow_empty": True}
        script = "DELETE FROM stage WHERE id % 2 = {params.half}; "
        script += "INSERT INTO stage SELECT id, stamp, v FROM shared"
        steps = {"load": load, "merge": publishing() | {"script": script}}
        each = {"uses": "half", "for_each": [0, 1], "half": "{item}"}
        keys = write_pipeline(steps={"each": each, "publish": publishing()})
        with Path("pipelines.toml").open("a") as file:
            file.write(f"[half]\nparams = {{ half = 0 }}\nsteps = {toml(steps)}\n")
        return keys


class ArrivingFiles(PlainFolder):
    def choose_habits(self):
        self.changes += [self.tidy]


class PublishingSteps(Pipeline):
    """Stage what is new and insert it. The table is emptied first, or with the insert."""

    def __init__(self, kind, world, dice):
        self.model = Append(is_atomic=True)
        self.source = kind(world, dice, self.model, "append")
        self.empties_first = kind is PlainTable and dice.random() < 0.5
        self.source.remedy = self.answer
        world.execute("dw", *(f"CREATE TABLE {t} ({COLUMNS})" for t in ("stage", "landed")))
        world.execute("dw", "CREATE TABLE published (run varchar(99))")

    def answer(self, error):
        """A run was killed in its insert. The operator looks whether that had committed."""
        if not (killed := re.search(r"in run (\S+) .*--refill", error)):
            return None
        runs = targets.in_table(table="published", query="SELECT run FROM published")
        chain = ledger.whole_chain(ledger.get_run(killed[1]))  # Its runs share their {run_id}.
        steps = [s for run in chain if run.id != killed[1] for s in ledger.list_steps(run.id)]
        others = [s for s in steps if (s.path, s.listed_as) == ("publish", "Succeeded")]
        word = "keep" if runs.count({"run": chain[0].id}) > len(others) else "refill"
        change_watermarks(PIPELINE, WatermarkChange(**{word: True}))
        return {}

    def configure(self):
        load = self.source.parameters | {"uses": "copy", "target": "sql:dw/stage", "mode": "append"}
        script = PUBLISH[1] if self.empties_first else f"{PUBLISH[1]}; {EMPTYING['query']}"
        script += "; INSERT INTO published VALUES ({run_id})"
        steps = {"load": load, "publish": publishing() | {"script": script}}
        return write_pipeline(steps=({"empty": EMPTYING} if self.empties_first else {}) | steps)


class FolderOfADay(PlainFolder):
    place = f"raw/{DAY}"
    reads_again_if_changed = False  # Not if a file has only gone.

    def remedy(self, error):
        if "Empty that table" in error:
            return self.world.execute("dw", "DELETE FROM stage") or {}
        return None


class DeletedDay(Pipeline):
    """Append a day's files to a staging table, and replace that day with them."""

    def __init__(self, world, dice):
        self.model = Replace()
        self.source = FolderOfADay(world, dice, self.model, "replace")
        tables = (f"CREATE TABLE {t} ({COLUMNS}, day date)" for t in ("stage", "days"))
        world.execute("dw", *tables, "CREATE VIEW landed AS SELECT id, stamp, v FROM days")

    def configure(self):
        load = {"uses": "copy", "source": "lake:raw/{run_date}/", "target": "sql:dw/stage"}
        load |= {"mode": "append", "add_columns": {"day": "{run_date}"}}
        script = "DELETE FROM days WHERE day = {run_date}; INSERT INTO days SELECT * FROM stage"
        publish = publishing() | {"script": f"{script}; DELETE FROM stage"}
        return write_pipeline(params={"run_date": DAY}, steps={"load": load, "publish": publish})


class Factory(StagingSteps):
    """The same, as a data factory's JSON. As in ADF, it takes `concurrency` to keep runs apart."""

    def configure(self):
        def script(name, statements, after):
            given = activity(name, "Script", after, scripts=[{"text": "; ".join(statements)}])
            return given | {"linkedServiceName": dataset("", "dw")["linkedServiceName"]}

        load = copy(source={"sqlReaderQuery": expression(HALF + "@{item()}")})
        items = expression("@createArray(0, 1)")
        main = pipeline(
            script("Empty", ["TRUNCATE TABLE stage"], []),
            activity("Each", "ForEach", ["Empty"], items=items, activities=[load]),
            script("Publish", ["BEGIN TRANSACTION", *PUBLISH, "COMMIT"], ["Each"]),
            concurrency=1,
        )
        datasets = {
            "In": dataset("AzureSqlTable", "erp", table="feed"),
            "Out": dataset("AzureSqlTable", "dw", table="stage"),
        }
        services = dict.fromkeys(["erp", "dw"], SERVICES["Db"])
        write_factory({PIPELINE: main}, dataset=datasets, linkedService=services)
        return "truncate, a ForEach of Copy, then a Script"


CASES = COPIES | {
    "events": Events,
    "ordered-calls": OrderedEvents,
    "institutes": Institutes,
    "steps-merging": MergingSteps,
    "steps-staging-table": partial(StagingSteps, PlainTable),
    "steps-staging-folder": partial(StagingSteps, PlainFolder),
    "steps-staging-children": StagingChildren,
    "steps-publishing-table": partial(PublishingSteps, PlainTable),
    "steps-publishing-folder": partial(PublishingSteps, ArrivingFiles),
    "steps-deleted-day": DeletedDay,
    "factory": partial(Factory, PlainTable),
}


def cases_for(back_end):
    """PostgreSQL gets those with a table at either end. The samples' procedures are SQLite's."""
    of_sql = ("table-", "-sql-", "steps-", "factory")
    return [n for n in CASES if back_end != "postgres" or any(word in n for word in of_sql)]
