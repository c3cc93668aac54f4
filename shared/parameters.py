"""Building blocks for a pipeline's parameter model, and errors that name the field."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import cache, partial
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Secret,
    SecretBytes,
    SecretStr,
    ValidationError,
    ValidationInfo,
    create_model,
)
from pydantic_core import ErrorDetails

from shared import settings
from shared.errors import UsageError
from shared.wording import closest

_FAULTS_NAMED = 5
M = TypeVar("M", bound=BaseModel)


class Parameters(BaseModel):
    """A pipeline's parameters. A string under a field describes it in `list` and the monitor.

    Orchestrators validate the resolved values again on each replay, so a validator that needs
    the clock or a setting runs only `if starting(info)`.
    """

    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, validate_default=True, defer_build=True
    )


def describes_fields() -> bool:
    """For another model's `use_attribute_docstrings`. A run turns it off: it parses the source."""
    return Parameters.model_config["use_attribute_docstrings"]


def starting(info: ValidationInfo) -> bool:
    return bool(info.context)


def _iso_date(value: Any) -> date:
    """Stricter than pydantic, which takes a number for a Unix time."""
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{value!r} is not a date. Write it as YYYY-MM-DD") from None


def _comma_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _pairs(value: Any, form: str, split: Callable[[str, str], tuple[str, str, str]]) -> Any:
    if not isinstance(value, str):
        return value
    parts = [split(part, "=") for part in re.split(r",(?![^(]*\))", value) if part.strip()]
    if not all(equals for _, equals, _ in parts):
        raise ValueError(f"write it as {form}, or as an object")
    return {name.strip(): text.strip() for name, _, text in parts}


Date = Annotated[date, BeforeValidator(_iso_date)]
RunDate = Annotated[Date, Field(default_factory=settings.today)]
Concurrency = Annotated[int, Field(ge=1, le=64)]
CommaList = BeforeValidator(_comma_list)  # Lets `a,b` stand for ["a", "b"].
Pairs = BeforeValidator(partial(_pairs, form="name=value,name=value", split=str.partition))
_TYPES = "COLUMN=TYPE, such as price=decimal(18,2),id=text"
# A column's name may hold an equals sign, and a type can't.
TypeNames = Annotated[
    dict[str, str], BeforeValidator(partial(_pairs, form=_TYPES, split=str.rpartition))
]


@cache
def fields_of(model: Any, names: tuple[str, ...]) -> type[Parameters]:
    """A model of some of another's fields, without the checks that span several."""
    fields: dict[str, Any] = {
        n: (model.model_fields[n].annotation, model.model_fields[n]) for n in names
    }
    return model_with(model.__name__, Parameters, fields)


def model_with(name: str, base: type[M], fields: dict[str, Any]) -> type[M]:
    """It has no source to take descriptions from, and pydantic's search for one is slow."""
    config = {"use_attribute_docstrings": False}
    return create_model(name, __base__=base, __cls_kwargs__=config, **fields)


def validate(model: type[M], values: Any, subject: str) -> M:
    """`values` as a `model`, or a UsageError that starts with `subject` and names each fault."""
    try:
        return model.model_validate(values, context={"starting": True})
    except ValidationError as error:
        faults = [_describe(fault, model) for fault in error.errors()[:_FAULTS_NAMED]]
        raise UsageError(f"{subject}: {'; '.join(faults)}.", _by_field(error, model)) from None


def check_storable(parameters: BaseModel, subject: str) -> None:
    """A run reads its parameters back from JSON, where these would be null or asterisks."""
    for name, value in parameters.model_dump(by_alias=True).items():
        if fault := _why_not_storable(value):
            raise UsageError(f"{subject}: {name}: {fault}", {name: fault})


def _why_not_storable(value: Any) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "Input should be a finite number."
    if isinstance(value, Secret | SecretStr | SecretBytes) and value.get_secret_value():
        return "Parameters are stored with the run. Keep a secret in a setting instead."
    if isinstance(value, dict | list | tuple | set):
        parts = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(_why_not_storable, parts)), None)
    return None


def _by_field(error: ValidationError, model: type[BaseModel]) -> dict[str, str]:
    """The first fault of each. A check of several fields blames the one that it begins with."""
    fields: dict[str, str] = {}
    for fault in error.errors():
        message = _describe(fault, model)
        name = str(fault["loc"][0]) if fault["loc"] else re.split(r"\W", message)[0]
        if fault["loc"] or name in model.model_fields:
            fields.setdefault(name, f"{message.removeprefix(f'{name}: ')}.")
    return fields


def _describe(fault: ErrorDetails, model: type[BaseModel]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    field = "".join(parts).removeprefix(".")
    if fault["type"] == "extra_forbidden":
        known = list(model.model_fields) if len(fault["loc"]) == 1 else []
        close = closest(field, known)
        hint = f"did you mean {close}?" if close else f"there are: {', '.join(known)}"
        return f"{field} is not known" + (f" ({hint})" if known else "")
    if fault["type"] == "missing":
        return f"{field} is required"
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{field}: {message}" if field else message
