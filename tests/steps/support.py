"""What the tests of Python pipelines share."""

from concurrent.futures import ThreadPoolExecutor

from shared.parameters import Parameters
from shared.runs import ledger


class Anything(Parameters):
    label: str = ""


def steps(run):
    return {each.path: each for each in ledger.list_steps(run.id)}


def statuses(run):
    return {path: "Reused" if s.reused_from else s.status for path, s in steps(run).items()}


def in_background(function, *arguments):
    return ThreadPoolExecutor(1).submit(function, *arguments)


def running():
    return next(ledger.list_runs("parent"))
