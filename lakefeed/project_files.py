"""Importing a project's pipelines/*.py. A file that fails puts only its own pipelines in error."""

import importlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import activities
import orchestrators
from activities.steps import steps
from lakefeed.packages import PACKAGE, PACKAGES, advice, make_importable
from shared.errors import LakefeedError, UsageError
from shared.redaction import redact
from shared.runs import catalog
from shared.runs.pipeline import known_orchestrators

# The names in triggers/, which `lakefeed run` doesn't import. A test holds the two together.
TRIGGER_FUNCTIONS = {
    *("tick", "monitor", "monitor_file", "start_pipeline", "rerun", "cancel"),
    *("get_pipelines", "get_runs", "get_run", "get_preview", "get_rejects", "get_weather_chart"),
    *("get_pipeline", "get_steps", "get_watermarks", "move_watermarks", "start_backfill"),
    *("pause_pipeline", "resume_pipeline", "get_pipeline_page", "get_recent_runs"),
    *("get_run_graph", "get_rerun_plan"),
}
_FUNCTION_NAME = re.compile(r"(?!host$)[a-z][a-z0-9_-]{0,127}", re.ASCII | re.IGNORECASE)
# Not by parsing, as the file may have a syntax error.
_DEFINITION = re.compile(rb"^@(?:\w+\.)*pipeline\b.*?^def (\w+)", re.MULTILINE | re.DOTALL)


def import_project(folder: Path) -> None:
    """Import each file as `pipelines.NAME`, and put those that fail in the catalog."""
    package = folder.absolute() / PACKAGE
    files = [file for file in sorted(package.glob("*.py")) if not file.name.startswith(".")]
    reserved = TRIGGER_FUNCTIONS | catalog.trigger_functions() if files else set()
    make_importable(folder)
    broken = {}
    for file in files:
        try:
            with _all_or_nothing(reserved):
                importlib.import_module(f"{PACKAGE}.{file.stem}".removesuffix(".__init__"))
        except (Exception, SystemExit) as error:
            message = redact(_describe(error, file))
            broken[f"{PACKAGE}/{file.name}"] = catalog.BrokenFile(message, _pipelines_in(file))
    catalog.broken_files = broken


@contextmanager
def _all_or_nothing(reserved: set[str]) -> Iterator[None]:
    """Undo what the block registered if it fails, or if Azure would refuse one of the names."""
    # The SDK has no public way to list a blueprint's functions, or to take one back.
    registries = [layer.blueprint._function_builders for layer in (activities, orchestrators)]
    counts = [len(registry) for registry in registries]
    known, known_steps, modules = dict(known_orchestrators), dict(steps), set(sys.modules)
    taken = reserved | {_name(each) for registry in registries for each in registry}
    try:
        yield
        added = [each for all_, n in zip(registries, counts, strict=True) for each in all_[n:]]
        # A step made of steps is no function of the app, but it is looked up by name too.
        replaced = [name for name, step in known_steps.items() if steps[name] is not step]
        _check_names([*map(_name, added), *replaced], taken | set(replaced))
    except BaseException:
        for registry, count in zip(registries, counts, strict=True):
            del registry[count:]
        known_orchestrators.clear()
        known_orchestrators.update(known)
        steps.clear()
        steps.update(known_steps)
        _forget_modules(sys.modules.keys() - modules)
        raise


def _forget_modules(names: set[str]) -> None:
    """A sound file that the failed one imported must register its functions again."""
    for name in sorted(names, reverse=True):
        if name.partition(".")[0] == PACKAGE:
            del sys.modules[name]
            parent, _, child = name.rpartition(".")
            with suppress(KeyError, AttributeError):
                delattr(sys.modules[parent], child)


def _name(builder: Any) -> str:
    return str(builder._function.get_function_name())


def _check_names(names: list[str], earlier: set[str]) -> None:
    taken = {name.lower() for name in earlier}
    for name in names:
        if not _FUNCTION_NAME.fullmatch(name):
            raise UsageError(
                f"Azure can't name a function {name}. Start the name of a step or pipeline with a "
                "letter, and use only a to z, digits and _."
            )
        if name.lower() in taken:
            raise UsageError(
                f"The name {name} is taken by another step, pipeline or trigger (case is "
                "ignored). Rename your function."
            )
        taken.add(name.lower())


def _pipelines_in(file: Path) -> frozenset[str]:
    with suppress(OSError):
        return frozenset(name.decode() for name in _DEFINITION.findall(file.read_bytes()))
    return frozenset()


def _describe(error: BaseException, file: Path) -> str:
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    cause = str(error) if isinstance(error, LakefeedError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        cause = f"{type(error).__name__}: {error.msg}"
    if isinstance(error, ImportError):
        cause += _import_advice((error.name or "").partition(".")[0], file.parents[1])
    own = [
        f" ({Path(name).relative_to(file.parents[1]).as_posix()}, line {line})"
        for name, line in places
        if Path(name).is_relative_to(file.parent)
    ]
    return f"{PACKAGE}/{file.name} can't be loaded{own[-1] if own else ''}. {cause}"


def _import_advice(package: str, project: Path) -> str:
    is_theirs = any(project.glob(f"{package}/*.py")) or (project / f"{package}.py").exists()
    if not package or package == PACKAGE or not is_theirs:
        return ""
    if package in PACKAGES:
        return f". Your {package}/ has the name of {advice(package)}"
    return f". Move {package} into pipelines/, and import it as pipelines.{package}."
