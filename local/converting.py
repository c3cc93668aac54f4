"""Converting plain files, as the command line shows it."""

import glob
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from local.terminal import err, note, print_json, say, text
from shared.convert import Conversion, ConvertOptions, convert, output_name
from shared.convert.csv_text import OwnCsv
from shared.convert.own_csv import note_converted, note_converted_place
from shared.disk import disk_errors, folded, whole_file
from shared.endings import is_lines_name, unpacked_name
from shared.errors import LakefeedError, PermanentError, UsageError
from shared.lake.writers import has_a_writer
from shared.wording import count_of

if TYPE_CHECKING:
    from shared.formats.datasets import ParquetFolder


def convert_files(files: list[Path], out: Path, options: ConvertOptions, as_json: bool) -> bool:
    """Whether every file was converted. One that fails doesn't stop the others."""
    unique = {file.resolve(): file for pattern in files for file in _named(pattern)}
    with _parquet_folder(out, options) as parquet:
        folder = _OutputFolder(out, options, set(unique), parquet)
        reports = _convert_each(list(unique.values()), folder, as_json)
    if as_json:
        print_json(reports)
    return not any(report["error"] for report in reports)


def _parquet_folder(
    out: Path, options: ConvertOptions
) -> AbstractContextManager["ParquetFolder | None"]:
    if options.format != "parquet":
        return nullcontext()
    from local.parquet_out import holding_out

    return holding_out(out, options.types)


def _convert_each(
    files: list[Path], folder: "_OutputFolder", as_json: bool
) -> list[dict[str, Any]]:
    reports: list[dict[str, Any]] = []
    for file in files:
        try:
            result = folder.convert(file)
        except LakefeedError as error:
            note(f"{file}: {error}", "red")
            reports.append({"file": str(file), "error": str(error)})
            continue
        paths = [folder.path(file, table.name) for table in result.tables]
        reports.append(_report(file, result, paths))
        if not as_json:
            _show(file, result, paths)
        if stale := folder.stale(file):
            note(f"Left as they were, and not part of this result: {', '.join(stale)}", "yellow")
    return reports


def _named(pattern: Path) -> list[Path]:
    """Windows shells leave wildcards to the program."""
    found = [pattern] if pattern.exists() else sorted(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
    if files := [file for file in found if not file.is_dir()]:
        return files
    if pattern.is_dir():
        raise UsageError(f"{pattern} is a folder. Name its files, as in {pattern / '*.json'}")
    raise UsageError(f"There is no file {pattern}.")


class _OutputFolder:
    """The output folder, and which input has made each file in it."""

    def __init__(
        self, out: Path, options: ConvertOptions, inputs: set[Path], parquet: "ParquetFolder | None"
    ) -> None:
        self._out, self._options, self._inputs = out, options, inputs
        self._parquet = parquet
        self._made: dict[str, Path] = {}

    def path(self, file: Path, table: str) -> Path:
        return self._out / output_name(_stem(file), table, self._options)

    def convert(self, file: Path) -> Conversion:
        if not file.is_file():
            raise PermanentError("A pipe can't be read twice. Save it as a file first.")
        if has_a_writer(file):
            raise PermanentError("A program is still writing it. Wait, or convert a copy of it.")
        if not _stem(file).strip("."):  # Its child tables would go to `out/..`.
            raise PermanentError("A name of dots can't name a table. Rename the file.")
        recorded: dict[Path, OwnCsv] = {}

        def on_csv(table: str, own: OwnCsv) -> None:
            if _record(partial(note_converted, own)):
                recorded[self.path(file, table)] = own

        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
        progress = Progress(
            *columns, TimeElapsedColumn(), console=err, transient=True, disable=not err.is_terminal
        )
        with (
            disk_errors(f"convert {file}"),
            progress,
            progress.open(file, "rb", description=text(file.name).plain) as stream,
        ):
            result = convert(
                stream,
                lambda table: whole_file(self.path(file, table), self._out),
                self._options,
                lines=is_lines_name(file.name),
                claim=lambda tables: self._claim(file, tables),
                share=lambda tables: self._share(file, tables),
                spool_bytes=shutil.disk_usage(tempfile.gettempdir()).free // 4,
                on_csv=on_csv,
            )
            for path, own in recorded.items():
                _record(partial(note_converted_place, own, path))
            if self._parquet:
                self._parquet.written()
        return result

    def stale(self, file: Path) -> list[str]:
        """What looks like a child table of an earlier conversion. It may be the user's own."""
        found = (self._out / _stem(file)).glob(f"*.{self._options.format}")
        return sorted(str(path) for path in found if _key(path) not in self._made)

    def _share(self, file: Path, tables: dict[str, Any]) -> dict[str, Any]:
        assert self._parquet
        return self._parquet.make_room(tables, lambda t: output_name(_stem(file), t, self._options))

    def _claim(self, file: Path, tables: list[str]) -> None:
        paths = [self.path(file, table) for table in tables]
        for path in paths:
            if path.resolve() in self._inputs:
                raise PermanentError(f"{path} is an input, and would be lost. Give another --out.")
            if other := self._made.get(_key(path)):
                raise PermanentError(
                    f"{path} is made from {other}. Rename one of them, or give another --out."
                )
        self._made |= dict.fromkeys(map(_key, paths), file)


def _record(write_note: Callable[[], None]) -> bool:
    try:
        write_note()
    except PermanentError as error:  # The CSV itself is whole, and may never be copied.
        note(f"A copy will not know this file for Lakefeed's own. {error}", "yellow")
        return False
    return True


def _stem(file: Path) -> str:
    return unpacked_name(file.name).stem


def _key(path: Path) -> str:
    return folded(str(path))


def _report(file: Path, result: Conversion, paths: list[Path]) -> dict[str, Any]:
    report = {"file": str(file), "error": None, "rows": result.rows} | asdict(result)
    tables = zip(result.tables, paths, strict=True)
    return report | {"tables": [asdict(table) | {"path": str(path)} for table, path in tables]}


def _show(file: Path, result: Conversion, paths: list[Path]) -> None:
    say(file, "bold")
    for table, path in zip(result.tables, paths, strict=True):
        say(f"  {path}: {count_of(table.rows, 'row')}, {count_of(table.columns, 'column')}")
    for remark in result.remarks():
        say(f"  {remark}", "dim")
