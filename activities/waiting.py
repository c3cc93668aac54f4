"""The step `wait`."""

from pydantic import NonNegativeFloat

from activities.job import LONGEST_PAUSE_SECONDS, Job, Outcome
from activities.steps import step
from shared.parameters import Parameters


class WaitParameters(Parameters):
    seconds: NonNegativeFloat
    """How long to wait, on a durable timer."""


@step
def wait_for_seconds(job: Job, seconds: NonNegativeFloat) -> Outcome:
    left = job.progress.get("left", seconds)
    pause = min(left, LONGEST_PAUSE_SECONDS)
    job.save({"left": left - pause})
    return Outcome(more=pause > 0, pause=pause)


wait = wait_for_seconds.options(name="wait")
