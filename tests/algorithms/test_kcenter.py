"""k-center against brute force: its ratios, its bounds, its outliers and its passes."""

import json
from itertools import combinations

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import daskclust
from daskclust import DaskclustWarning, InputError, KCenter, farthest_first
from daskclust.algorithms.covers import CoverTree
from daskclust.algorithms.kcenter import two_round
from daskclust.algorithms.scaling import prepare
from daskclust.core.metrics import Metric
from daskclust.passes import Run

ROUNDING = 1 + 1e-9
few = settings(max_examples=12)
SEEDS = st.integers(0, 1 << 30)


def radius_of(table, centers, n_outliers=0):
    return np.sort(table[:, list(centers)].min(axis=1))[-1 - n_outliers]


def optimum(table, k, n_outliers=0):
    return min(radius_of(table, centers, n_outliers) for centers in combinations(range(len(table)), k))


def plan(block):
    return dask.config.set({"daskclust.block-rows": block, "daskclust.fan-in": 2, "scheduler": "sync"})


def cloud(n_rows, n_columns=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


@pytest.mark.filterwarnings("ignore::daskclust.DaskclustWarning")
class TestAgainstBruteForce:
    @few
    @given(SEEDS, st.integers(1, 3), st.integers(1, 8))
    def test_farthest_first_is_within_2_and_two_rounds_within_4(self, measure, varied_rows, seed, k, block):
        rows = varied_rows(seed, 14)
        table, metric, run = measure.distances(rows, rows), Metric.of(*measure.arguments.values()), Run()
        best = optimum(table, k) * ROUNDING + 1e-7
        assert radius_of(table, farthest_first(rows, k, **measure.arguments).indices) <= 2 * best
        with plan(block):
            solution = two_round(prepare(daskclust.open(rows), metric, run), k, metric, run)
        assert solution.lower_bound <= best and run.n_passes == 1
        assert radius_of(table, solution.ids) <= min(4 * best, solution.upper_bound + 1e-7)

    @settings(max_examples=20)
    @given(SEEDS, st.integers(1, 3), st.integers(0, 2), st.integers(1, 14), st.sampled_from([0, 2, None]))
    def test_bounds_hold_at_any_depth(self, measure, varied_rows, seed, k, z, block, spare):
        rows = varied_rows(seed, 14)
        size = "auto" if spare is None else k + z + spare
        with plan(block):
            model = KCenter(k, n_outliers=z, coreset_size=size, random_state=0, **measure.arguments).fit(rows)
        table, fitted = measure.distances(rows, rows), model.model_
        best, radius = optimum(table, k, z), radius_of(table, model.center_indices_, z)
        assert model.radius_ == pytest.approx(radius, abs=1e-7)
        assert model.lower_bound_ <= best + 1e-12 and model.radius_ <= fitted.upper_bound
        assert np.count_nonzero(model.labels_ == -1) <= z
        if not z:
            assert radius <= (2 + 2.5 * fitted.depth) * best * ROUNDING + 1e-7
        elif not fitted.depth:
            assert radius <= 3.1 * best + 1e-7


def test_two_rounds_are_the_textbook_ones(force_blocks):
    rows, metric = cloud(300), Metric.of("euclidean")
    union = np.concatenate([first + farthest_first(rows[first : first + 50], 5).indices for first in range(0, 300, 50)])
    expected = union[farthest_first(rows[union], 5).indices]
    force_blocks(50, fan_in=2)
    assert two_round(daskclust.open(rows), 5, metric, Run()).ids.tolist() == expected.tolist()


def test_every_merge_conserves_weight_and_covers_its_rows(force_blocks, monkeypatch):
    rows, merge, merged = cloud(1600), CoverTree.merge, []

    def checked(tree, covers, node):
        union = merge(tree, covers, node)
        below = rows[node.position * (100 << node.level) :][: 100 << node.level]
        assert union.counts.sum() == sum(cover.counts.sum() for cover in covers) == len(below)
        assert (cdist(below, union.rows) <= union.radii).any(axis=1).all()
        assert np.array_equal(rows[union.ids], union.rows) and len(union.ids) <= 20
        merged.append(node)
        return union

    monkeypatch.setattr(CoverTree, "merge", checked)
    force_blocks(100, fan_in=2)
    assert KCenter(4, coreset_size=20).fit(rows).model_.depth == 5
    assert len(merged) == 15


@pytest.fixture(params=[None, 1], ids=["one block", "a row a block"])
def blocks(request, force_blocks):
    force_blocks(request.param)


def test_two_squares(Q, blocks):
    model = KCenter(2).fit(Q)
    assert model.radius_ == pytest.approx(8**0.5) and model.lower_bound_ == pytest.approx(2**0.5)


def test_an_outlier_counts_in_neither_radius_nor_bound(blocks):
    model = KCenter(1, n_outliers=1).fit([[0.0], [0.0], [1000.0]])
    assert (model.cluster_centers_.tolist(), model.radius_, model.lower_bound_) == ([[0]], 0, 0)
    assert model.labels_.tolist() == [0, 0, -1]


@pytest.mark.parametrize("chunks", [(1000,), (100, 650, 250)])
@pytest.mark.parametrize("gap", [False, True])
def test_indices_are_row_numbers_before_omission(chunks, gap, force_blocks):
    rows = np.zeros((1000, 1))
    rows[777], rows[3] = 50, np.nan if gap else 0
    force_blocks(max(chunks))
    model = KCenter(2, coreset_size=4, nan_policy="omit").fit(da.from_array(rows, chunks=(chunks, 1)))
    assert 777 in model.center_indices_ and model.radius_ == 0


def test_rows_of_weight_zero_are_skipped(blocks):
    model = KCenter(2).fit([[0.0], [10.0], [1e6]], sample_weight=[1, 5, 0])
    assert sorted(model.center_indices_) == [0, 1] and model.radius_ == 0


@pytest.mark.parametrize("size", ["auto", 20])
def test_too_few_distinct_rows_end_at_once(size):
    with pytest.warns(DaskclustWarning, match="3 distinct"):
        model = KCenter(5, coreset_size=size).fit(np.tile([1.0, 2, 3], 100)[:, None])
    assert model.radius_ == model.lower_bound_ == 0


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_a_rare_cluster_gets_a_center(effort):
    rows = cloud(60_000)
    rows[30_000:30_010] += 1e4
    assert KCenter(2, effort=effort, random_state=0).fit(rows).radius_ < 6


@pytest.mark.parametrize(("z", "dtype", "standardize"), [(40, "f8", False), (40, "f4", True), (3000, "f4", False)])
def test_exactly_the_scattered_rows_are_outliers(z, dtype, standardize, force_blocks):
    rng = np.random.default_rng(0)
    rows = cloud(40_000) / 10 + 30 * rng.integers(4, size=(40_000, 1))
    strays, angles = rng.choice(len(rows), z, replace=False), rng.uniform(0, 2 * np.pi, z)
    rows[strays] = rng.uniform(500, 900, (z, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    force_blocks(10_000)
    model = KCenter(4, n_outliers=z, standardize=standardize, random_state=0).fit(rows.astype(dtype))
    assert model.radius_ < 1 and np.count_nonzero(model.labels_ == -1) == z
    assert np.count_nonzero(model.labels_[strays] == -1) == z


def test_one_read_beats_exact_farthest_first(make_store, chunk_reads, force_blocks):
    rows = np.random.default_rng(0).standard_t(5, (80_000, 6)).astype("f4")
    store = make_store(rows, (10_000, 6))
    force_blocks(10_000)
    chunk_reads.clear()
    model = KCenter(32, random_state=0).fit(store)
    assert set(chunk_reads.values()) == {1} and model.n_passes_ == 1
    assert model.lower_bound_ <= model.radius_ <= farthest_first(rows, 32).radii[-1]


def test_repairs_never_raise_the_radius_and_are_counted(force_blocks):
    rows = np.random.default_rng(0).uniform(size=(6000, 2))
    force_blocks(1000, fan_in=2)
    models = [KCenter(12, coreset_size=24, max_iter=n, random_state=0).fit(da.from_array(rows)) for n in (0, 1, 3)]
    assert [(model.model_.n_iter, model.n_passes_) for model in models] == [(0, 1), (1, 3), (3, 5)]
    radii = [model.radius_ for model in models]
    assert radii == sorted(radii, reverse=True) and radii[-1] < 0.9 * radii[0]


def test_same_bits_on_any_scheduler(force_blocks):
    rows, fits = da.from_array(cloud(8000, 20).astype("f4"), chunks=(1000, 20)), []
    force_blocks(1000, fan_in=2)
    for scheduler in ("sync", "threads"):
        with dask.config.set(scheduler=scheduler):
            model = KCenter(10, n_outliers=3, coreset_size=200, max_iter=1, random_state=5).fit(rows)
            fits.append((model.center_indices_.tolist(), model.radius_, model.lower_bound_))
    assert fits[0] == fits[1]


def test_a_function_gets_bounds_only_on_the_users_word():
    model = KCenter(3, metric=lambda a, b: cdist(a, b) ** 2).fit(cloud(200))
    assert model.model_.lower_bound is None and model.model_.upper_bound is None


def test_impossible_requests_are_refused(Q, force_blocks):
    with pytest.raises(InputError, match="leaves none of the 8 rows"):
        KCenter(1, n_outliers=8).fit(Q)
    force_blocks(100, summary_bytes=2000)
    with pytest.raises(InputError, match="summary-bytes"):
        KCenter(2, n_outliers=200).fit(cloud(1000))


def test_tsplib_radii_are_near_the_published_ones(reference_data):
    published = json.loads((reference_data / "tsplib" / "optima.json").read_text())
    ratios = []
    for source in (block for name, block in published.items() if name.startswith("p_center")):
        for name, radii in source["values"].items():
            rows = np.load(reference_data / "tsplib" / f"{name}.npy")
            for k in (k for k in radii if int(k) <= 100):
                model = KCenter(int(k), random_state=0).fit(rows)
                assert model.lower_bound_ <= radii[k] + 1
                ratios.append(model.radius_ / radii[k])
    assert np.mean(ratios) <= 1.02


@pytest.mark.parametrize("scaling", [{"standardize": True}, {"metric": "cosine"}])
@pytest.mark.parametrize("seed", range(6))
def test_scaled_centers_keep_the_outlier_count_and_the_upper_bound(scaling, seed):
    rows = (3 + cloud(60, 3, seed)).astype("f4")
    assert np.count_nonzero(KCenter(3, n_outliers=4, **scaling).fit(rows).labels_ == -1) == 4
    everyone = KCenter(60, **scaling).fit(rows)
    assert everyone.radius_ <= everyone.model_.upper_bound < 1e-5
