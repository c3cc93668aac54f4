"""`@pipeline`: the frame around a run, and the `run` whose methods are a pipeline's canvas."""

import inspect
from collections.abc import Callable, Generator
from datetime import datetime
from itertools import count
from typing import Any, TypeVar, get_type_hints

from azure.durable_functions import DurableOrchestrationContext as Context
from pydantic_core import to_jsonable_python

from activities.calls import RunRef
from activities.loops import Items
from activities.runs import Begun, begin_run, cancelled_work_goes_on, end_run, must_queue
from activities.steps import Step
from orchestrators import blueprint
from orchestrators.operations import Operation, Pending, Unused, of_step, refuse_unused
from orchestrators.retries import Flow, sleep
from orchestrators.scope import Scope
from shared.errors import PermanentError, message_of
from shared.parameters import Parameters, validate
from shared.runs.ledger import Status
from shared.runs.pipeline import Orchestrator, known_orchestrators
from shared.runs.run_request import RunRequest

__all__ = ["Flow", "Items", "Run", "pipeline"]

P = TypeVar("P", bound=Parameters)

_LONGEST_PAUSE_SECONDS = 120


class Run:
    """Use each method with `yield from`. Keywords are the step's arguments."""

    def __init__(self, scope: Scope) -> None:
        self.ref, self.path, self.position = scope.run, scope.path, scope.position
        self._scope = scope
        self._unused = Unused()

    def call(self, step: Step, /, **arguments: Any) -> Flow[Any]:
        """The step's result, as JSON. If it fails, PermanentError, and the run will fail."""
        return self._pending(of_step("step", step, arguments))

    def clean_up(self, step: Step, /, **arguments: Any) -> Flow[Any]:
        """As `call`, but even in a run that has been cancelled."""
        return self._pending(of_step("clean-up", step, arguments))

    def list(self, step: Step, /, **arguments: Any) -> Flow[Items]:
        """Call a step that returns `job.add_items(…)`."""
        return self._pending(of_step("listing", step, arguments))

    def for_each(
        self, items: Items, step: Step, concurrency: int, /, **arguments: Any
    ) -> Flow[int]:
        """Call `step` for every item, with the item's input among its arguments.

        Returns how many failed, not counting those that only rejected rows. A failure stops
        neither the other items nor the pipeline, but the run will end Failed.
        """
        if not isinstance(items, Items):
            raise PermanentError("for_each takes the items that `yield from run.list(…)` gives.")
        if concurrency < 1:
            raise PermanentError(f"The concurrency of {step.name} must be 1 or more.")
        return self._pending(of_step("loop", step, arguments, items=items, concurrency=concurrency))

    def item(self, key: str, step: Step, /, *, redo: bool = False, **arguments: Any) -> Flow[int]:
        """A ForEach of one item. With `redo`, a rerun doesn't reuse it."""
        self._scope.lists += not self._scope.path
        one = Items(count=1, key=key, redo=redo, number=self._scope.lists)
        return self.for_each(one, step, 1, **arguments)

    def parallel(self, /, **branches: Flow[Any]) -> Flow[dict[str, Any]]:
        """Do several of this run's calls, loops or pipelines at once, each under its keyword.

        Gives their results by name. If any fails, PermanentError, once all have ended.
        """
        operations = {}
        for name, branch in branches.items():
            if not isinstance(branch, Pending):
                raise PermanentError(
                    f"Write the branch {name} as run.call(…), without `yield from`. For several "
                    "steps, put them in a function under @step, and call that."
                )
            branch.use()
            operations[name] = branch.operation
        return self._pending(Operation(kind="parallel", branches=operations))

    def pipeline(
        self, name: str, step_name: str | None = None, /, **parameters: Any
    ) -> Flow[dict[str, Any]]:
        """Run another pipeline, and give its `run_id` and counts. If it fails, PermanentError."""
        arguments = to_jsonable_python(parameters)
        return self._pending(
            Operation(kind="pipeline", name=step_name or name, function=name, arguments=arguments)
        )

    def wait(self, seconds: float) -> Flow[None]:
        return self._pending(Operation(kind="wait", seconds=seconds))

    def ask(self, step: Step, /, **arguments: Any) -> Flow[Any]:
        """Call a step that only looks something up, and leave no record of it in the run."""
        return self._pending(of_step("question", step, arguments))

    @property
    def now(self) -> datetime:
        """The time, which is the same on each replay."""
        timestamp: datetime = self._scope.context.current_utc_datetime
        return timestamp

    def _pending(self, operation: Operation) -> Flow[Any]:
        def flow() -> Flow[Any]:
            self._unused.check()
            return (yield from self._scope.perform(operation))

        return self._unused.add(operation, flow())

    def follow(self, flow: Any) -> Flow[Any]:
        """Do what a pipeline's function, or a group's, has returned, and see that it did it all."""
        value = (yield from _without_stray_yields(flow)) if isinstance(flow, Generator) else flow
        self._unused.check(at_the_end=True)
        return value


