"""Which files in a pipeline's watched folder are for it, and which it passes over."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar, cast

from pydantic import BaseModel

from shared import settings, stores
from shared.copy.addresses import parse_address
from shared.copy.files.file_endings import is_readable
from shared.copy.files.file_stores import Place, locate
from shared.copy.files.listing import any_values, is_one_store, own_output
from shared.copy.files.source_files import FileOrder, passed_over_note
from shared.copy.parameters import CopyParameters
from shared.copy.whole_files.binary import is_binary
from shared.data import rejects
from shared.documents import Documents
from shared.errors import UsageError
from shared.lake import File, Lake, fixed_part, matches
from shared.lake.markers import is_marker
from shared.lake.temporary import final_path
from shared.parameters import Parameters, validate
from shared.rest.placeholders import Placeholders
from shared.runs.catalog_triggers import is_other_store, overlap
from shared.runs.pipeline import Pipeline
from shared.runs.run_request import RunRequest, Trigger

_SLOW_LISTING_SECONDS = 0.5
_KEPT_FOR = timedelta(minutes=20)  # Until the next sweep, with time to spare.


class Watchable(Parameters):
    """Parameters that judge a landed file themselves. With others, `source` is the judge.

    Their files are independent of each other, so even a default `concurrency` applies to them.
    """

    @abstractmethod
    def wants(self, path: str) -> bool:
        """Whether a file of this name is for the pipeline."""

    @abstractmethod
    def has_done(self, file: File) -> bool:
        """Whether some other run has dealt with this version."""

    def for_file(self, path: str) -> dict[str, Any]:
        """The parameters that make a run work on this file alone."""
        return {"source": path}


class PassedOver(BaseModel):
    """Kept only for a folder that is too slow to list each time that the monitor is drawn."""

    note: str | None
    counted: datetime


class Compared(BaseModel):
    """When a watch last looked for files that were overwritten with the same size and time."""

    day: date


_passed_over = Documents("passed-over", PassedOver)
_compared = Documents("watch-compared", Compared)


@dataclass(frozen=True)
class WatchedFolder:
    pipeline: Pipeline
    path: str
    params: Parameters

    one_run_takes_all: ClassVar[bool] = False
    """Whether a run loads every new file, and not just the one that started it."""

    @property
    def name(self) -> str:
        """What its claims and sweeps are known by."""
        return self.pipeline.name

    def counts(self, file: File) -> bool:
        """An empty file is an upload that has only begun."""
        return bool(file.size) and not self.is_marker(file)

    def is_marker(self, file: File) -> bool:
        return is_marker(self.lake, file, self.pipeline.watch or "")

    @classmethod
    def of(cls, pipeline: Pipeline) -> "WatchedFolder":
        folder, model = fixed_part(pipeline.watch or ""), pipeline.orchestrator.model
        if issubclass(model, CopyParameters):
            return WatchedCopy.checked(pipeline)
        if is_other_store(folder):
            raise UsageError(
                f"[{pipeline.name}] in pipelines.toml watches {folder}, but only `copy` can watch "
                "a store other than the lake."
            )
        subject = f"Wrong parameters for {pipeline.name}"
        params = validate(model, pipeline.params, subject)
        if not overlap(folder, getattr(params, "source", folder)):
            raise _source_is_elsewhere(pipeline)
        return cls(pipeline, folder, params)

    @property
    def lake(self) -> Lake:
        return stores.lake()

    @property
    def runs_at_once(self) -> int:
        counts_files = getattr(self.params, "concurrency_counts_files", True)
        is_set = "concurrency" in self.pipeline.params
        if isinstance(self.params, Watchable) or (is_set and counts_files):
            return int(getattr(self.params, "concurrency", 1))
        return 1

    @property
    def order(self) -> FileOrder:
        return getattr(self.params, "file_order", None) or "modified"

    def wants(self, path: str) -> bool:
        watch = self.pipeline.watch or ""
        source = getattr(self.params, "source", watch)
        if not matches(watch, path) or matches(self._rejects, path):
            return False
        if isinstance(self.params, Watchable):
            is_wanted = self.params.wants(path)
        else:
            is_wanted = matches(source, path) and not self._is_target(path)
        return is_wanted and path in (final_path(watch, path), final_path(source, path))

    def has_done(self, file: File) -> bool:
        return isinstance(self.params, Watchable) and self.params.has_done(file)

    def request(self, path: str, trigger: Trigger) -> RunRequest:
        parameters = {"source": path} if hasattr(self.params, "source") else {}
        if isinstance(self.params, Watchable):
            parameters = self.params.for_file(path)
        return RunRequest(pipeline=self.pipeline.name, parameters=parameters, trigger=trigger)

    def files(self) -> list[File]:
        """The files that are for the pipeline."""
        return self._list()[0]

    def passed_over(self) -> str | None:
        """A sentence on the files that start no run, if there are any."""
        if self.lake.names(self.path) is None:
            return None
        kept = _passed_over.get(self.pipeline.name)
        return kept.note if kept and settings.now() - kept.counted < _KEPT_FOR else self._list()[1]

    def _list(self) -> tuple[list[File], str | None]:
        began, files, others = time.monotonic(), [], []
        for file in self.lake.list(self.path):
            if self.wants(file.path) and self.counts(file):
                files.append(file)
            elif not (self._is_output(file.path) or self.is_marker(file)):
                others.append(file)
        note = passed_over_note([file for file in others if final_path(self.path, file.path)])
        is_slow = time.monotonic() - began > _SLOW_LISTING_SECONDS or self.lake is not stores.lake()
        kept = PassedOver(note=note, counted=settings.now()) if is_slow else None
        _passed_over.update(self.pipeline.name, lambda _: kept)
        return files, note

    def _is_output(self, path: str) -> bool:
        is_written = self._is_target(path) and not self._is_target(self.path)
        return is_written or matches(self._rejects, path)

    def _is_target(self, path: str) -> bool:
        target = any_values(str(getattr(self.params, "target", "")))
        return bool(target) and matches(target, path)

    @property
    def _rejects(self) -> str:
        return f"{rejects.CONTAINER}/{self.pipeline.name}"


@dataclass(frozen=True)
class WatchedCopy(WatchedFolder):
    """Its runs take their configured source, so they are one stream with those started by hand."""

    params: CopyParameters
    watched: str
    source: str
    """Both as patterns in the source's store."""

    one_run_takes_all = True

    @classmethod
    def checked(cls, pipeline: Pipeline) -> "WatchedCopy":
        params = cast(CopyParameters, pipeline.orchestrator.model(**pipeline.resolve({})))
        watch = pipeline.watch or ""
        watched = parse_address(watch if is_other_store(watch) else f"lake:{watch}")
        source = params.source_address
        folder, pattern = fixed_part(watched.path.strip("/")), any_values(source.path)
        if not is_one_store(watched, source) or not overlap(folder, pattern):
            raise _source_is_elsewhere(pipeline)
        return cls(pipeline, folder, params, watched.path.strip("/"), pattern)

    @cached_property
    def lake(self) -> Lake:
        return locate(self.params.source_address, Placeholders("watch", settings.today())).lake

    @property
    def runs_at_once(self) -> int:
        return 1

    def wants(self, path: str) -> bool:
        is_named = matches(self.watched, path) and matches(self.source, path)
        if not is_named or self._is_output(path) or path != final_path(self.source, path):
            return False
        return self._is_binary or is_readable(path, self.source, self.params)

    def request(self, path: str, trigger: Trigger) -> RunRequest:
        return RunRequest(pipeline=self.pipeline.name, trigger=trigger)

    def files(self) -> list[File]:
        """On SFTP, only a download shows some overwrites. That is too dear for every sweep."""
        name, today = self.pipeline.name, Compared(day=settings.today())
        files = super().files()
        if self.params.source_address.kind == "lake" or _compared.get(name) == today:
            return files
        _compared.update(name, lambda _: today)
        # One that it finds overwritten has another version.
        now = (self.lake.stat(f.path) if self.lake.settles_in(f) else f for f in files)
        return [file for file in now if file and self.counts(file)]

    def passed_over(self) -> str | None:
        if self.params.source_address.kind == "lake":
            return super().passed_over()
        kept = _passed_over.get(self.pipeline.name)  # Drawing the monitor calls no other host.
        return kept.note if kept else None

    def _is_output(self, path: str) -> bool:
        return self._is_written(path) or matches(self._rejects, path)

    @cached_property
    def _is_binary(self) -> bool:
        return is_binary(self.params, Placeholders("watch", settings.today()))

    @cached_property
    def _is_written(self) -> Callable[[str], bool]:
        source, today = Place(self.lake, self.source, str), Placeholders("watch", settings.today())
        outputs = [self.params.archive, self.params.target if self._is_binary else None]
        return own_output(source, outputs, today)


def _source_is_elsewhere(pipeline: Pipeline) -> UsageError:
    return UsageError(
        f"[{pipeline.name}] in pipelines.toml watches {fixed_part(pipeline.watch or '')}, but its "
        'source is somewhere else. Make them agree, or turn the trigger off with watch = "".'
    )
