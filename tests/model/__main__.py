"""Many histories: python -m tests.model --histories 2000"""

import argparse
import faulthandler
import gc
import logging
import os
import sys
import traceback
from contextlib import closing
from itertools import repeat

import tests.support.loopback_only.sitecustomize  # noqa: F401
from local.environment import forget_real_settings
from local.functions import load_functions
from tests.drill.__main__ import azurite_accounts
from tests.model.history import play
from tests.model.pipelines import CASES, cases_for
from tests.model.rules import BrokenRuleError
from tests.model.world import new_world
from tests.support.postgres import running_postgres


def postgres_servers():
    with running_postgres() as url:
        yield from repeat(url)


BACK_ENDS = {
    "embedded": lambda: (yield from repeat(None)),
    "postgres": postgres_servers,
    "azurite": azurite_accounts,
}


def passes(name, seed, back_end, server, *, is_told):
    with new_world(**({back_end: server} if server else {})) as world:
        try:
            play(CASES[name], seed, world)
        except Exception as error:
            why = str(error) if isinstance(error, BrokenRuleError) else traceback.format_exc()
            again = f"python -m tests.model --on {back_end} --case {name} --seed {seed} -n 1"
            print(f"\nFAILED {again}", *world.story, f"BROKEN: {why}", sep="\n  ", flush=True)
            return False
        if is_told:
            print(f"\nPassed: {name}, seed {seed}", *world.story, sep="\n  ")
        return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--histories", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="the first history's")
    parser.add_argument("--on", choices=BACK_ENDS, default="embedded")
    parser.add_argument("--case", default="", help="only the cases with this in their name")
    parser.add_argument("--stop", action="store_true", help="at the first failure")
    options = parser.parse_args()
    names = [name for name in cases_for(options.on) if options.case in name]
    if not names:
        parser.error(f"--case must be part of one of: {', '.join(cases_for(options.on))}")
    forget_real_settings()
    load_functions()
    logging.disable(logging.CRITICAL)
    ran, failed = 0, []
    with closing(BACK_ENDS[options.on]()) as servers:
        for ran, seed in enumerate(range(options.seed, options.seed + options.histories), 1):
            name, is_told = names[seed % len(names)], options.histories == 1
            faulthandler.dump_traceback_later(300)  # Shows where a history hangs.
            if not passes(name, seed, options.on, next(servers), is_told=is_told):
                failed.append(seed)
                if options.stop:
                    break
            if ran % 100 == 0:
                print(f"{ran} so far, of which {len(failed)} failed.", flush=True)
            if ran == 1:
                gc.freeze()  # The modules, which every collection would otherwise go through.
    seconds = sum(os.times()[:4])
    print(f"{ran} histories ran on {options.on}, in {seconds:.0f} s of CPU. Failed: {failed or 0}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
