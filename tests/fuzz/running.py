"""Tries a parser on numbered inputs. A number always makes the same input."""

import signal
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from random import Random

from shared.errors import LakefeedError
from tests.fuzz import expressions, factories, names, steps

MOST_CPU_SECONDS = 2

# Given a random generator, each gives an input and a function that reads it.
PARSERS = {
    "expressions": expressions.expression_case,
    "placeholders": names.placeholder_case,
    "paths": names.path_case,
    "addresses": names.address_case,
    "factories": factories.factory_case,
    "steps": steps.steps_case,
}


class TooSlow(BaseException):
    """Not an Exception, so that the code under test can't catch it."""


def fuzz(parser, numbers, seconds=float("inf")):
    """How many inputs were tried and refused, and a report of each distinct fault."""
    tried, refused, faults, end = 0, 0, {}, time.process_time() + seconds
    for number in numbers:
        if time.process_time() > end:
            break
        tried += 1
        given, read = PARSERS[parser](Random(number))
        try:
            with _time_limit():
                read()
        except LakefeedError:
            refused += 1
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if f.name != "stop" and "/lib/python" not in f.filename]
            where = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in ours[:-4:-1])
            report = f"{parser} {number}: {error!r:.150} at {where}\n    {given!r:.300}"
            faults.setdefault((type(error), ours[-1].filename, ours[-1].lineno), report)
    return tried, refused, list(faults.values())


@contextmanager
def _time_limit():
    def stop(*_):
        raise TooSlow

    if not hasattr(signal, "setitimer"):  # Windows.
        yield
        return
    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
