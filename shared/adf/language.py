"""ADF's expressions, as the interpreter of graphs asks for them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from shared.adf.activities.control import RETURN_VALUE, START_PIPELINE
from shared.adf.arguments import array, boolean, resolved
from shared.adf.compiling import LANGUAGE, policy_of
from shared.adf.expressions import ExpressionError, as_text, references
from shared.adf.expressions.values import kind_of
from shared.adf.parameters import RunOptions
from shared.adf.reading import Reading, child_output
from shared.data.json_values import every_value
from shared.graph.languages import Evaluated, Language, languages
from shared.graph.model import Node
from shared.graph.state import State
from shared.redaction import MASK, SHORTEST_SECRET, redact_json

_MOST_SECRETS = 200
_SHORTEST_DERIVED_SECRET = 8  # Masking such words as POST and json would garble every message.
_LONGEST_SECRET = 4000
_LONGEST_KEY = 100
_VARYING = {"utcNow", "getPastTime", "getFutureTime", "guid", "rand"}


def _arguments(node: Node, state: State) -> Evaluated:
    reading, arguments, secure = Reading(state), {}, set()
    for name, value in node.arguments.items():
        before = len(reading.secrets)
        arguments[name] = resolved(value, reading.context, reading.secrets.append)
        if node.secure_input or len(reading.secrets) > before:
            secure.add(name)
    identity = [node.arguments, reading.identity]
    if secure and node.echoes and _VARYING & references(node.arguments).functions:
        identity.append(state.run_id)  # It runs in every rerun, and with a new result.
    derived = _texts([arguments[name] for name in secure], _SHORTEST_DERIVED_SECRET)
    secrets = [
        *islice(_texts(reading.secrets, SHORTEST_SECRET), _MOST_SECRETS),
        *islice(derived, _MOST_SECRETS),
    ]
    shown = {name: MASK if name in secure else value for name, value in arguments.items()}
    if node.kind == "pipeline":
        arguments |= _for_a_child(reading).as_parameters()
    elif node.uses == START_PIPELINE:
        arguments["options"] = _for_a_child(reading).as_parameters()
        arguments["secure"] = bool(secure)
    state.saw_a_secret = bool(secure)
    return Evaluated(
        arguments, identity, shown if secure or node.kind == "pipeline" else None, secrets
    )


def _texts(value: Any, shortest: int) -> Iterator[str]:
    plain = (each for each in every_value(value) if not isinstance(each, dict | list | bool))
    return (text for text in map(as_text, plain) if shortest <= len(text) <= _LONGEST_SECRET)


def _for_a_child(reading: Reading) -> RunOptions:
    caller = reading.first_run
    return reading.options.model_copy(
        update={
            "trigger_type": "PipelineActivity",
            "trigger_name": caller.id,
            "trigger_time": None,
            "caller_name": caller.pipeline,
            "caller_run_id": caller.id,
        }
    )


def _value(expression: Any, state: State) -> Any:
    reading = Reading(state)
    value = resolved(expression, reading.context, reading.secrets.append)
    state.saw_a_secret = bool(reading.secrets)
    return value


def _holds(expression: Any, state: State) -> bool:
    value = _value(expression, state)
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return boolean(value, "The expression")


def _case(node: Node, state: State) -> str:
    if node.label == "IfCondition":
        return str(_holds(node.subject, state))
    value = _value(node.subject, state)
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise ExpressionError(
            f"The expression `on` must be a string or an integer, and is {kind_of(value)}."
        )
    return str(value)


def _items(node: Node, state: State) -> list[tuple[str, Any]]:
    items = array(_value(node.subject, state), "The expression `items`")
    state.saw_a_secret |= node.secure_input
    return [(_key(item), item) for item in items]


def _key(item: Any) -> str:
    """An object is named by its first member that is neither an object nor an array."""
    if isinstance(item, dict):
        plain = (n for n, each in item.items() if not isinstance(each, dict | list | None))
        named = {name: item[name] for name in islice(plain, 1)}
        item = next(iter(redact_json(named).values()), "")
    return " ".join(as_text(redact_json(item)).split())[:_LONGEST_KEY]


def _with_policy(node: Node, state: State) -> Node:
    retries, interval, timeout = policy_of(_value(node.policy, state))
    return node.model_copy(
        update={"retries": retries, "retry_interval": interval, "timeout": timeout}
    )


def _child_output(run_id: str) -> dict[str, Any]:
    output, is_secret = child_output(run_id)
    return output | ({RETURN_VALUE: MASK} if is_secret else {})


languages[LANGUAGE] = Language(_arguments, _holds, _items, _case, _with_policy, _child_output)
