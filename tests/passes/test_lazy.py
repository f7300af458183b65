import numpy as np
import pytest
import xarray as xr

import daskclust
from daskclust.passes import lazy_array


@pytest.mark.parametrize("known", [True, False])
def test_nothing_is_read_until_the_array_is_computed(make_points, known):
    reads = []
    points = make_points(range(5), [2, 0, 3], reads.append, known=known)
    doubled = lazy_array(points, "test-double", lambda block: 2 * block.rows, np.float64, width=1)
    assert not reads
    assert doubled.compute().tolist() == [[0], [2], [4], [6], [8]]
    assert sorted(reads) == [0, 1, 2]


def test_a_raster_keeps_its_layout(force_blocks):
    force_blocks(4)
    scene = xr.DataArray(np.arange(48.0).reshape(2, 4, 6), dims=("band", "y", "x")).chunk(y=2, x=2)
    first = lazy_array(daskclust.open(scene), "test-first", lambda block: block.rows[:, 0], np.float64)
    assert first.npartitions > 1
    np.testing.assert_array_equal(first.compute(), scene[0])


def test_two_functions_of_one_input_do_not_share_keys(make_points):
    points = make_points(range(4), [2, 2])
    a, b = (lazy_array(points, "test-add", lambda block, n=n: block.rows[:, 0] + n, float) for n in (1, 2))
    assert (b - a).compute().tolist() == [1] * 4


@pytest.mark.parametrize(("known", "where"), [(True, "Row 3 has"), (False, "Row 1 of block 1 has")])
def test_a_missing_value_is_named(make_points, known, where):
    points = make_points([0, 1, 2, np.nan], [2, 2], known=known)
    with pytest.raises(daskclust.InputError, match=where):
        lazy_array(points, "test-first", lambda block: block.rows[:, 0], float).compute()
