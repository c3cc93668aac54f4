"""Arguments and outputs that wait in the ledger, so that Durable's history only names them."""

import json
from dataclasses import asdict
from typing import Any

from activities.calls import (
    LARGEST_VALUE,
    PREPARED,
    Prepared,
    RunRef,
    StoredOutput,
    is_stored,
)
from shared.data.digests import fingerprint
from shared.errors import UsageError
from shared.redaction import redact_json
from shared.runs import ledger


def prepare(run: RunRef, name: str, prepared: Prepared, *, sealed: bool = False) -> dict[str, Any]:
    """Store a step's arguments, and give what to pass in their place."""
    ledger.save_value(run.id, name, prepared.model_dump(exclude_defaults=True), sealed=sealed)
    return {PREPARED: name}


def prepared(run: RunRef, arguments: dict[str, Any]) -> Prepared:
    if PREPARED in arguments:
        return Prepared(**ledger.load_value(run.id, arguments[PREPARED]))
    return Prepared(arguments=with_stored_outputs(run, arguments))


def with_stored_outputs(run: RunRef, value: Any) -> Any:
    if is_stored(value):
        return ledger.load_value(run.id, value["lakefeed_output"])
    if isinstance(value, dict):
        return {name: with_stored_outputs(run, each) for name, each in value.items()}
    return [with_stored_outputs(run, each) for each in value] if isinstance(value, list) else value


def stored_if_large(run: RunRef, name: str, value: Any) -> Any:
    if len(json.dumps(value)) <= LARGEST_VALUE:
        return value
    ledger.save_value(run.id, name, value)
    return asdict(StoredOutput(name, fingerprint(value)))


def refuse_secrets(taker: str, arguments: dict[str, Any]) -> None:
    """Python that runs in an orchestrator gets its arguments through Durable's history."""
    shown = redact_json(arguments)
    if secret := [name for name in arguments if shown.get(name) != arguments[name]]:
        raise UsageError(
            f"{secret[0]} holds a secret, and the arguments of {taker} are stored in the clear. "
            "Fetch the secret in one of its own steps."
        )
