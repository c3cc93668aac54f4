"""A folder of JSON → a folder of CSV or Parquet."""

from typing import Any, Self

from pydantic import model_validator

from activities.json_to_csv import convert_json_file, list_json_files
from orchestrators.frame import Flow, Run, pipeline
from shared.convert import ConvertOptions, output_name
from shared.copy.converted import conversions
from shared.copy.converted.mirroring import is_json_source, target_stem
from shared.copy.files.source_files import FileSource
from shared.lake import File, LakeFolder, LakePattern
from shared.parameters import Concurrency
from shared.scheduling.folders import Watchable


class Folders(Watchable, FileSource):
    source: LakePattern = "raw/Verde"
    """A file, a folder with its sub-folders, or either with wildcards."""
    target: LakeFolder = "cleansed/Verde"
    """The folder for the tables."""
    schema_folder: LakeFolder | None = None
    """The folder whose Parquet files share schemas, if it is one above `target`."""
    concurrency: Concurrency = 4
    """Files at a time."""


class JsonToCsvParameters(ConvertOptions, Folders):
    @model_validator(mode="after")
    def _schema_folder_holds_the_target(self) -> Self:
        if self.schema_folder and not f"{self.target}/".startswith(f"{self.schema_folder}/"):
            raise ValueError("schema_folder must be `target`, or a folder above it")
        return self

    def wants(self, path: str) -> bool:
        return is_json_source(self.source, path)

    def has_done(self, file: File) -> bool:
        stem = target_stem(self.source, self.target, file.path)
        return conversions.has_version(output_name(stem, "", self), file)

    def for_file(self, path: str) -> dict[str, Any]:
        folder = target_stem(self.source, self.target, path).rpartition("/")[0]
        shared = {"schema_folder": self.schema_folder or self.target}
        return {"source": path, "target": folder} | (shared if self.format == "parquet" else {})


@pipeline
def json_to_csv(run: Run, params: JsonToCsvParameters) -> Flow[None]:
    """Convert each JSON file in a folder to CSV or Parquet."""
    files = yield from run.list(list_json_files, files=params.file_source())
    yield from run.for_each(
        files,
        convert_json_file,
        params.concurrency,
        source=params.source,
        target=params.target,
        schema_folder=params.schema_folder,
        options=params.model_dump(include=set(ConvertOptions.model_fields)),
    )
