"""The steps `list_files`, `move` and `delete`, on any address that holds files.

Their functions have other names, as users have steps of their own called `list_files`.
"""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator

from activities.arguments import checked_arguments
from activities.file_work import run_file_work
from activities.job import Job, Outcome
from activities.steps import step
from shared.copy.addresses import check_allowed, parse_address
from shared.copy.files.source_files import FileOrder
from shared.copy.parameters import AddressText
from shared.copy.whole_files.plans import FileWork, find_files, with_listed_address
from shared.data.outputs import RowLimit, rows_output
from shared.parameters import Concurrency, Parameters, RunDate
from shared.rest.placeholders import Placeholders


def _holds_files(text: str) -> str:
    check_allowed(address := parse_address(text))
    if not address.holds_files:
        raise ValueError(f"{address} holds no files. Write lake:PATH or files:NAME/PATH")
    return text


FileAddress = Annotated[AddressText, AfterValidator(_holds_files)]


class FileStepParameters(Parameters):
    source: FileAddress
    """A file, a folder or a pattern."""
    allow_empty: bool = False
    """Succeed even if the source does not exist."""
    run_date: RunDate
    """The date for {run_date}. Default: the run's."""


class ListFilesParameters(FileStepParameters):
    file_order: FileOrder | None = None
    """By name, which is the default, or by when they were modified."""


class MoveParameters(FileStepParameters):
    target: FileAddress
    """A folder, or the new name of one file."""
    overwrite: bool = False
    """Replace a different file that has the same name."""
    concurrency: Concurrency = 4
    """Activities at a time."""


class DeleteParameters(FileStepParameters):
    recursive: bool = False
    """Delete the files in sub-folders too."""
    concurrency: Concurrency = 4
    """Activities at a time."""


P = TypeVar("P", bound=FileStepParameters)


@step(reuse=False)
def list_addressed_files(job: Job, row: dict[str, Any] | None = None, **parameters: Any) -> Any:
    """The finished files, as `lookup` gives rows: see `find_files`."""
    params, fields = _checked(job, "list_files", ListFilesParameters, parameters, row)
    files = find_files(
        params.source,
        file_order=params.file_order,
        allow_empty=params.allow_empty,
        placeholders=Placeholders(job.first_run_id, params.run_date, fields),
    )
    if not job.is_listing:
        return rows_output(RowLimit(params.source).admit(files))
    return job.add_items((file["path"], {"row": file}) for file in files)


@step
def move_addressed_files(job: Job, row: dict[str, Any] | None = None, **parameters: Any) -> Outcome:
    params, fields = _checked(job, "move", MoveParameters, parameters, row)
    return run_file_work(
        job, FileWork(action="move", run_id=job.first_run_id, fields=fields, **dict(params))
    )


@step
def delete_addressed_files(
    job: Job, row: dict[str, Any] | None = None, **parameters: Any
) -> Outcome:
    params, fields = _checked(job, "delete", DeleteParameters, parameters, row)
    return run_file_work(
        job, FileWork(action="delete", run_id=job.first_run_id, fields=fields, **dict(params))
    )


list_files = list_addressed_files.options(name="list_files")
move = move_addressed_files.options(name="move")
delete = delete_addressed_files.options(name="delete")


def _checked(
    job: Job, name: str, model: type[P], parameters: dict[str, Any], row: dict[str, Any] | None
) -> tuple[P, dict[str, Any]]:
    given, fields = with_listed_address(parameters, row or {})
    return checked_arguments(job, name, model, given), fields
