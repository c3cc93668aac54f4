"""The properties that can't change a result. Any other that nothing reads blocks its pipeline."""

SAFE_TO_IGNORE = {
    "Notes for people": ("description", "annotations", "userProperties", "folder"),
    "ADF's own records": (
        "lastPublishTime",
        "elapsedTimeMetric",
        "runDimensions",
        "lastModifiedByObjectId",
    ),
    "Where the work runs": ("connectVia", "integrationRuntime"),
    "How fast it runs": (
        *("dataIntegrationUnits", "cloudDataMovementUnits", "parallelCopies"),
        *("maxConcurrentConnections", "writeBatchSize", "writeBatchTimeout", "blockSizeInMB"),
        *("enableStaging", "stagingSettings", "disableMetricsCollection"),
    ),
}

_NAMES = {name.lower() for names in SAFE_TO_IGNORE.values() for name in names}


def is_safe_to_ignore(path: str) -> bool:
    """`path` is as `Properties.unread` gives it. A name counts at any depth."""
    return path.rpartition(".")[2].lower() in _NAMES
