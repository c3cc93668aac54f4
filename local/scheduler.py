"""The embedded host's stand-in for the Durable task hub. It keeps everything in memory.

One thread replays orchestrators and so owns their state; a pool runs the activities.
"""

import json
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from azure.durable_functions.models.actions.ActionType import ActionType
from azure.durable_functions.models.history import HistoryEventType as EventType

from local.functions import Function
from local.instances import Action, Event, Instance, check_size
from shared.errors import ConflictError, PermanentError, UsageError

ACTIVITY_THREADS = 64
_INSTANCE_ID = re.compile(r"(?!@)(?:(?![/\\#?])[ -~]){1,100}")
_LONGEST_TIMER = timedelta(days=6)


class Scheduler:
    """`timer_scale` shortens the real wait of every durable timer: at 0 they fire at once."""

    def __init__(self, functions: Mapping[str, Function], timer_scale: float = 1) -> None:
        self.instances: dict[str, Instance] = {}
        self.on_replay: Callable[[Instance], None] = lambda instance: None
        self.call_with_client: Callable[[str, Any], Any] | None = None
        self._functions = functions
        self._timer_scale = timer_scale
        self._replays = ThreadPoolExecutor(1, "replay")
        self._activities = ThreadPoolExecutor(ACTIVITY_THREADS, "activity")

    def start(self, name: str, instance_id: str, input: Any) -> Instance:
        return self._replays.submit(self._start, Instance(instance_id, name, input)).result()

    def terminate(self, instance: Instance, reason: str) -> None:
        """As in Azure, its activities and sub-orchestrations go on."""
        self._replays.submit(self._end, instance, "Terminated", reason).result()

    def close(self) -> None:
        """Start nothing more, and wait for the activities under way."""
        self._replays.shutdown(cancel_futures=True)
        self._activities.shutdown(cancel_futures=True)

    def _start(self, instance: Instance) -> Instance:
        self._function(instance.name, "orchestrationTrigger")
        if not _INSTANCE_ID.fullmatch(instance.id):
            raise UsageError("An instance id is 1 to 100 ASCII characters, without / \\ # or ?.")
        if (old := self.instances.get(instance.id)) and not old.ended.is_set():
            raise ConflictError(f"An instance with ID '{instance.id}' already exists.")
        check_size("An orchestration's input", json.dumps(instance.input))
        self.instances[instance.id] = instance
        self._begin_generation(instance)
        return instance

    def _begin_generation(self, instance: Instance) -> None:
        instance.history, instance.actions = [], []
        self._deliver(instance, EventType.EXECUTION_STARTED, Input=instance.input, Version="")

    def _deliver(self, instance: Instance, kind: EventType, **fields: Any) -> None:
        with suppress(RuntimeError):  # We have closed.
            self._replays.submit(self._advance, instance, instance.event(kind, **fields))

    def _advance(self, instance: Instance, new_event: Event) -> None:
        if instance.ended.is_set():
            return
        try:
            orchestrator = self._function(instance.name, "orchestrationTrigger").call
            done, actions = instance.replay(orchestrator, new_event)
            for task, action in enumerate(actions, len(instance.actions) - len(actions)):
                self._dispatch(instance, task, action)
            instance.history.append(instance.event(EventType.ORCHESTRATOR_COMPLETED))
            self.on_replay(instance)
        except Exception as error:
            self._end(
                instance, "Failed", f"Orchestrator function '{instance.name}' failed: {error}"
            )
            return
        if actions and actions[-1]["actionType"] == ActionType.CONTINUE_AS_NEW:
            instance.input = actions[-1]["input"]
            self._begin_generation(instance)
        elif done:
            self._end(instance, "Completed", instance.output)

    def _dispatch(self, instance: Instance, task: int, action: Action) -> None:
        input = check_size("An input", action.get("input", ""))
        if action["actionType"] == ActionType.CALL_ACTIVITY:
            kind = EventType.TASK_SCHEDULED
            self._activities.submit(self._run_activity, instance, task, action)
        elif action["actionType"] == ActionType.CALL_SUB_ORCHESTRATOR:
            kind = EventType.SUB_ORCHESTRATION_INSTANCE_CREATED
            child_id = action.get("instanceId") or f"{instance.id}:{task}"
            child = Instance(child_id, action["functionName"], input, (instance, task))
            try:
                self._start(child)
            except ConflictError as error:
                self._end(child, "Failed", str(error))
        elif action["actionType"] == ActionType.CREATE_TIMER:
            kind = EventType.TIMER_CREATED
            self._set_timer(instance, task, datetime.fromisoformat(action["fireAt"]))
        else:
            return
        name = action.get("functionName")
        instance.history.append(instance.event(kind, EventId=task, Name=name, Input=input))

    def _run_activity(self, instance: Instance, task: int, action: Action) -> None:
        name = action["functionName"]
        try:
            activity = self._function(name, "activityTrigger")
            given = json.loads(action["input"])
            if activity.client_parameter and self.call_with_client:
                output = self.call_with_client(name, given)
            else:
                output = activity.call(**{activity.trigger["name"]: given})
            result = check_size("An activity's result", json.dumps(output))
        except Exception as error:
            failure = {"Reason": f"Activity function '{name}' failed: {error}", "Details": ""}
            self._deliver(instance, EventType.TASK_FAILED, TaskScheduledId=task, **failure)
        else:
            self._deliver(instance, EventType.TASK_COMPLETED, TaskScheduledId=task, Result=result)

    def _set_timer(self, instance: Instance, task: int, fire_at: datetime) -> None:
        delay = max(fire_at - instance.now(), timedelta())
        if delay > _LONGEST_TIMER:
            raise PermanentError("A durable timer lasts at most six days.")
        instance.skipped += delay * (1 - self._timer_scale)
        seconds = delay.total_seconds() * self._timer_scale
        timer = threading.Timer(
            seconds, self._deliver, [instance, EventType.TIMER_FIRED], {"TimerId": task}
        )
        timer.daemon = True
        timer.start()

    def _end(self, instance: Instance, status: str, output: Any) -> None:
        if instance.ended.is_set():
            return
        instance.status, instance.output, instance.updated = status, output, datetime.now(UTC)
        instance.history, instance.actions = [], []
        instance.ended.set()
        if instance.parent is None:
            return
        parent, task = instance.parent
        if status == "Completed":
            kind = EventType.SUB_ORCHESTRATION_INSTANCE_COMPLETED
            self._deliver(parent, kind, TaskScheduledId=task, Result=json.dumps(output))
        else:
            kind = EventType.SUB_ORCHESTRATION_INSTANCE_FAILED
            self._deliver(parent, kind, TaskScheduledId=task, Reason=output, Details="")

    def _function(self, name: str, trigger: str) -> Function:
        function = self._functions.get(name)
        if function is None or function.trigger["type"] != trigger:
            raise UsageError(f"The function '{name}' doesn't exist, or has no {trigger}.")
        return function
