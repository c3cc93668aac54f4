"""What a trigger gives the orchestration of a run."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Trigger = Literal["manual", "http", "schedule", "blob", "sweep", "rerun", "pipeline", "backfill"]


class RunRequest(BaseModel):
    """The input of a pipeline's orchestration."""

    model_config = ConfigDict(extra="forbid")

    pipeline: str
    parameters: dict[str, Any] = {}
    trigger: Trigger = "http"
    rerun_of: str | None = None
    parent: str | None = None
    backfill: bool = False
    forced: bool = False
    retry_seconds: int = 3600
