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
