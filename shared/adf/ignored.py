"""The properties that can't change a result. Any other that nothing reads blocks its pipeline."""

from shared.adf.properties import Properties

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


def unread(properties: Properties) -> list[str]:
    """A blocker for each property that nothing has read. A name is safe to ignore at any depth."""
    paths = (path.removeprefix(f"{properties.path}.") for path in properties.unread())
    unknown = (path for path in paths if path.rpartition(".")[2].lower() not in _NAMES)
    return [f"the property {path} is not supported." for path in unknown]
