"""`lakefeed pause` and `lakefeed resume`."""

from local.commands import AppUrl, AsJson, PipelineName, app


@app.command()
def pause(pipeline: PipelineName, app_url: AppUrl = None, as_json: AsJson = False) -> None:
    """Stop a pipeline's schedule and watch from starting runs. Runs under way go on."""
    _set_paused(pipeline, True, app_url, as_json)


@app.command()
def resume(pipeline: PipelineName, app_url: AppUrl = None, as_json: AsJson = False) -> None:
    """Turn a paused pipeline's triggers on again."""
    _set_paused(pipeline, False, app_url, as_json)


def _set_paused(pipeline: str, wanted: bool, app_url: str | None, as_json: bool) -> None:
    from local.deployed import deployed_app
    from local.functions import load_pipelines
    from local.stores_in_use import describe_stores
    from local.terminal import note, print_json, say
    from shared.scheduling.pausing import set_paused

    if app_url:
        state = deployed_app(app_url).post("pipelines", pipeline, "pause" if wanted else "resume")
    else:
        load_pipelines()
        note(describe_stores())
        state = set_paused(pipeline, wanted)
    if as_json:
        print_json(state)
    elif wanted:
        say(f"{pipeline} is paused: its schedule is passed over, and new files wait.")
    else:
        say(f"{pipeline} is not paused. `lakefeed backfill` runs any dates that it missed.")
