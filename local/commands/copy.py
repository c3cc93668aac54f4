"""`lakefeed copy`."""

from typing import Annotated

import typer

from local.commands import AsJson, Assignments, app
from local.commands.run import run
from local.start_up import keep_out

_FORMS = "A file, lake:PATH, files:NAME/PATH, sql:NAME/TABLE or table:NAME"


@app.command()
def copy(
    source: Annotated[str, typer.Argument(help=f"{_FORMS}; or api:NAME/PATH.")],
    target: Annotated[str, typer.Argument(help=f"{_FORMS}.")],
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Copy from any source to any target. `lakefeed list copy` shows the parameters."""
    keep_out("pandas", "numpy")  # pyarrow would import them, at a cost of 90 MB and 1 s.
    run("copy", [f"source={source}", f"target={target}", *(assignments or [])], as_json)
