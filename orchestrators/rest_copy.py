"""Any paged REST API → a table, or a file in the lake."""

from activities.rest_copy import copy_pages
from orchestrators.frame import Flow, Run, pipeline
from shared.copy.rest_plan import RestCopyParameters


@pipeline
def rest_copy(run: Run, params: RestCopyParameters) -> Flow[None]:
    """Every page of a REST API into a table, or into a file in the lake."""
    yield from run.item(f"{params.api}/{params.path.partition('?')[0]}", copy_pages, plan=params)
