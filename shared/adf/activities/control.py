"""The activities that steer a pipeline, and move no data."""

from typing import Any

from shared.adf.activity import Activity, compiles, referenced_name
from shared.adf.arguments import FILTERED
from shared.adf.declarations import as_type, flag, seconds_of, whole_number
from shared.adf.expressions import as_text, references
from shared.adf.properties import expression_key, key_of, member, object_at
from shared.errors import PermanentError
from shared.graph.model import Node
from shared.wording import suggestion

RETURN_VALUE = "pipelineReturnValue"
START_PIPELINE = "adf_start_pipeline"
_MOST_AT_ONCE = 50
_RETURNED_AS = {"int": int, "integer": int, "float": float, "bool": bool, "boolean": bool}


@compiles("SetVariable", "AppendVariable")
def set_variable(activity: Activity) -> Node:
    name, value = str(activity.options.get("variableName")), activity.options.get("value")
    if flag(activity.options, "setSystemVariable"):
        return _echoing(activity, "adf_set_variable", RETURN_VALUE, name=name, value=_keyed(value))
    declared = object_at(activity.pipeline.properties, "variables")
    if (spelled := key_of(declared, name)) is None:
        raise PermanentError(f"the variable {name} is not declared.{suggestion(name, declared)}")
    kind = str(member(declared[spelled], "type") or "String")
    if activity.type.lower() == "appendvariable":
        if kind.lower() != "array":
            raise PermanentError(f"the variable {name} is not an Array.")
        node = _echoing(activity, "adf_set_variable", spelled, name=spelled, value=value)
        return node.model_copy(update={"appends": True})
    found = references(value)
    if name.lower() in map(str.lower, found.variables):
        raise PermanentError(
            f"it reads the variable {name}, which it sets, and ADF refuses that. "
            "Pass the value through a second variable."
        )
    # The editor saves a typed-in number or Boolean as text, and an expression keeps its type.
    is_typed_in = not found.functions and not expression_key(value)
    given = {"name": spelled, "value": value, "type": kind}
    return _echoing(activity, "adf_set_variable", spelled, **given, converts=is_typed_in)


def _keyed(entries: Any) -> Any:
    """Return values are a list of keys, each with a type and a content."""
    if not isinstance(entries, list):
        return entries or {}
    return {str(member(each, "key")): _returned(member(each, "value")) for each in entries}


def _returned(value: Any) -> Any:
    kind, content = str(member(value, "type")).lower(), member(value, "content")
    if kind == "expression" or member(value, "type") is None:
        return value
    if kind == "array" and isinstance(content, list):
        return list(map(_returned, content))
    if kind == "object":
        return _keyed(content)
    if kind in _RETURNED_AS and references(content).constant:
        return as_type(content, _RETURNED_AS[kind])
    return None if kind == "null" else content


@compiles("Filter")
def filter_items(activity: Activity) -> Node:
    given = {name: _required(activity, name) for name in ("items", "condition")}
    return _echoing(activity, "adf_filter", None, result={FILTERED: given})


@compiles("Fail")
def fail(activity: Activity) -> Node:
    given = {"message": _required(activity, "message"), "code": activity.options.get("errorCode")}
    return _echoing(activity, "adf_fail", None, **given)


@compiles("Wait")
def wait(activity: Activity) -> Node:
    activity.has_policy = False
    return activity.step("wait_for_seconds", seconds=_required(activity, "waitTimeInSeconds"))


@compiles("ForEach")
def for_each(activity: Activity) -> Node:
    at_once = min(whole_number(activity.options, "batchCount", 20) or 20, _MOST_AT_ONCE)
    node = _holding(activity, "for_each", "items", "activities")
    node.concurrency = 1 if flag(activity.options, "isSequential") else at_once
    return node


@compiles("Until")
def until(activity: Activity) -> Node:
    node = _holding(activity, "until", "expression", "activities")
    timeout = activity.options.get("timeout") or "7.00:00:00"
    if references(timeout).constant:
        node.timeout = seconds_of(timeout)
    else:
        node.policy = {"timeout": timeout}
    return node


@compiles("IfCondition")
def if_condition(activity: Activity) -> Node:
    node = _holding(activity, "switch", "expression", "ifFalseActivities")
    node.cases = {"True": activity.body(activity.options.children("ifTrueActivities"))}
    node.label = "IfCondition"
    return node


@compiles("Switch")
def switch(activity: Activity) -> Node:
    node = _holding(activity, "switch", "on", "defaultActivities")
    for case in activity.options.children("cases"):
        body = activity.body(case.children("activities"))
        node.cases.setdefault(as_text(case.get("value")), body)
    return node


@compiles("ExecutePipeline")
def execute_pipeline(activity: Activity) -> Node:
    activity.has_policy = False
    reference = activity.options.child("pipeline")
    reference.ignore("name")
    child = activity.factory.pipelines.require(referenced_name(reference, "pipeline"))
    activity.findings.children.append(child.name)
    given, arguments = activity.options.child("parameters"), {}
    for name in given:
        value = given.get(name)
        if (spelled := key_of(child.parameters, name)) is None:
            activity.warn(f"it passes {name}, which is not a parameter of {child.name}.")
        else:
            arguments[spelled] = value
    if flag(activity.options, "waitOnCompletion"):
        return Node(name=activity.name, kind="pipeline", uses=child.name, arguments=arguments)
    return activity.step(START_PIPELINE, pipeline=child.name, parameters=arguments)


def _echoing(activity: Activity, step: str, sets: str | None, /, **arguments: Any) -> Node:
    activity.has_policy = False
    return activity.step(step, **arguments).model_copy(update={"echoes": True, "sets": sets})


def _holding(activity: Activity, kind: Any, subject: str, body: str) -> Node:
    activity.has_policy = False
    nodes = activity.body(activity.options.children(body))
    return Node(name=activity.name, kind=kind, subject=_required(activity, subject), body=nodes)


def _required(activity: Activity, name: str) -> Any:
    if (value := activity.options.get(name)) is None:
        raise PermanentError(f"it has no {name}.")
    return value