def _without_stray_yields(flow: Flow[Any]) -> Flow[Any]:
    resume: Callable[[Any], Any] = flow.send
    result: Any = None
    while True:
        try:
            task = resume(result)
        except StopIteration as end:
            return end.value
        if isinstance(task, Pending):  # `yield`, without its `from`.
            refuse_unused(task.operation.name or task.operation.kind)
        try:
            resume, result = flow.send, (yield task)
        except Exception as failure:
            resume, result = flow.throw, failure


def run_group(scope: Scope, step: Step, arguments: dict[str, Any]) -> Flow[Any]:
    run = Run(scope)
    return run.follow(step.from_json(run, **arguments))


def pipeline(steps: Callable[[Run, P], Flow[None]]) -> Callable[[Run, P], Flow[None]]:
    """Register `steps(run, params)` as an orchestrator, and as a pipeline of the same name.

    The annotation of `params` is its parameter model, and the docstring's first line its summary.
    """
    name = steps.__name__
    model: type[P] = get_type_hints(steps)[list(inspect.signature(steps).parameters)[1]]
    summary = (inspect.getdoc(steps) or "").partition("\n")[0]
    is_built_in = steps.__module__.startswith(f"{__package__}.")
    known_orchestrators[name] = Orchestrator(
        model, summary, is_built_in=is_built_in, dates_in_turn=not is_built_in
    )

    @blueprint.function_name(name)
    @blueprint.orchestration_trigger("context")
    def orchestrate(context: Context) -> Flow[dict[str, Any]]:
        scope, begun = yield from _begin(context, name)
        error = begun.error
        if begun.parameters is not None:
            try:
                if scope.run.rerun_of:
                    yield from _wait_while(scope, cancelled_work_goes_on)
                if begun.runs_at_once:
                    yield from _wait_while(scope, must_queue, limit=begun.runs_at_once)
                run = Run(scope)
                yield from run.follow(steps(run, model.model_validate(begun.parameters)))
            except Exception as failure:
                error = message_of(failure)
        ended: dict[str, Any] = yield from scope.bookkeeping(
            end_run,
            always=True,
            error=error,
            may_have_shared=not (is_built_in or begun.runs_at_once),
        )
        if ended["status"] != Status.SUCCEEDED:
            raise PermanentError(f"{ended['status']}: {ended['error']}")
        return ended

    def called_directly(run: Run, params: P) -> Flow[None]:
        """From another pipeline it is a child run, so that its failure stops what follows."""
        return run.pipeline(name, **params.model_dump(mode="json", by_alias=True))  # type: ignore[return-value]

    return called_directly


def _begin(context: Context, orchestrator: str) -> Flow[tuple[Scope, Begun]]:
    given = {"pipeline": orchestrator} | (context.get_input() or {})
    request = validate(RunRequest, given, "Wrong input for the orchestration")
    started = context.current_utc_datetime
    ref = RunRef(id=context.instance_id, started=started, **request.model_dump())
    arguments = {"request": request.model_dump(exclude_none=True), "orchestrator": orchestrator}
    scope = Scope(context, ref, run_group)
    begun = Begun(**(yield from scope.bookkeeping(begin_run, always=True, **arguments)))
    scope.run = begun.run
    return scope, begun


def _wait_while(scope: Scope, question: Step, **arguments: Any) -> Flow[None]:
    for tries in count():
        if not (yield from scope.bookkeeping(question, **arguments)):
            return
        yield from sleep(scope.context, min(0.5 * 1.3 ** min(tries, 50), _LONGEST_PAUSE_SECONDS))
