import numpy as np
import pytest

from depool_ray.study.made_rows import made_rows
from tests.study.made_tables import HONEST, OVERSAMPLERS, false_alarms, found, oversampled


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_table_has_no_made_rows(name):
    assert not any(false_alarms(name, seeds=[0], sizes=[60]))


@pytest.mark.parametrize("name", OVERSAMPLERS)
@pytest.mark.parametrize(("columns", "decimals"), [(40, 6), (40, 1), (300, 2)])
def test_oversampled_rows_are_found_and_bystanders_are_not(name, columns, decimals):
    rows = found(oversampled(name, columns).round(decimals))
    named = {at for made in rows for at in (made.row, *made.sources)}
    assert len(named) > 30
    assert named.isdisjoint(range(12, 72))


@pytest.mark.parametrize(("columns", "decimals"), [(2, 9), (3, 6), (6, 2)])
def test_smote_is_found_in_few_columns_beside_a_group(columns, decimals):
    table = oversampled("SMOTE", columns).round(decimals)
    assert found(np.column_stack([table, np.arange(120) % 2]))


def test_a_speakers_own_rows_may_lie_on_a_line():
    ends = np.random.default_rng(0).normal(size=(2, 30, 20))
    table = np.vstack([*ends, ends.mean(axis=0)]).astype(np.float32)
    assert made_rows(table, np.arange(90) % 30) == []
    rows = [made.row for made in made_rows(table, np.arange(90))]
    assert len(rows) > 20
    assert min(rows) >= 60
