from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskclust.core.crew import Crew
from daskclust.core.groups import Groups
from daskclust.core.metrics import Metric
from daskclust.errors import InputError


@pytest.fixture(autouse=True, scope="module", params=[1, 1 << 60], ids=["dot products", "differences"])
def euclidean_form(request):
    """Which one the kernel prefers depends on the CPU."""
    with mock.patch("daskclust.core.metrics.DOT_WORK", request.param):
        yield


METRICS = {
    "euclidean": ("euclidean", {}),
    "manhattan": ("cityblock", {}),
    "chebyshev": ("chebyshev", {}),
    ("minkowski", 3): ("minkowski", {"p": 3}),
    ("minkowski", 1.37): ("minkowski", {"p": 1.37}),
    ("minkowski", 40): ("minkowski", {"p": 40}),
    cdist: ("euclidean", {}),
}
cases = st.tuples(
    st.integers(0, 2**31), st.integers(1, 150), st.integers(1, 70), st.integers(1, 130), st.sampled_from("fd")
)


def reference(spec, rows, centers):
    name, options = METRICS[spec]
    return cdist(rows.astype("f8"), centers.astype("f8"), name, **options)


def sample(seed, n, d, k, dtype):
    rng = np.random.default_rng(seed)
    both = (rng.standard_normal((n + k, d)) * 100 + rng.choice([0, 1e5])).astype(dtype)
    return both[:n], both[n:]


@pytest.mark.parametrize("spec", METRICS)
@given(cases)
def test_nearest_and_table_match_float64_brute_force(spec, case):
    rows, centers = sample(*case)
    metric, truth = Metric.of(spec), reference(spec, rows, centers)
    rtol = 1e-5 if rows.dtype == "f4" else 1e-12
    found = metric.nearest(rows, centers, second=True)
    np.testing.assert_array_equal(found.labels, truth.argmin(1))
    np.testing.assert_allclose(metric.expand(found.reduced), truth.min(1), rtol)
    np.testing.assert_allclose(metric.expand(metric.table(rows, centers)), truth.T, rtol)
    if len(centers) > 1:
        np.testing.assert_allclose(metric.expand(found.second), np.sort(truth)[:, 1], 10 * rtol)


@pytest.mark.parametrize("spec", ["euclidean", "manhattan", cdist])
@given(cases)
def test_each_group_is_searched_against_its_own_candidates(spec, case):
    rows, centers = sample(*case)
    rng = np.random.default_rng(case[0])
    group = rng.integers(0, 3, len(rows), dtype=np.int32)
    lists = np.array([rng.permutation(len(centers))[:100] for _ in range(3)], np.int32)
    among = Groups.by_label(group, 3)
    found = Metric.of(spec).nearest(rows, centers, among=among, candidates=Groups.of_table(lists))
    truth = np.take_along_axis(reference(spec, rows, centers), lists[group], 1)
    np.testing.assert_array_equal(among.unsort(found.labels), lists[group, truth.argmin(1)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_guard_settles_rows_that_span_many_magnitudes(dtype):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((5000, 40))
    rows[::50] *= 10.0 ** rng.integers(3, 12, (100, 1))
    rows = rows.astype(dtype)
    centers = rows[:250] * np.array(1.001, dtype)
    found = Metric.of("euclidean").nearest(rows, centers)
    truth = reference("euclidean", rows, centers)
    np.testing.assert_allclose(truth[np.arange(5000), found.labels], truth.min(1), 1e-12)


@pytest.mark.parametrize("spec", METRICS)
@given(cases)
def test_the_metric_axioms_hold(spec, case):
    rows = sample(*case)[0][:25]
    metric = Metric.of(spec)
    table = metric.expand(metric.table(rows, rows))
    assert ((table == 0) == (rows[:, None] == rows).all(2)).all()
    np.testing.assert_array_equal(table, table.T)
    assert (table[:, None] <= (table[:, :, None] + table) * (1 + 1e-5)).all()


def test_ties_go_to_the_first_center():
    rows = np.zeros((64, 50), "f4")
    assert not Metric.of("euclidean").nearest(rows, np.eye(50, dtype="f4")).labels.any()


def test_threads_change_no_bit():
    rows, centers = sample(0, 20_011, 48, 70, "f4")
    metric = Metric.of("euclidean")
    with ThreadPoolExecutor(2) as pool:
        shared = metric.nearest(rows, centers, Crew(pool, 3), slack=1e-3, second=True)
    for a, b in zip(shared, metric.nearest(rows, centers, slack=1e-3, second=True), strict=True):
        np.testing.assert_array_equal(a, b)


def test_neighbours_start_with_the_center_itself():
    centers = sample(1, 300, 5, 1, "f8")[0]
    expected = np.argsort(cdist(centers, centers))[:, :7]
    np.testing.assert_array_equal(Metric.of("euclidean").neighbours(centers, 7), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: cdist(b, a), r"shape \(2, 3\).*\(3, 2\)"),
        (lambda a, b: -cdist(a, b), "negative"),
        (lambda a, b: cdist(a, b) * np.nan, "NaN"),
    ],
)
def test_a_faulty_function_is_named_at_once(function, message):
    with pytest.raises(InputError, match=message):
        Metric.of(function).nearest(np.eye(3), np.eye(3)[:2])
