"""Bad input gets one message that names the cause, and leaves nothing behind."""

import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import daskclust
from daskclust import InputError, KCenter, KMeans, KMedian


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 2)), r"no rows|0 rows|0 sample"),
        (np.empty((5, 0)), r"no columns|0 feature"),
        (np.array([["a", "b"], ["c", "d"]]), r"text|numbers|numeric"),
        (np.ones((4, 2), complex), r"[Cc]omplex"),
        (scipy.sparse.eye_array(4, format="csr"), r"[Ss]parse"),
        (np.full((4, 2), 1e200), r"1e\+200"),
    ],
    ids=["no rows", "no columns", "text", "complex", "sparse", "huge"],
)
def test_data_that_cannot_be_clustered(Estimator, X, message):
    with pytest.raises((InputError, TypeError) if scipy.sparse.issparse(X) else InputError, match=message):
        Estimator(2).fit(X)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_the_first_missing_value_is_named(Estimator, lay, Q, gap):
    model = Estimator(2, random_state=0).fit(Q)
    Q[[5, 7], [1, 0]] = gap
    with pytest.raises(InputError, match=r"Row 5 .* column 1"):
        Estimator(2).fit(lay(Q, 2))
    with pytest.raises(InputError, match=r"Row 5 .* column 1"):
        model.score(lay(Q, 2))
    with pytest.raises(InputError, match=r"Row [57] "):
        np.asarray(model.predict(lay(Q, 2)))


def test_omitted_rows_are_labelled_counted_and_left_out_of_the_cost(Estimator, lay, Q):
    holed = np.insert(Q, [0, 5], [[np.nan, 1e9], [np.nan, np.nan]], axis=0)
    model = Estimator(2, nan_policy="omit", random_state=0).fit(lay(holed, 1))
    assert_array_equal(model.labels_, np.insert(model.predict(Q), [0, 5], -1))
    assert model.n_omitted_ == 2
    assert model.cost_ == pytest.approx(Estimator(2, random_state=0).fit(Q).cost_, rel=1e-5)
    assert np.isnan(np.asarray(model.transform(lay(holed, 1)))[[0, 6]]).all()


def test_no_complete_row_is_an_error(Estimator, lay):
    with pytest.raises(InputError, match=r"missing|rows"):
        Estimator(1, nan_policy="omit").fit(lay([np.nan] * 4, 2))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 7 + [-1], "negative"),
        ([1] * 7 + [np.nan], "NaN"),
        ([1] * 5, r"(?s)(?=.*\b5\b)(?=.*\b8\b)"),
        ([0] * 8, "weight"),
        ([1] + [0] * 7, "weight"),
    ],
    ids=["negative", "NaN", "too few", "all zero", "fewer than k"],
)
def test_weights_that_cannot_be_used(Estimator, lay, Q, weights, message):
    with pytest.raises(InputError, match=message):
        Estimator(2).fit(lay(Q, 3), sample_weight=np.array(weights, float))


def test_a_negative_weight_that_is_only_rounding_counts_as_zero(lay):
    model = KMeans(1).fit(lay([2, 4, 1e9], 1), sample_weight=[1, 1, -4e-8])
    assert_array_equal(model.cluster_centers_, [[3]])


@pytest.mark.parametrize("method", ["predict", "transform", "score", "assign"])
def test_the_wrong_number_of_columns_is_refused_at_once(Estimator, lay, Q, method):
    model = Estimator(2, random_state=0).fit(Q)
    with pytest.raises(InputError, match=r"(?s)(?=.*\b3\b)(?=.*\b2\b)"):
        getattr(model, method)(lay(np.ones((4, 3)), 2))


def test_a_missing_path_is_named_and_not_created(tmp_path):
    with pytest.raises(InputError, match=r"typo\.zarr"):
        KMeans(2).fit(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


def test_a_group_is_refused_with_its_arrays_listed(Q, tmp_path):
    group = zarr.create_group(tmp_path / "group.zarr")
    for name in ("first", "second"):
        group.create_array(name, data=Q)
    with pytest.raises(InputError, match=r"(?s)first.*second"):
        KMeans(2).fit(tmp_path / "group.zarr")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(0), "n_clusters"),
        (KMeans(2.5), "n_clusters"),
        (KMeans(2, effort="extreme"), "effort"),
        (KMeans(2, init="kmeans++"), "init"),
        (KMeans(2, init=np.zeros((3, 2))), "init"),
        (KMeans(2, init=np.zeros((2, 3))), "init"),
        (KMeans(2, init=np.full((2, 2), np.nan)), "init"),
        (KMeans(2, max_iter=-1), "max_iter"),
        (KMeans(2, tol=-1), "tol"),
        (KMeans(4, coreset_size=3), "coreset_size"),
        (KMeans(2, nan_policy="ignore"), "nan_policy"),
        (KMeans(2, random_state="seed"), "random_state"),
        (KMeans(2, metric="hamming"), "hamming"),
        (KMeans(2, metric="manhattan", centers="free"), "rows"),
        (KMedian(2, metric="chebyshev", centers="free"), "rows"),
        (KMedian(2, metric=("minkowski", 0.5)), "0.5"),
        (KMedian(2, coreset="cells"), "[Cc]ells"),
        (KCenter(2, n_outliers=-1), "n_outliers"),
    ],
    ids=lambda value: "" if isinstance(value, str) else " ".join(repr(value).split()),
)
def test_a_bad_argument_is_refused_before_any_read(model, message, Q, make_store, chunk_reads):
    with pytest.raises(InputError, match=message):
        model.fit(make_store(Q, (4, 2)))
    assert not chunk_reads


@pytest.mark.parametrize(
    ("metric", "message"),
    [(lambda A, B: np.ones(len(A)), "shape"), (lambda A, B: -np.ones((len(A), len(B))), "negative")],
)
def test_a_faulty_metric_function_is_caught(Estimator, lay, Q, metric, message):
    with pytest.raises(InputError, match=message):
        Estimator(2, metric=metric).fit(lay(Q, 3))


def test_cost_checks_its_centers(Q):
    for centers in (np.zeros((2, 3)), np.empty((0, 2)), np.full((1, 2), np.nan)):
        with pytest.raises(InputError, match="center"):
            daskclust.cost(Q, centers)
