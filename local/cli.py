"""The `lakefeed` command. Each sub-command is a module in local/commands/."""

import argparse
import atexit
import gc
import io
import logging
import sys

from local import commands, environment
from local.start_up import start_sooner
from local.terminal import complain
from shared.discovery import import_modules
from shared.errors import LakefeedError, UsageError


def main() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and little garbage.
    atexit.register(gc.freeze)  # Nor is there any use in collecting at exit.
    logging.root.addHandler(logging.NullHandler())  # Each command chooses what to show of the log.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe on Windows would be in a code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        env, arguments = _without_env(sys.argv[1:])
        environment.prepare(env)
        if arguments[:1] in (["run"], ["rerun"], ["copy"]):
            start_sooner()
        import_modules(commands)
        # On Windows, typer would otherwise expand * and $NAME inside values, even quoted ones.
        commands.app(arguments, prog_name="lakefeed", windows_expand_args=False)
    except LakefeedError as error:
        complain(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _without_env(arguments: list[str]) -> tuple[str | None, list[str]]:
    """`--env` and `--app` may stand before the command or after it."""
    parser = argparse.ArgumentParser("lakefeed", add_help=False, allow_abbrev=False)
    parser.add_argument("--env")
    parser.add_argument("--app")
    given, rest = parser.parse_known_args(arguments)
    return given.env, rest if given.app is None else [*rest, "--app", given.app]
