"""A pipeline's entry in the catalog, and the orchestrators that an entry can use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, InstanceOf

from shared import documents
from shared.errors import UsageError
from shared.parameters import Parameters, check_storable, describes_fields, validate
from shared.runs.catalog_triggers import (
    check_watch,
    function_names,
)
from shared.runs.schedules import check_schedule
from shared.runs.sealing import is_sealed, sealed, unsealed
from shared.runs.triggers import FileTrigger, TimedTrigger


@dataclass(frozen=True)
class Orchestrator:
    model: type[Parameters]
    summary: str
    graph: Callable[[dict[str, Any]], Any] | None = None
    """Given a run's parameters, its steps: for a pipeline that is data, and not Python."""
    is_built_in: bool = False
    dates_in_turn: bool = False
    """Whether runs for two dates may overwrite the same rows, so that their order matters."""


known_orchestrators: dict[str, Orchestrator] = {}  # Filled by the @pipeline decorator.
GRAPH = "run_graph"
describers: dict[str, Callable[["Pipeline"], Orchestrator]] = {}
"""For an orchestrator whose parameters differ with each pipeline that uses it."""


class Pipeline(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=describes_fields())

    name: str
    uses: str
    """The orchestrator to run. Default: the one of the pipeline's own name."""
    description: str | None = None
    folder: str | None = None
    """Groups it with others in the monitor."""
    enabled: bool = True
    """False turns its triggers off. It can still be run by hand."""
    schedule: Annotated[str, AfterValidator(check_schedule)] | None = None
    """Six fields, from seconds to weekday: "0 30 7 * * *" is 07:30 each day in TIME_ZONE."""
    watch: Annotated[str, AfterValidator(check_watch)] | None = None
    """A folder of the lake, or files:NAME/FOLDER. A file that lands there starts a run."""
    params: dict[str, Any] = {}
    """The defaults of its parameters."""
    steps: dict[str, Any] | None = None
    """Instead of `uses`: its steps, each a table."""

    triggers: list[InstanceOf[TimedTrigger] | InstanceOf[FileTrigger]] = []
    """A factory's."""

    @cached_property
    def orchestrator(self) -> Orchestrator:
        if self.uses in describers:
            return describers[self.uses](self)
        if self.uses not in known_orchestrators:
            raise UsageError(
                f"[{self.name}] in pipelines.toml uses {self.uses!r}, which is not an "
                f"orchestrator. Set `uses` to one of: {', '.join(sorted(known_orchestrators))}."
            )
        return known_orchestrators[self.uses]

    @property
    def trigger_functions(self) -> dict[str, str]:
        """The names of the app's functions that start it, by the key that asks for each."""
        return function_names(self.name, vars(self))

    @property
    def timed_triggers(self) -> list[TimedTrigger]:
        return [each for each in self.triggers if isinstance(each, TimedTrigger)]

    @property
    def file_triggers(self) -> list[FileTrigger]:
        return [each for each in self.triggers if isinstance(each, FileTrigger)]

    @property
    def takes_date(self) -> bool:
        return "run_date" in self.orchestrator.model.model_fields

    def check(self) -> None:
        """UsageError if it can't run, whatever its parameters."""

    def resolve(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Every parameter of a run, checked, with "today" and the other defaults fixed."""
        subject = f"Wrong parameters for {self.name}"
        model, given = self.orchestrator.model, self.params | overrides
        secure = {name.lower() for name in given if is_sealed(given[name]) and self.uses == GRAPH}
        opened = {name: unsealed(v) if name.lower() in secure else v for name, v in given.items()}
        resolved = validate(model, opened, subject)
        check_storable(resolved, subject)
        if len(resolved.model_dump_json()) > documents.MAX_CHARACTERS:
            raise UsageError(
                f"{subject}: they are over {documents.MAX_CHARACTERS:,} characters. "
                "Put a long list in a lake file, and pass its path."
            )
        secure |= {
            (each.alias or name).lower()
            for name, each in model.model_fields.items()
            if each.json_schema_extra == {"writeOnly": True} and self.uses == GRAPH
        }
        values = resolved.model_dump(mode="json", by_alias=True)
        return {name: sealed(v) if name.lower() in secure else v for name, v in values.items()}
