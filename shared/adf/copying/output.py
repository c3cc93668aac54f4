"""What a Copy or a Lookup reports, in ADF's shape and words."""

import math
import re
from datetime import datetime
from typing import Any

from shared import settings
from shared.adf.copying.spec import CopyPlan, CopySink, CopySource
from shared.adf.expressions.timestamps import round_trip_text
from shared.data.counts import Counts

RUNTIME = {"effectiveIntegrationRuntime": "Lakefeed"}
"""In the output of each activity that reaches a store."""

_REMEDIES = {
    "set allow_rejects": "set enableSkipIncompatibleRow",
    r"Set new_columns to .*`columns`": "Add the column, or map the columns in the translator",
    r"Rename a column to it .*`add_columns`": "Map a column to it, or add an additional column",
    r"`(columns|types)`": "the translator",
    "`key`": "upsertSettings.keys",
    "`encoding`": "the dataset's encodingName",
    "`sheet`": "the dataset's sheetName",
}


def in_adf_words(message: str) -> str:
    """The engine's remedies name its own parameters."""
    for ours, theirs in _REMEDIES.items():
        message = re.sub(ours, theirs, message)
    return message


def lookup_output(rows: list[dict[str, Any]], *, is_first_only: bool) -> dict[str, Any]:
    if is_first_only:
        return ({"firstRow": rows[0]} if rows else {}) | RUNTIME
    return {"count": len(rows), "value": rows} | RUNTIME


def copy_output(
    plan: CopyPlan, counts: Counts, facts: dict[str, Any], rejects: list[str], started: datetime
) -> dict[str, Any]:
    """`facts` is the engine's output."""
    source, sink = plan.source, plan.sink
    seconds = max(math.ceil((settings.now() - started).total_seconds()), 1)
    spooled = facts.get("bytes_read", 0)
    size = facts.get("size", sum(each.file.size for each in plan.inputs) or spooled)
    output: dict[str, Any] = {"dataRead": size, "dataWritten": facts.get("bytes_written", spooled)}
    if source.files or (source.request and not source.request.is_rest):
        output["filesRead"] = facts.get("files_read", 1) if "size" in facts else _files_read(plan)
    if sink.files:
        output["filesWritten"] = facts.get("files_written", 0)
    if "size" not in facts:
        output["rowsRead"] = counts.rows_read
        output["rowsCopied"] = counts.rows_written and counts.rows_read - counts.rows_rejected
        if plan.skips_bad_rows:
            output["rowsSkipped"] = counts.rows_rejected
    if rejects:
        output["logFilePath"] = rejects[0].rpartition("/")[0]
    used = {"usedDataIntegrationUnits": 0, "usedParallelCopies": 1}
    details = {
        "source": {"type": _store_type(source)},
        "sink": {"type": _store_type(sink)},
        "status": "Succeeded",
        "start": round_trip_text(started),
        "duration": seconds,
        "detailedDurations": {"queuingDuration": 0, "transferDuration": seconds},
    }
    output |= used | {
        "sourcePeakConnections": 1,
        "sinkPeakConnections": 1,
        "copyDuration": seconds,
        "throughput": round(size / 1000 / seconds, 3),
        "errors": [],
        **RUNTIME,
        "executionDetails": [details | used],
        "dataConsistencyVerification": {"VerificationResult": "NotVerified"},
        "durationInQueue": {"integrationRuntimeQueue": 0},
    }
    return output | ({"note": note} if (note := _note(plan, counts, facts, rejects)) else {})


def _files_read(plan: CopyPlan) -> int:
    return len(plan.inputs) if plan.source.files else 1


def _store_type(end: CopySource | CopySink) -> str:
    place = end.sql.dataset if end.sql else end.files or end.table or end.request
    return place.service.connector if place else ""


def _note(plan: CopyPlan, counts: Counts, facts: dict[str, Any], rejects: list[str]) -> str:
    """What ADF would have passed over in silence."""
    source = plan.source
    notes = [re.sub(r"\s*Values rounded: [\d,]+\.", "", facts.get("note") or "")]
    if count := facts.get("rounded"):
        notes.append(f"Cells truncated or rounded to fit their columns: {count:,}.")
    if plan.skips_bad_rows and rejects:
        notes.append(f"Rows skipped: {counts.rows_rejected:,}. The reasons are in {rejects[0]}.")
    if source.files and not (plan.inputs or facts.get("files_written")):
        notes.append("No file matches the source.")
    if source.delete_files_after_completion and "size" not in facts:
        notes.append("No file was deleted: deleteFilesAfterCompletion is for Binary datasets.")
    return " ".join(filter(None, notes))
