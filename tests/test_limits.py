import numpy as np
import pytest
import zarr

import daskclust


def test_too_many_columns_are_refused_with_the_numbers(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(4, 2_000_000), chunks=(1, 2_000_000), dtype="f4")
    with pytest.raises(daskclust.InputError, match=r"2,000,000 columns.*1,048,576"):
        daskclust.KMeans(2).fit(tmp_path / "a.zarr")


def test_too_many_blocks_are_refused_with_the_numbers(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(5 << 20, 5 << 20, 8), chunks=(1024, 1024, 8), dtype="f4")
    with pytest.raises(daskclust.InputError, match=r"26,214,400 blocks.*16,777,216"):
        daskclust.open(tmp_path / "a.zarr", features=2)


def test_too_many_clusters_are_refused_with_the_numbers():
    with pytest.raises(daskclust.InputError, match=r"2,000,000.*1,048,576"):
        daskclust.KMeans(2_000_000).fit(np.zeros((3, 2)))
