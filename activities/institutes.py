"""The steps that merge a loaded staging table, into one database or into each institute's."""

from activities.job import Job, Outcome
from activities.staging import staging_lock
from activities.steps import step
from shared import sql
from shared.data.columns import Value, find
from shared.data.names import loose
from shared.data.samples import sample_of
from shared.errors import PermanentError
from shared.runs import ledger
from shared.samples.institutes.merged_keys import record_merge
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.staging import copy_rows
from shared.sql.names import database_name, fold, plain_name
from shared.wording import count_of


@step
def list_institutes(job: Job, plan: StagingPlan, id_column: str) -> int:
    with staging_lock(job, plan) as lock:
        database, table = lock.database, plan.staging_table
        column = find(database.columns(table), id_column, table, "").name
        found = database.select(
            f"SELECT DISTINCT {database.quote_column(column)} AS id "
            f"FROM {database.quote(table)} ORDER BY 1"
        )
        items = [(str(row["id"]), {"institute": row["id"], "id_column": column}) for row in found]
        lock.check()
    return job.add_items(items)


@step
def merge_institute(job: Job, plan: StagingPlan, id_column: str, institute: Value) -> Outcome:
    table = plan.institute_table or plan.staging_table
    with staging_lock(job, plan) as lock:
        with lock.database.transaction():
            lock.renew()
            name = _database_of(lock.database, plan, institute)
        same_database = fold(name) == fold(plan.database)
        if same_database and plain_name(table) == plain_name(plan.staging_table):
            raise PermanentError(
                f"{name} is the staging database, whose {table} holds every institute's "
                "rows. Give the institute its own database, or set institute_table."
            )
        with sql.connect(name) as own, own.transaction():
            note = f"Merged in {name}, from its external {table}"
            if own.object_type(table) != "external":
                where = {id_column: institute}
                count = copy_rows(lock.database, plan.staging_table, where, own, table)
                note = f"{count_of(count, 'row')} merged in {name}"
            arguments = {plan.merge_argument: institute} if plan.merge_argument else {}
            own.call(plan.merge_procedure, arguments, plan.ok_return_values)
            lock.check()  # Still ours, so what was read was this run's load.
    record_merge(plan, institute)
    sent = sample_of([arguments] if arguments else [])
    return Outcome(output={"database": name, "note": note}, sample=sent)


@step
def list_one_merge(job: Job, procedure: str) -> int:
    has_files = any(load.output["file_count"] for load in ledger.loop_items(job.run.id, 1))
    return job.add_items([(procedure, {})] if has_files else [])


@step
def merge_in_place(job: Job, plan: StagingPlan) -> Outcome:
    with staging_lock(job, plan) as lock, lock.database.transaction():
        lock.renew()
        lock.database.call(plan.merge_procedure, {}, plan.ok_return_values)
    record_merge(plan)
    return Outcome(output={"note": f"Called in {plan.database}"})


def _database_of(staging: sql.Database, plan: StagingPlan, institute: Value) -> str:
    returned = staging.call(
        plan.lookup_procedure, {plan.lookup_argument: institute}, plan.ok_return_values
    )
    names = [value for name, value in returned.items() if loose(name) == loose(plan.lookup_column)]
    if returned and not names:
        raise PermanentError(
            f"{plan.lookup_procedure} returned {', '.join(returned)}, and no {plan.lookup_column}. "
            "Set the parameter lookup_column."
        )
    if not names or not names[-1]:
        raise PermanentError(
            f"{plan.lookup_procedure} knows no institute {institute}. Correct the id, or register "
            f"it: lakefeed init --institute {institute}=DATABASE"
        )
    return database_name(str(names[-1]).rstrip())
