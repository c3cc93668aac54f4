"""raw/institutes/*.csv → StagingDB → each institute's own database"""

from activities.institutes import list_institutes, list_one_merge, merge_in_place, merge_institute
from activities.sample_databases import prepare_database
from activities.staging import load_staging
from orchestrators.frame import Flow, Run, pipeline
from orchestrators.staging_lock import holding_lock
from shared.samples.institutes.plan import StagingPlan


@pipeline
def institutes(run: Run, params: StagingPlan) -> Flow[None]:
    """CSV files through a staging table to each institute's own database."""
    yield from run.call(prepare_database, database=params.database, objects=params.sql_objects())
    yield from holding_lock(run, params, _load_and_merge(run, params))


def _load_and_merge(run: Run, plan: StagingPlan) -> Flow[None]:
    failed = yield from run.item("staging", load_staging, redo=True, plan=plan)
    if failed:
        return
    if plan.id_column is None:
        once = yield from run.list(list_one_merge, procedure=plan.merge_procedure)
        yield from run.for_each(once, merge_in_place, 1, plan=plan)
    else:
        ids = yield from run.list(list_institutes, plan=plan, id_column=plan.id_column)
        at_once = 1 if plan.sequential else plan.concurrency
        yield from run.for_each(ids, merge_institute, at_once, plan=plan)
