"""A copy's archive: moving loaded files there, and knowing the files that follow them.

A file that a `move` or a `delete` has taken out of the source counts as archived too.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count

from shared.copy.addresses import parse_address
from shared.copy.files import taken_files
from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.file_stores import Place, locate, noted_place
from shared.copy.files.listing import own_output, refuse_if_taken_again
from shared.copy.files.loaded_files import LoadedFile
from shared.copy.files.source_files import Listing
from shared.copy.model import Copy
from shared.copy.whole_files.tasks import is_copy_of
from shared.copy.whole_files.transfers import full_path, move_file, stamped
from shared.errors import ConflictError, NotFoundError
from shared.lake import File, Lake, fixed_part

Record = dict[str, LoadedFile]


def find_in_archive(archive: Lake, loaded: LoadedFile) -> File | None:
    path, numbers = loaded.archive, count(1)
    while path and (file := archive.stat(path)):
        if _is_loaded(archive, file, loaded):
            return file
        path = stamped(loaded.archive or "", loaded.at(path), next(numbers))
    return None


def _is_loaded(lake: Lake, file: File, loaded: LoadedFile) -> bool:
    return file.size == loaded.size and digest_of_file(lake, file) == loaded.digest


class Archive:
    def __init__(self, copy: Copy, source: Place) -> None:
        self._copy, self._params, self._source = copy, copy.params, source
        self._address = copy.params.archive or copy.params.archived_to
        self._listed: set[str] = set()
        self._found: dict[tuple[str | None, ...], tuple[Lake, File] | None] = {}

    @cached_property
    def _place(self) -> Place:
        return locate(parse_address(self._address or ""), self._copy.placeholders)

    @cached_property
    def _is_output(self) -> Callable[[str], bool]:
        return own_output(self._source, [self._address], self._copy.placeholders)

    def path_for(self, path: str) -> str | None:
        """Folders below the source are kept."""
        if not self._address:
            return None
        source = self._source.path
        folder = source.rpartition("/")[0] if path == source else fixed_part(source)
        target = f"{self._place.path}/{path[len(folder) :].lstrip('/')}".lstrip("/")
        refuse_if_taken_again(self._source, self._is_output, self._place, [target])
        return target

    def move_in(self, record: Record) -> None:
        """Safe to repeat. A file that has changed since it was loaded stays, for the next load."""
        source, archive = self._source.lake, self._place.lake
        for path, old in record.items():
            if old.archive and not old.is_gone:
                with suppress(ConflictError, NotFoundError):
                    move_file(source, old.at(path), archive, old.archive, "keep both")

    def mark_taken(self, record: Record, files: list[File]) -> None:
        """Sets `taken_to`, given the source's files."""
        lake, versions = self._source.lake, {file.path: file.version for file in files}
        self._listed, self._found = {full_path(lake, path) for path in versions}, {}
        unknown = [file for file in files if file.path not in record]
        for path, old in record.items():
            if versions.get(path) == old.version:
                old.taken_to = None
            elif not (old.is_gone or self._params.archive):
                old.taken_to = taken_files.went_to(lake, path).get(old.version)
                # A copy to another folder of the source and then a delete are a move within it.
                if old.taken_to is not None and any(
                    f.size == old.size and is_copy_of(lake, f, path, old.version) for f in unknown
                ):
                    old.taken_to = None

    def has(self, loaded: LoadedFile) -> bool:
        return taken_files.DELETED in self._stops(loaded) or self.find(loaded) is not None

    def find(self, loaded: LoadedFile) -> tuple[Lake, File] | None:
        """It reads the whole file, so the answer is kept until the source is listed again."""
        if (key := (loaded.archive, loaded.taken_to, loaded.digest)) not in self._found:
            self._found[key] = self._search(loaded)
        return self._found[key]

    def _search(self, loaded: LoadedFile) -> tuple[Lake, File] | None:
        if file := self._address and find_in_archive(self._place.lake, loaded):
            return self._place.lake, file
        for lake, path in map(noted_place, filter(None, self._stops(loaded))):
            if (moved := lake.stat(path)) and _is_loaded(lake, moved, loaded):
                return lake, moved
        return None

    def _stops(self, loaded: LoadedFile) -> Iterator[str]:
        return taken_files.stops(loaded.taken_to, self._listed)

    def record_for(self, listing: Listing, record: Record) -> Record:
        """To compare the listing with."""
        params, record = self._params, dict(record)
        # Under upsert, an upload in the place of an archived file is new, whatever its bytes.
        resent_wins = params.write_mode == "upsert" and params.file_order != "name"
        for file in listing.files:
            if not (old := record.get(file.path)) or not old.is_put_away:
                continue
            is_resent = (file.version, file.modified) != (old.version, old.modified)
            # The later copy that archives the files may have failed, or not run.
            if not (params.archive or self.has(old)):
                record[file.path] = old.model_copy(update={"archive": None, "taken_to": None})
            elif resent_wins and is_resent and file.path not in listing.resumed and self.has(old):
                del record[file.path]
        return record

    def deliveries(self, old: LoadedFile | None) -> list[tuple[int, str]]:
        """Those at its path whose rows stay in the target when another file follows `old`."""
        params = self._params
        if not (old and old.is_put_away) or params.write_mode != "append" or params.watermark:
            return []
        return old.earlier + [(old.size, old.digest)] * (params.changed_files != "corrected")

    def first_left_out(self, record: Record, files: list[File]) -> str | None:
        """The path of an appended file that was put away, and whose rows `files` lack."""
        listed = {file.path: file for file in files}
        for path, old in record.items() if self._params.write_mode == "append" else ():
            if (file := listed.get(path)) and (
                not self.deliveries(old)
                or digest_of_file(self._source.lake, file, min(old.size, file.size)) == old.digest
            ):
                continue
            if old.rows and self.has(old):
                return path
        return None

    def repeats(self, record: Record, files: list[File]) -> Record:
        """The files that are such earlier deliveries again."""
        params, found = self._params, Record()
        if params.write_mode != "append" or params.changed_files:
            return found
        for file in files:
            old = record.get(file.path)
            digests = [digest for size, digest in old.earlier if size == file.size] if old else []
            if digests and (digest := digest_of_file(self._source.lake, file)) in digests:
                found[file.path] = LoadedFile.of(file, digest, archive=self.path_for(file.path))
        return found
