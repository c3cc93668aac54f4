"""Reading an address's rows as plain values, for a lookup or a loop."""

from typing import Any, Self

from pydantic import model_validator

from shared import settings
from shared.copy.model import Copy
from shared.copy.parameters import NO_TARGET, CopyParameters
from shared.copy.whole_files.plans import with_listed_address
from shared.parameters import fields_of, validate
from shared.runs import ledger
from shared.runs.ledger import RunRecord

_OF_READING = (
    *("source", "query", "columns", "records", "file_order", "format", "sheet", "encoding"),
    *("delimiter", "allow_empty", "method", "body", "paging", "next_path", "page_param"),
    *("page_in", "total", "has_more", "max_pages", "run_date", "header", "members"),
    *("every_row", "formula_guards", "quoted_empty"),
)


def _as_a_copy(parameters: dict[str, Any]) -> CopyParameters:
    given = parameters | {"target": NO_TARGET, "flatten": False}
    return validate(CopyParameters, given, "Wrong parameters for lookup")


class LookupParameters(fields_of(CopyParameters, _OF_READING)):  # type: ignore[misc]
    @model_validator(mode="after")
    def _suits_its_source(self) -> Self:
        _as_a_copy(self.model_dump(exclude_defaults=True))
        return self


def reading(run_id: str, parameters: dict[str, Any], fields: dict[str, Any]) -> Copy:
    parameters, fields = with_listed_address(parameters, fields)
    validate(LookupParameters, parameters, "Wrong parameters for lookup")
    about: dict[str, Any] = {"run_id": run_id, "pipeline": "lookup", "started": settings.now()}
    return Copy(params=_as_a_copy(parameters), fields=fields, **about)


def rows_at(run: RunRecord, parameters: dict[str, Any], fields: dict[str, Any]) -> list[Any]:
    """`parameters` are a lookup's, and `fields` fill their placeholders."""
    from shared.copy.lookups import look_up

    return look_up(reading(ledger.first_run(run).id, {"run_date": run.day} | parameters, fields))
