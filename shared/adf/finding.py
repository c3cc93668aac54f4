"""Where a factory's files are, given a folder at or above them."""

import os
from pathlib import Path

from shared.adf.factory_json import read_json
from shared.adf.properties import member, objects_at
from shared.errors import NotFoundError, PermanentError, UsageError

KINDS = ("pipeline", "dataset", "linkedservice", "trigger")
"""The folders of git mode, in lower case. An ARM type ends in the plural."""

_SURE_SIGNS = ("pipeline", "linkedservice")  # Many other projects have a folder dataset/.
_EXPORTS = ("armtemplateforfactory.json", "templateforworkspace.json", "armtemplate_master.json")
_TYPES = ("microsoft.datafactory/factories", "microsoft.synapse/workspaces/")
_NOT_SEARCHED = {"node_modules", "venv", "site-packages", "__pycache__", "lakefeed-data"}
_MAX_FOLDERS_DEEP = 6


def find_factory(path: Path) -> Path:
    """The git-mode folder, or the ARM template, that `path` stands for."""
    if not path.exists():
        raise NotFoundError(f"There is no {path}. Give a factory's git folder or ARM template.")
    folder = path if path.is_dir() else path.parent
    if path.is_file() and (folder.name.lower() not in KINDS or _is_template(path)):
        return path
    found = find_factories(folder)
    if not found and folder.name.lower() in KINDS and json_files(folder):
        return folder.parent
    if not found:
        raise NotFoundError(
            f"{path} holds no factory. Give the folder that has pipeline/, or an ARM template."
        )
    # A repository often keeps an export beside the files that it was made from.
    found = [each for each in found if each.is_dir()] or found
    if len(found) > 1:
        names = ", ".join(each.relative_to(folder).as_posix() for each in found[:10])
        raise UsageError(f"{path} holds {len(found)} factories. Give one of them: {names}.")
    return found[0]


def find_factories(folder: Path, depth: int = 0) -> list[Path]:
    """Each git-mode folder and ARM template at or below `folder`."""
    folders, files = entries(folder)
    if exports := [file for name in _EXPORTS for file in files if file.name.lower() == name]:
        templates = exports[:1]
    else:
        # Below the top, only likely files are opened: a repository may hold much other JSON.
        likely = not depth or any(file.name.lower() == "manifest.json" for file in files)
        hinted = (f for f in files if likely or "template" in f"{folder.name}{f.name}".lower())
        templates = list(filter(_is_template, hinted))
    if any(each.name.lower() in _SURE_SIGNS and json_files(each) for each in folders):
        return [folder]
    if templates or depth == _MAX_FOLDERS_DEEP:
        return templates
    below = (each for each in folders if each.name not in _NOT_SEARCHED)
    return [found for each in below for found in find_factories(each, depth + 1)]


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its folders and its JSON files, in order, without hidden ones."""
    try:
        with os.scandir(folder) as scan:
            seen = sorted((each.name, each.is_dir()) for each in scan if each.name[0] != ".")
    except OSError as error:
        raise UsageError(f"The folder {folder} can't be read: {error.strerror}.") from None
    files = [folder / n for n, is_dir in seen if not is_dir and n.lower().endswith(".json")]
    return [folder / name for name, is_dir in seen if is_dir], files


def json_files(folder: Path, depth: int = 0) -> list[Path]:
    """Those of its sub-folders too."""
    folders, files = entries(folder)
    below = folders if depth < _MAX_FOLDERS_DEEP else []
    return files + [file for each in below for file in json_files(each, depth + 1)]


def _is_template(file: Path) -> bool:
    try:
        resources = objects_at(read_json(file), "resources")
    except PermanentError:
        # If it was meant to be one, reading it will say what is wrong.
        return "template" in file.name.lower() and "param" not in file.name.lower()
    return any(str(member(each, "type")).lower().startswith(_TYPES) for each in resources)
