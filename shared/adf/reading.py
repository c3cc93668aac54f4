"""What an expression sees of its run, and a record of what it has read."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from shared import settings
from shared.adf.activities.control import RETURN_VALUE
from shared.adf.arguments import Lazy
from shared.adf.expressions import Context, ExpressionError
from shared.adf.expressions.timestamps import round_trip_text
from shared.adf.failures import error_code, failed_copy, is_copy
from shared.adf.parameters import OPTIONS, RunOptions, options_of
from shared.adf.properties import key_of
from shared.data.digests import fingerprint
from shared.graph.model import Node
from shared.graph.state import State
from shared.redaction import MASK, redact_json
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status

Note = Callable[[str, Any], None]
"""Is told the name and the value of a member that is read. Without a name, it is of the keys."""


class Reading:
    def __init__(self, state: State) -> None:
        self.state = state
        self.values: list[Any] = []
        """What a rerun must find unchanged. The clock, random values, ids and tokens are left
        out. So are variables, as a step that sets one anew makes the steps after it run again."""
        self.secrets: list[Any] = []
        self.context = Context(
            pipeline=lambda: self._pipeline,
            variables=self._variable,
            activity=self._activity,
            item=self._item,
            now=lambda: self.options.now or settings.now(),
        )

    @cached_property
    def options(self) -> RunOptions:
        return options_of(self.state.stored_parameters)

    @cached_property
    def first_run(self) -> RunRecord:
        """A rerun goes on under its id and time, as the reused steps have written those."""
        return ledger.first_run(self.state.run)

    @cached_property
    def _pipeline(self) -> Mapping[str, Any]:
        fixed = self.state.graph.context
        parameters = {name: partial(self._parameter, name) for name in fixed["parameters"]}
        return Lazy(
            {
                "parameters": lambda: Lazy(parameters),
                "globalParameters": lambda: _Watched(fixed["globals"], self._note),
                "DataFactory": lambda: fixed["factory"],
                "Pipeline": lambda: self.state.run.pipeline,
                "PipelineName": lambda: self.state.run.pipeline,
                "RunId": lambda: self.first_run.id,
                "GroupId": lambda: self.first_run.id,
                "TriggerType": lambda: self.options.trigger_type,
                "TriggerName": lambda: self.options.trigger_name,
                "TriggerId": lambda: self.options.caller_run_id or self.first_run.id,
                "TriggerTime": self._trigger_time,
                "TriggeredByPipelineName": lambda: self.options.caller_name,
                "TriggeredByPipelineRunId": lambda: self.options.caller_run_id,
            }
        )

    def _trigger_time(self) -> str | None:
        return round_trip_text(
            self.options.trigger_time or self.options.now or self.first_run.started
        )

    def _parameter(self, name: str) -> Any:
        if name == OPTIONS or name not in self.state.stored_parameters:
            raise ExpressionError(f"The parameter {name} has no default. Give it a value.")
        return self._read(lambda: self.state.parameters[name], compared=True)

    def _variable(self, name: str) -> Any:
        if (spelled := key_of(self.state.graph.variables, name)) is None:
            raise KeyError(name)
        self._note(spelled, self.state.graph.variables[spelled])
        return self._read(lambda: self.state.variable(spelled), compared=False)

    def _item(self) -> Any:
        if not self.state.in_a_loop:
            raise KeyError
        item = self._read(self.state.item, compared=True)
        if self.state.saw_a_secret:  # A secure list's items have only their place for a key.
            self._note("item", redact_json(item))
        return item

    def _read(self, value_of: Callable[[], Any], *, compared: bool) -> Any:
        self.state.saw_a_secret = False
        value = value_of()
        if self.state.saw_a_secret:
            self.secrets.append(value)
        elif compared:
            self._note("", value)
        return value

    def _note(self, name: str, value: Any) -> None:
        self.values.append((name, value))

    def _activity(self, name: str) -> Mapping[str, Any]:
        node, row = self.state.step(name, str.lower) or (None, None)
        if node is None or row is None or not row.status.ended:
            raise KeyError(name)
        started, ended = row.started or row.ended, row.ended
        seconds = int((ended - started).total_seconds()) if started and ended else 0
        status = "Inactive" if node.inactive_as else str(row.status)
        self._note(name, status)
        return Lazy(
            {
                "output": partial(self._output, node, row),
                "error": partial(self._error, node, row),
                "Status": lambda: status,
                "StatusCode": lambda: 400 if row.status == Status.FAILED else 200,
                "Duration": lambda: (
                    f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
                ),
                "ExecutionStartTime": lambda: round_trip_text(started),
                "ExecutionEndTime": lambda: round_trip_text(ended),
                "ActivityRunId": lambda: ledger.guid_of(self.first_run.id, row.path),
                "ActivityName": lambda: node.name,
                "ActivityType": lambda: node.label,
                "PipelineName": lambda: self.state.run.pipeline,
                "PipelineRunId": lambda: self.first_run.id,
            }
        )

    def _output(self, node: Node, row: Item) -> Any:
        if row.status == Status.SKIPPED:
            raise ExpressionError(f"{node.name} did not run, so it has no output.")
        self.state.saw_a_secret = False
        has_returned = row.child is not None and ledger.find_run(row.child) is not None
        output, is_secure = (
            child_output(row.child or "")
            if has_returned
            else (self.state.output(row), row.output == MASK)
        )
        holds_a_token = self.state.saw_a_secret
        if is_copy(node) and not row.status.is_fine:
            output = failed_copy(output, row.error or "")

        def note(name: str, value: Any) -> None:
            shown = redact_json({name: value})[name] if is_secure or holds_a_token else value
            self._note(name, shown)
            if (is_secure and name) or shown != value:
                self.secrets.append(value)

        if isinstance(output, dict):
            return _Watched(output, note)
        note("output", output)
        return {} if output is None else output

    def _error(self, node: Node, row: Item) -> dict[str, Any] | None:
        if node.inactive_as:
            raise ExpressionError(f"{node.name} is inactive, so it has no error.")
        if row.status.is_fine:
            return None
        message = row.error or ""
        error = {"errorCode": error_code(node, row), "message": message, "failureType": "UserError"}
        own = self._output(node, row)
        if isinstance(own, Mapping) and "errorCode" in own:
            error |= {name: own[name] for name in error if name in own}
        return error | {"target": node.name, "details": []}

    @property
    def identity(self) -> str:
        return fingerprint(self.values)


def child_output(run_id: str) -> tuple[dict[str, Any], bool]:
    """An ExecutePipeline's output, and whether it holds a secret."""
    run = ledger.get_run(run_id)
    returned, is_secret = ledger.get_variable(run_id, RETURN_VALUE, None)
    output = {"pipelineName": run.pipeline, "pipelineRunId": ledger.first_run(run).id}
    return output | ({} if returned is None else {RETURN_VALUE: returned}), is_secret


class _Watched(Mapping[str, Any]):
    """An object that tells which of its members are read, and so which are not."""

    def __init__(self, value: dict[str, Any], note: Note) -> None:
        self._value, self._note = value, note

    def __getitem__(self, name: str) -> Any:
        if isinstance(member := self._value[name], dict):
            return _Watched(member, self._note)
        self._note(name, member)
        return member

    def __contains__(self, name: object) -> bool:
        self._note("", name in self._value)
        return name in self._value

    def __iter__(self) -> Iterator[str]:
        self._note("", list(self._value))
        return iter(self._value)

    def __len__(self) -> int:
        return len(list(iter(self)))
