"""The embedded host: it runs the real app's decorated functions in this process."""

import asyncio
import inspect
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from local.functions import Function, load_functions
from local.scheduler import Scheduler
from shared import alerts
from shared.errors import LakefeedError, PermanentError
from shared.runs import catalog, ledger, presence
from shared.runs.ledger import RunRecord, Status
from shared.runs.run_request import RunRequest


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """As in the real worker, async functions share one; the Durable client's session needs that."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Host:
    def __init__(self, functions: Mapping[str, Function], timer_scale: float) -> None:
        self.functions = functions
        self.scheduler = Scheduler(functions, timer_scale)
        self.scheduler.call_with_client = self.invoke
        self.key = secrets.token_urlsafe(24)  # Durable's system key.
        self._closing = ExitStack()
        self._binding: str | None = None
        self._opening = threading.Lock()

    def run(self, request: RunRequest) -> RunRecord:
        """Start a run, and wait for its end."""
        run_id = ledger.new_run_id(request.pipeline)
        orchestrator = catalog.pipeline(request.pipeline).uses
        output = self.finish(orchestrator, run_id, request.model_dump_json())
        if ledger.find_run(run_id) is None:
            raise PermanentError(output)
        return ledger.close_run(run_id, Status.FAILED, str(output))  # If it couldn't.

    def finish(self, orchestrator: str, instance_id: str, input: str) -> Any:
        """Start an orchestration, and give its output or its failure."""
        instance = self.scheduler.start(orchestrator, instance_id, input)
        while not instance.ended.wait(0.2):  # An endless wait would ignore Ctrl-C on Windows.
            pass
        return instance.output

    def invoke(self, name: str, trigger: Any) -> Any:
        """Call a timer, blob or HTTP function with its trigger's value and a Durable client."""
        function = self.functions[name]
        arguments = {function.trigger["name"]: trigger}
        if function.client_parameter:
            arguments[function.client_parameter] = self._client_binding()
        result = function.call(**arguments)
        if inspect.iscoroutine(result):
            return asyncio.run_coroutine_threadsafe(result, _loop()).result()
        return result

    def triggers(self, kind: str) -> dict[str, dict[str, Any]]:
        """The triggers of one type, by their function's name."""
        return {name: f.trigger for name, f in self.functions.items() if f.trigger["type"] == kind}

    def wait_until_idle(self) -> None:
        while busy := [i for i in list(self.scheduler.instances.values()) if not i.ended.is_set()]:
            busy[0].ended.wait(0.2)

    def close(self) -> None:
        self._closing.close()
        self.scheduler.close()
        with suppress(LakefeedError):
            for run in list(ledger.list_runs(status=Status.RUNNING)):
                if run.host == presence.this_host:
                    ledger.close_run(run.id, Status.INTERRUPTED, "Its process was stopped.")
            alerts.send_due()

    def _client_binding(self) -> str:
        from azure.durable_functions.models.utils.http_utils import _close_session

        from local.durable_api import client_binding, durable_api
        from local.web_server import serving

        with self._opening:
            if self._binding is None:
                loop = _loop()
                origin = self._closing.enter_context(serving(durable_api(self.scheduler, self.key)))
                self._closing.callback(
                    lambda: asyncio.run_coroutine_threadsafe(_close_session(), loop).result()
                )
                self._binding = client_binding(origin, self.key)
            return self._binding


@contextmanager
def embedded_host(
    functions: Mapping[str, Function] | None = None, timer_scale: float = 1
) -> Iterator[Host]:
    """A running host, of the whole app by default. Runs that outlast it are Interrupted."""
    host = Host(functions or load_functions(), timer_scale)
    with presence.announced():
        try:
            yield host
        finally:
            host.close()
