"""Noticing the files that have landed, whole, in a folder of the lake."""

from shared import stores
from shared.copy.files.source_files import arrivals
from shared.lake import File


class Watcher:
    """Files that are there already are left out: the app's own sweep finds those."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._lake = stores.lake()
        self._landed: set[File] = set()
        self.newly_landed()

    def newly_landed(self) -> list[str]:
        """Each version of a file is given once, the oldest first."""
        files = set(self._lake.list(self._folder))
        ready = arrivals(self._lake, files - self._landed).ready
        self._landed = (self._landed & files) | set(ready)
        return [file.path for file in ready]
