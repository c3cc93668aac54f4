"""The language of pipelines.toml: `{item.…}`, `{params.…}` and `{STEP.…}`, beside `{run_date}`."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any

from shared.data.counts import Counts
from shared.data.json_values import strings_in, text_of
from shared.data.names import loose, matching
from shared.data.paths import keys_of, value_at
from shared.errors import PermanentError, UsageError
from shared.graph.state import State
from shared.rest.placeholders import MAX_TEXT, Placeholders, substituted
from shared.runs.ledger import Status
from shared.wording import nearest

PLACEHOLDER = re.compile(r"\{(item|[A-Za-z_][\w-]*\.[^{}\s][^{}]*|run_\w[^{}]*)\}")
OF_A_COPY = ("parent.", "watermark")
"""These are filled by the step itself."""
OF_EVERY_STEP = ("status", "error")
OF_A_WRITER = (*Counts.model_fields, "files")
"""Of a step that writes rows or files, or holds steps that may."""
COPY_OUTPUTS = (
    *("mode", "since", "watermark", "types", "new_columns", "note"),
    *("files_read", "bytes", "pages", "parents"),
)
"""A copy leaves out those that it has no value for."""

_ABSENT = object()
_FALSE = re.compile(r"|-?0+(\.0+)?|false|f|no|n|off|null|\\n", re.IGNORECASE)
"""A CSV file's values are text: PostgreSQL exports false as f, and others a null as NULL or \\N."""


def references(template: Any) -> list[str]:
    """The names in its braces, at any depth, but for the run's date and id."""
    return [name for name in _names(template) if not _is_of_the_run(name)]


def without_references(template: Any) -> Any:
    """With `{value}` for each, so that `{login.token}` is not taken for a credential."""
    return _each_text(template, partial(re.sub, r"(?:^\w+ )?\{\w[\w.-]*\}", "{value}"))


def _each_text(template: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(template, dict):
        return {name: _each_text(each, change) for name, each in template.items()}
    if isinstance(template, list):
        return [_each_text(each, change) for each in template]
    return change(template) if isinstance(template, str) else template


def of_the_run(template: Any) -> list[str]:
    return list(filter(_is_of_the_run, _names(template)))


def _names(template: Any) -> Iterator[str]:
    return (name for text in strings_in(template) for name in PLACEHOLDER.findall(text))


def filled(template: Any, state: State) -> Any:
    """One that is a whole value keeps its type. What is filled in is never read for braces."""

    def value(found: re.Match[str]) -> Any:
        if _is_of_the_run(found[1]):
            day = date.fromisoformat(state.parameters["run_date"])
            return Placeholders(state.first_run_id, day).in_json(found[0])
        return value_of(found[1], state)

    def fill(text: str) -> Any:
        if whole := PLACEHOLDER.fullmatch(text):
            return value(whole)
        return substituted(PLACEHOLDER, lambda found: text_of(value(found)) or "", text, MAX_TEXT)

    return _each_text(template, fill)


def value_of(reference: str, state: State) -> Any:
    try:
        root, *path = keys_of(reference)
    except UsageError as error:
        raise UsageError(f"{{{reference}}} is not a placeholder: {error}.") from None
    if root == "item":
        value = state.item()
    elif root == "params":
        wanted = loose(path[0]) if path else None  # Only the one that is read is unsealed.
        value = {
            name: state.parameters[name] if wanted in (None, loose(name)) else None
            for name in state.parameters
        }
    else:
        value = _fields_of(root, state)
        if path[1:] and path[0] in ("first", "rows") and value.get("rows") == []:
            raise PermanentError(
                f"{{{reference}}} has no value: {root} gave no rows. To skip the step then, add "
                f'when = "{{{root}.count}}".'
            )
    return value_within(value, path, reference)


def value_within(value: Any, path: Sequence[str], reference: str) -> Any:
    for key in path:
        if isinstance(value, dict) and key not in value:  # A database may change a name's case.
            key = matching(key, list(value)) or key
        known, value = value, value_at(value, (key,), _ABSENT)
        if value is _ABSENT:
            names = list(known) if isinstance(known, dict) else []
            raise PermanentError(
                f"{{{reference}}} has no value: there is no {key}.{nearest(key, names)}"
            )
    return value


def is_true(condition: Any, state: State) -> bool:
    value = filled(condition, state)
    if isinstance(value, str):
        return not _FALSE.fullmatch(value.strip())
    return bool(value)


def _fields_of(name: str, state: State) -> dict[str, Any]:
    if (found := state.step(name)) is None:
        raise PermanentError(f"The step {name} has not run, so it has no values.")
    node, row = found
    output = {} if row.status == Status.SKIPPED else state.output(row)
    own = output if isinstance(output, dict) else {"value": output}
    absent = dict.fromkeys(COPY_OUTPUTS if node.label == "copy" else ())
    return absent | row.model_dump(mode="json", include={*OF_EVERY_STEP, *OF_A_WRITER}) | own


def _is_of_the_run(name: str) -> bool:
    """A date's format may hold dots. A step may be called run_checks."""
    return name.startswith("run_") and "." not in name.partition(":")[0]
