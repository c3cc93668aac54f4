"""This very Lakefeed as a wheel, whether it was installed from a wheel, a git URL or a clone.

Lakefeed is on no package index, and Azure's remote build has no login for a git server. So a
project carries the wheel. pyproject.toml says what goes in it, as it does for a build tool.
"""

import base64
import hashlib
import io
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lakefeed import __version__

ROOT = Path(__file__).parents[1]
REPOSITORY = "lakefeed/repository"  # Where a wheel keeps the files that a clone has at its root.
WHEEL_NAME = f"lakefeed-{__version__}-py3-none-any.whl"
_INFO = f"lakefeed-{__version__}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: lakefeed\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel() -> bytes:
    """The same files always give the same bytes."""
    repository = ROOT / REPOSITORY if (ROOT / REPOSITORY).is_dir() else ROOT
    pyproject = tomllib.loads((repository / "pyproject.toml").read_text("utf-8"))
    project = pyproject["project"]
    contents = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]
    files: dict[str, bytes] = {}
    for name in contents["only-include"]:
        files.update(_files(ROOT / name, name))
    for name, target in contents["force-include"].items():
        files.update(_files(repository / name, target))
    files = dict(sorted(files.items())) | {
        f"{_INFO}/METADATA": _lines(_metadata(project)),
        f"{_INFO}/WHEEL": _WHEEL.encode(),
        f"{_INFO}/entry_points.txt": _lines(_entry_points(project)),
    }
    files[f"{_INFO}/RECORD"] = _lines(_record(files))
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # A plain Unix file.
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel.getvalue()


def _files(source: Path, name: str) -> Iterator[tuple[str, bytes]]:
    if source.is_file():
        yield name, source.read_bytes()
        return
    for child in source.iterdir():
        # azd's Python hook leaves a virtual environment in infra/.
        if child.name != "__pycache__" and not (child / "pyvenv.cfg").exists():
            yield from _files(child, f"{name}/{child.name}")


def _metadata(project: dict[str, Any]) -> Iterator[str]:
    yield from ("Metadata-Version: 2.1", f"Name: {project['name']}", f"Version: {__version__}")
    yield f"Summary: {project['description']}"
    yield f"License: {project['license']}"
    yield f"Requires-Python: {project['requires-python']}"
    yield from (f"Requires-Dist: {requirement}" for requirement in project["dependencies"])
    for extra, requirements in project["optional-dependencies"].items():
        yield f"Provides-Extra: {extra}"
        for requirement in requirements:
            package, _, marker = requirement.partition(";")
            condition = f"({marker.strip()}) and " if marker else ""
            yield f"Requires-Dist: {package}; {condition}extra == '{extra}'"


def _entry_points(project: dict[str, Any]) -> Iterator[str]:
    groups = {"console_scripts": project["scripts"]} | project["entry-points"]
    for group, points in groups.items():
        yield f"[{group}]"
        yield from (f"{name} = {target}" for name, target in points.items())


def _record(files: dict[str, bytes]) -> Iterator[str]:
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        yield f'"{name}",sha256={digest},{len(content)}'
    yield f"{_INFO}/RECORD,,"


def _lines(lines: Iterator[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
