import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rulewood.table.binning import MISSING, apply_bins, binned, find_bins
from rulewood.table.encoding import encode_training
from tests.support import mixed_table


def bin_column(cells, n_levels=0, max_bins=255):
    values = np.array([cells], dtype=np.float64)
    bins = find_bins(values, np.array([n_levels], dtype=np.int32), 1, max_bins)
    return bins.limits[0, 1 : bins.n_bins[0]], apply_bins(bins, values, 1)[0]


def columns():
    rng = np.random.default_rng(0)
    yield rng.normal(size=300)
    yield np.sort(rng.lognormal(0, 5, size=100_000))
    yield np.where(rng.random(5_000) < 0.9, 0, rng.normal(size=5_000))
    yield np.where(rng.random(5_000) < 0.5, np.nan, rng.zipf(1.3, size=5_000))
    yield np.concatenate([rng.normal(size=1_000), [np.inf, -np.inf, 1.7e308, -0.0, 0.0] * 50])


@pytest.mark.parametrize("max_bins", [2, 16, 255])
@pytest.mark.parametrize("cells", list(columns()))
def test_codes_agree_with_the_limits(cells, max_bins):
    limits, codes = bin_column(cells, max_bins=max_bins)
    assert np.all(limits[1:] > limits[:-1]) and limits[-1] == np.inf
    assert 0.7 * max_bins <= len(limits) <= max_bins
    assert_array_equal(codes, np.where(np.isnan(cells), MISSING, 1 + np.searchsorted(limits, cells)))


def test_few_distinct_values_each_get_a_bin_even_when_rare():
    cells = np.concatenate([np.arange(200_000) % 3, np.arange(3, 255)])
    limits, codes = bin_column(cells)
    assert_array_equal(codes, cells + 1)
    assert_array_equal(limits[:-1], np.arange(254) + 0.5)


def test_many_values_fill_bins_evenly_under_short_limits():
    limits, codes = bin_column(np.random.default_rng(0).normal(size=60_000))
    sizes = np.bincount(codes)[1:]
    assert sizes.min() > 0.4 * sizes.mean() and sizes.max() < 1.6 * sizes.mean()
    assert_array_equal(limits, limits.round(3))


def test_rare_levels_past_the_cap_count_as_missing():
    cells = np.concatenate([np.arange(1_000), np.arange(300, 555), [np.nan]])
    levels, codes = bin_column(cells, n_levels=1_000)
    assert_array_equal(levels, np.arange(300, 555))
    assert_array_equal(codes, np.where((cells >= 300) & (cells < 555), cells - 299, MISSING))


def test_a_table_is_binned_once_for_all_its_weightings():
    data = encode_training(*mixed_table(0))
    table = binned(data, 1)
    assert binned(data.reweighted(data.weights * 2), 1) is table
    assert_array_equal(table.codes[2], np.nan_to_num(data.values[2] + 1))
