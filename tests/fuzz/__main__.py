"""Fuzzes the parsers: python -m tests.fuzz --seconds 120"""

import argparse
import sys
from contextlib import chdir
from itertools import count
from tempfile import TemporaryDirectory

import tests.support.loopback_only.sitecustomize  # noqa: F401
from local.environment import forget_real_settings
from local.functions import load_functions
from tests.fuzz.running import PARSERS, fuzz


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU, for each parser")
    parser.add_argument("--seed", type=int, default=0, help="the first input's number")
    parser.add_argument("--parsers", choices=PARSERS, nargs="+", default=list(PARSERS))
    options = parser.parse_args()
    forget_real_settings()
    load_functions()
    failed = False
    for name in options.parsers:
        with TemporaryDirectory() as folder, chdir(folder):
            tried, refused, faults = fuzz(name, count(options.seed), options.seconds)
        summary = f"{name}: {tried:,} inputs, {refused:,} refused, {len(faults)} faults."
        print(*faults, summary, sep="\n", flush=True)
        failed |= bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
