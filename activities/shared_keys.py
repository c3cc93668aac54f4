"""A loop whose items upsert into one table, although each counts its ids from 1.

The items' first loads show that, so each of those is compared with samples of the others'.
"""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from activities.surrounding_steps import is_in_a_loop, without_keys
from shared.copy.opening import Opened
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.runs import ledger
from shared.runs.ledger import Status
from shared.runs.shared_tables import lineage

if TYPE_CHECKING:
    from shared.copy.load_checks import CheckedLoad

_ITEMS_SAMPLED = 8

_Samples = dict[str, dict[str, str]]
"""Each item's `Sample`."""


class LoopKeys(BaseModel):
    """They count until a run that has compared them succeeds."""

    run_id: str
    samples: _Samples


_loops = Documents("loop-keys", LoopKeys)


def why_keys_collide(opened: Opened, checked: "CheckedLoad") -> str | None:
    """Files are left out, since the later one wins a key. The target's lock must be held."""
    from shared.copy.upserts.key_samples import key_with_another_row, sample_of_keys

    copy, params = opened.copy_, opened.copy_.params
    is_first_upsert = opened.load.mode == "upsert" and not opened.load.previous and checked.rows
    is_exempt = params.allow_shared_keys or params.source_address.holds_files or copy.extension
    if is_exempt or not is_first_upsert or not is_in_a_loop(copy):
        return None
    places = list(lineage(copy.run_id, copy.step))[::-1]
    run, item = places[0][0], "/".join(path for _, path in places)
    name = fingerprint(without_keys(item), opened.stream.ends[1], params.key, params.partition_key)
    name = f"{run.pipeline}/{name}"
    samples = _unsettled(_loops.get(name))
    samples.pop(item, None)
    if found := key_with_another_row(params, checked.wanted_batches(), samples):
        return (
            f"{found[0]} has another row with the key {found[1]}, and one would overwrite the "
            "other. Give each item's rows a column of their own with add_columns, and add it to "
            "key. If they are versions of one row, set allow_shared_keys = true."
        )
    if len(samples) < _ITEMS_SAMPLED:
        samples[item] = sample_of_keys(params, checked.wanted_batches(), checked.rows)
    _loops.update(name, lambda _: LoopKeys(run_id=run.id, samples=samples))
    return None


def _unsettled(last: LoopKeys | None) -> _Samples:
    run = last and ledger.find_run(last.run_id)
    is_settled = not run or ledger.whole_chain(run)[-1].status == Status.SUCCEEDED
    return last.samples if last and not is_settled else {}
