"""A loop whose items upsert into one table, although each counts its ids from 1.

The keys of different tables count for good. Others count only in an item's first load, and until
the run succeeds, since tomorrow's items may be newer versions of the same rows.
"""

from typing import TYPE_CHECKING

from activities.surrounding_steps import is_in_a_loop
from shared.copy.dated_targets import is_shared_by_dates, period_of
from shared.copy.model import Copy
from shared.copy.opening import Opened
from shared.copy.receipts import CONTAINER
from shared.data.digests import fingerprint
from shared.runs import ledger
from shared.runs.ledger import Status
from shared.runs.shared_tables import outermost_place, without_keys

if TYPE_CHECKING:
    from shared.copy.load_checks import CheckedLoad


def why_keys_collide(opened: Opened, checked: "CheckedLoad") -> str | None:
    """Files are left out, since the later one wins a key. The target's lock must be held."""
    from shared.copy.upserts.key_samples import KeySamples

    copy, params = opened.copy_, opened.copy_.params
    is_first = not opened.load.previous
    is_by_table = _names_another_table(copy) and is_shared_by_dates(params.target)
    is_compared = opened.load.mode == "upsert" and checked.rows and (is_first or is_by_table)
    is_exempt = params.allow_shared_keys or params.source_address.holds_files or copy.extension
    if is_exempt or not is_compared or not is_in_a_loop(copy):
        return None
    run, item = outermost_place(copy.run_id, copy.step)
    assert run
    target = [opened.stream.ends[1], *period_of(params.target, params.run_date) * is_by_table]
    name = fingerprint(without_keys(item), *target, params.key, params.partition_key)
    samples = KeySamples(f"{CONTAINER}/loop-keys/{fingerprint(run.pipeline, name)}", params)
    if not is_by_table and samples.run_id and _has_succeeded(samples.run_id):
        samples.forget()
    elif is_first or params.reload:
        samples.forget(item)
    if found := samples.clash(item, checked.wanted_batches()):
        return (
            f"{found[0]} has another row with the key {found[1]}, and one would overwrite the "
            "other. Give each item's rows a column of their own with add_columns, and add it to "
            "key. If they are versions of one row, set allow_shared_keys = true."
        )
    samples.add(item, checked.wanted_batches(), checked.rows, run.id)
    return None


def _names_another_table(copy: Copy) -> bool:
    """Than the other items do. One database's query may pick a time, or a batch."""
    source = copy.params.source
    return source.startswith("sql:") and (not copy.params.query or "{" in source)


def _has_succeeded(run_id: str) -> bool:
    run = ledger.find_run(run_id)
    return not run or ledger.whole_chain(run)[-1].status == Status.SUCCEEDED
