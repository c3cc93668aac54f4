import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pytest

from shared.data.batches import text_field
from shared.data.casting import fit
from shared.data.column_texts import cell_texts
from shared.data.profiles import Profile


@pytest.fixture
def csv_batch():
    def make(cells, delimiter=","):
        field = text_field("a", "csv", delimiter)
        return pa.record_batch([pa.array(cells, pa.string())], schema=pa.schema([field]))

    return make


@pytest.fixture
def load():
    """Profiles and fits the column `a` of each part, as a copy does: its type, texts and faults."""

    def run(*parts, column=None, **options):
        whole, profiles = Profile(decimal_mark=options.get("decimal_mark")), []
        for rows in parts:
            profile = Profile()
            profile.observe(rows.slice(0, 2))
            profile = Profile.model_validate_json(profile.model_dump_json())
            profile.observe(rows.slice(2))
            whole.merge(profile, {})
            profiles.append(profile)
        target, texts, faults = column or whole.columns()[0], [], []
        for rows, profile in zip(parts, profiles, strict=True):
            fitted = fit(rows, [("a", target)], profile, **options)
            texts += cell_texts(*fitted.columns[target.name]).to_pylist()
            faults += [reason for _, (_, reason) in sorted(fitted.rejected.items())]
            assert column or not fitted.rejected or profile.may_reject()
        return target.declared, texts, faults

    return run


@pytest.fixture
def deliver(scratch):
    """Lands some files, each a list of rows under a header, and copies what is new."""

    def land(ending, *files, target="sql:dw/t", **params):
        for rows in files:
            path = f"raw/in/{len(scratch.files('raw/in'))}.{ending}"
            scratch.write(path, saved(ending, rows))
        return scratch.run("copy", source="lake:raw/in", target=target, **params)

    return land


@pytest.fixture
def table(scratch):
    return lambda: scratch.query("dw", "SELECT * FROM t ORDER BY 1")


def saved(ending, rows):
    if ending == "json":
        return json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    if ending == "zip":  # Its rows are those of several files.
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for number, member in enumerate(rows):
                archive.writestr(f"{number}.csv", saved("csv", member))
        return file.getvalue()
    if ending == "csv":
        return "".join(",".join(map(str, row)) + "\n" for row in rows)
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()
