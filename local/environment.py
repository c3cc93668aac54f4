"""The settings of a process on a laptop."""

import json
import os
from pathlib import Path

from shared import stores
from shared.errors import UsageError

# The start of the name of each setting that leads to a real service.
CONNECTIONS = (
    "LAKE_STORAGE",
    "SQL_CONNECTION",
    "SQL__",
    "FILES__",
    "API__",
    "SECRET__",
    "ALERT_",
    "LAKEFEED_APP_",
)


def prepare(env: str | None = None) -> None:
    """Allow the embedded stores, and read local.settings.json as `func start` does.

    With `env`, that environment's file is read instead, so that no setting of another creeps in.
    """
    stores.local_disk_allowed = True
    path = Path("local.settings.json" if env is None else f"local.settings.{env}.json")
    if not path.exists():
        if env is not None:
            raise UsageError(f"--env {env} reads {path}, which is not in this folder.")
        return
    try:
        file = json.loads(path.read_bytes())
        values = file.get("Values", {}).items()
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(
            f"Can't read {path}: {error}. It should look like local.settings.json.example."
        ) from None
    if file.get("IsEncrypted"):
        raise UsageError(f"{path} is encrypted. Run `func settings decrypt`.")
    for name, value in values:
        if value is not None:
            os.environ.setdefault(name, value if isinstance(value, str) else json.dumps(value))


def forget_real_settings() -> None:
    """For the demo and the benchmarks, which must touch nothing of the user's."""
    for name in list(os.environ):
        if name.upper().startswith(CONNECTIONS):
            del os.environ[name]
    stores.local_disk_allowed = True
