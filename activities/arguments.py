"""A built-in step's arguments, checked by its model."""

from typing import Any, TypeVar

from activities.job import Job
from shared.parameters import Parameters, validate
from shared.runs import ledger

P = TypeVar("P", bound=Parameters)


def checked_arguments(job: Job, name: str, model: type[P], parameters: dict[str, Any]) -> P:
    """`run_date` is the run's, unless it is given."""
    day = ledger.get_run(job.run.id).day
    return validate(model, {"run_date": day} | parameters, f"Wrong parameters for {name}")
