"""The activities Copy and Lookup."""

from typing import Any

from shared.adf.activity import Activity, compiles
from shared.adf.copying.arguments import check_written_out, sink_arguments, source_arguments
from shared.adf.copying.translator import Translator
from shared.adf.linked import Linked
from shared.adf.options import taken
from shared.errors import PermanentError
from shared.graph.model import Node

COPY, LOOKUP = "adf_copy", "adf_lookup"


@compiles("Copy")
def copy(activity: Activity) -> Node:
    options = activity.options
    source = source_arguments(activity, _only(activity, "inputs"), options.child("source"))
    sink = sink_arguments(activity, _only(activity, "outputs"), options.child("sink"))
    source, sink = _with_formats_settled(source, sink)
    # Rows that are skipped go to our own rejected/, and every load is counted back.
    options.ignore("logSettings", "logStorageSettings", "redirectIncompatibleRowSettings")
    options.ignore("validateDataConsistency")
    options.child("skipErrorFile").ignore("fileMissing", "dataInconsistency")
    given = taken(options, "translator", "enableSkipIncompatibleRow")
    check_written_out(Translator, given.get("translator"), "translator")
    if (nested := source.pop("translator", None)) is not None:
        given.setdefault("translator", nested)
    return activity.step(
        COPY,
        source=source,
        sink=sink,
        translator=given.get("translator"),
        skips_bad_rows=given.get("enableSkipIncompatibleRow"),
    )


@compiles("Lookup")
def lookup(activity: Activity) -> Node:
    options = activity.options
    dataset = activity.dataset(options.child("dataset"))
    source = source_arguments(activity, dataset, options.child("source"))
    source, _ = _with_formats_settled(source, {})
    translator, first_only = source.pop("translator", None), options.get("firstRowOnly")
    if "sql" in source:
        if source.get("additionalColumns"):
            activity.unsupported("additionalColumns is not supported in a Lookup on SQL.")
        return activity.step("adf_sql_lookup", source=source["sql"], first_row_only=first_only)
    return activity.step(LOOKUP, source=source, translator=translator, first_row_only=first_only)


def _only(activity: Activity, name: str) -> Linked:
    if not (references := activity.properties.children(name)):
        raise PermanentError(f"it has no dataset in {name}.")
    return activity.dataset(references[0])


def _with_formats_settled(source: dict[str, Any], sink: dict[str, Any]) -> list[dict[str, Any]]:
    """An older dataset with no format is binary beside another such, and otherwise text."""
    binary = [end for end in (source, sink) if end.get("format", {}).get("type") == "Binary"]
    if len(binary) != 1:
        return [source, sink]
    if not binary[0]["format"].get("isOlder"):
        raise PermanentError("a Binary dataset can only be copied to or from another.")
    kind = "Json" if source.get("request", {}).get("isRest") else "DelimitedText"
    settled = binary[0] | {"format": binary[0]["format"] | {"type": kind}}
    return [settled if end is binary[0] else end for end in (source, sink)]
