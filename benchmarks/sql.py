"""The SQL pipelines, run by the command line: on SQLite, or on the server in LAKEFEED_TEST_SQL.

On a server it makes databases named Lakefeed_bench_…, and drops them.
"""

import argparse
import json
import os
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.measuring import measure
from local.environment import forget_real_settings
from shared import sql, stores
from shared.samples import sql_objects
from shared.samples.institutes.registry import register_institute
from shared.sql import odbc
from shared.sql.configured import access_token
from shared.sql.sqlite_procedures import parse_procedure

PROJECT = Path(__file__).parents[1]
NewDatabase = Callable[..., str]


@contextmanager
def sandbox() -> Iterator[NewDatabase]:
    """An empty lake, and a function that makes a database from shipped scripts."""
    made: list[str] = []

    def new_database(*scripts: str) -> str:
        made.append(name := f"Lakefeed_bench_{secrets.token_hex(4)}")
        sql.server().create(name)
        with sql.connect(name) as database:
            sql_objects.create_absent(database, scripts)
        return name

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["LAKEFEED_HOME"] = home
        try:
            yield new_database
        finally:
            if sql.server().dialect == "tsql":
                with closing(connect_directly("master")) as master:
                    master.autocommit = True
                    for name in made:
                        master.execute(f"DROP DATABASE IF EXISTS [{name}]")


def connect_directly(database: str):
    if connection := os.environ.get("SQL_CONNECTION"):
        return odbc.connect(odbc.parse_settings(connection), database, access_token)
    return sqlite3.connect(Path(os.environ["LAKEFEED_HOME"], "sql", f"{database}.sqlite"))


def run(pipeline: str, database: str, rows: int) -> tuple[float, float]:
    """The run's seconds by the ledger, and the process's peak memory in MB."""
    home = os.environ["LAKEFEED_HOME"]
    words = ["-m", "local", "run", pipeline, "-p", f"database={database}", "--json"]
    usage = measure(words, Path(home), LAKEFEED_HOME=home)
    ended = json.loads(usage.output)
    assert (ended.get("status"), ended.get("rows_written")) == ("Succeeded", rows), ended["error"]
    took = datetime.fromisoformat(ended["ended"]) - datetime.fromisoformat(ended["started"])
    return took.total_seconds(), usage.memory_mb


def count_rows(database: str, table: str) -> int:
    with sql.connect(database) as opened:
        (row,) = opened.select(f"SELECT COUNT(*) AS n FROM {table}")
    return row["n"]


def call_and_commit_each(database: str, file: Path) -> float:
    """The script that one would write: the driver alone, with no checks and no progress."""
    started = time.perf_counter()
    now = datetime.now().astimezone().strftime("%Y-%m-%dT%H:%M:%S")
    on_server = sql.server().dialect == "tsql"
    statement = "EXEC dbo.LogEvent ?, ?, ?, ?"
    if not on_server:
        *_, log_event = sql_objects.objects("sqlite", ["events"])
        statement = parse_procedure(log_event.batch).statements[0].sql
    with closing(connect_directly(database)) as connection:
        if not on_server:
            connection.create_function("first_spelling", 2, lambda _, name: name)
        cursor = connection.cursor()
        for event in json.loads(file.read_bytes())["events"]:
            start, stop = event["start_time"][:-1], event["stop_time"][:-1]
            cursor.execute(statement, (event["process"], start, stop, now))
            connection.commit()
    return time.perf_counter() - started


def events(count: int) -> None:
    def at(seconds: int) -> str:
        return (datetime.fromisoformat("2025-01-01") + timedelta(0, seconds)).isoformat() + "Z"

    elements = [
        {"process": f"job-{n % 500}", "start_time": at(n), "stop_time": at(n + 40)}
        for n in range(count)
    ]
    with sandbox() as new_database:
        with stores.lake().create("raw/events/a.json") as file:
            file.write(json.dumps({"events": elements}).encode())
        ours, theirs = new_database("bookkeeping", "events"), new_database("events")
        seconds, memory = run("events", ours, count)
        file = Path(os.environ["LAKEFEED_HOME"], "lake/raw/events/a.json")
        baseline = call_and_commit_each(theirs, file)
        assert count_rows(ours, "Event") == count_rows(theirs, "Event") == count
    print(f"| {count:,} events | Seconds | Peak MB | Speed |\n|---|---:|---:|---:|")
    print(f"| A call and a commit each | {baseline:.1f} | | 1.0× |")
    print(f"| `events` | {seconds:.1f} | {memory:.0f} | {baseline / seconds:.1f}× |\n")


def institutes(count: int, databases: int) -> tuple[float, float]:
    with sandbox() as new_database:
        staging = new_database("bookkeeping", "staging")
        names = [new_database("institute") for _ in range(databases)]
        with sql.connect(staging) as opened:
            for number, name in enumerate(names):
                register_institute(opened, number, name)
        for part in range(10):
            with stores.lake().create(f"raw/institutes/{part}.csv") as file:
                file.write(b"InstituteId,StudentId,FullName,Email,EnrolledOn,Balance\n")
                file.writelines(
                    f"{n % databases},S{n * 7919 % 10**9:09},Student {n},s{n}@example.org,"
                    f"2025-{n % 12 + 1:02}-{n % 28 + 1:02},{n % 9000}.{n % 100:02}\n".encode()
                    for n in range(part, count, 10)
                )
        measured = run("institutes", staging, count)
        assert sum(count_rows(name, "Institute") for name in names) == count
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="0 leaves it out")
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 leaves it out")
    parser.add_argument("--institutes", type=int, default=100)
    options = parser.parse_args()
    forget_real_settings()
    os.environ["SQL_CONNECTION"] = os.environ.get("LAKEFEED_TEST_SQL", "")
    os.environ["PYTHONPATH"] = str(PROJECT)
    print(f"On {'the server in LAKEFEED_TEST_SQL' if os.environ['SQL_CONNECTION'] else 'SQLite'}\n")
    if options.events:
        events(options.events)
    if options.rows:
        sizes = options.rows // 10, options.rows
        results = [institutes(size, options.institutes) for size in sizes]
        print(f"| Rows to {options.institutes} institutes | Seconds | Peak MB | Time |")
        print("|---|---:|---:|---:|")
        for size, (seconds, memory) in zip(sizes, results, strict=True):
            print(f"| {size:,} | {seconds:.1f} | {memory:.0f} | {seconds / results[0][0]:.1f}× |")


if __name__ == "__main__":
    main()
