"""A few histories. `python -m tests.model` plays as many as you like, on any back end."""

import pytest

from tests.model.history import play
from tests.model.pipelines import CASES
from tests.model.world import new_world

# A killed run is a fork, and it touches nothing of this process's other threads.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

EMBEDDED = ["table-entities-upsert", "table-csv-append", "folder-sql-upsert"]
EMBEDDED += ["folder-parquet-append", "api-sql-append", "api-csv-replace"]
EMBEDDED += ["events", "institutes", "steps-staging-table", "factory"]


def check(case, **back_end):
    with new_world(**back_end) as world:
        try:
            play(CASES[case], 1, world)
        finally:
            print(*world.story, sep="\n")


@pytest.mark.parametrize("case", EMBEDDED)
def test_a_green_run_leaves_the_target_as_the_model_has_it(case):
    check(case)


def test_a_history_holds_on_postgres(postgres_url):
    check("table-sql-upsert", postgres=postgres_url)
