"""``KMeans``, ``KMedian`` and ``KCenter``, and ``load``."""

import inspect
from typing import Any

from daskclust.algorithms.model import Model, Tally
from daskclust.estimators.fitted import CenterEstimator


class _SumEstimator(CenterEstimator):
    """k-means and k-median differ only in the power of the distance."""

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "coreset",
        effort: str = "balanced",
        metric: Any = "euclidean",
        triangle_inequality: bool = False,
        centers: str = "auto",
        coreset: Any = "auto",
        coreset_size: int | str = "auto",
        n_init: int | str = "auto",
        max_iter: int | str = "auto",
        tol: float = 1e-4,
        standardize: bool = False,
        nan_policy: str = "raise",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.effort = effort
        self.metric = metric
        self.triangle_inequality = triangle_inequality
        self.centers = centers
        self.coreset = coreset
        self.coreset_size = coreset_size
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.nan_policy = nan_policy
        self.random_state = random_state


class KMeans(_SumEstimator):
    """Centers with a low weighted sum of squared distances, from one read of the data.

    Parameters
    ----------
    n_clusters
        The number of centers.
    init
        ``"coreset"`` solves on a summary of all rows. ``"k-means||"``, ``"k-means++"`` (greedy), ``"random"``
        and an array of centers are seedings for Lloyd's iteration.
    effort
        ``"fast"``, ``"balanced"`` or ``"best"``: time against cost. It sets whatever is ``"auto"``.
    metric
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``("minkowski", p)``, ``"cosine"``, or a function
        ``f(A, B)`` that returns the distances of shape ``(len(A), len(B))``.
    triangle_inequality
        Your word that a ``metric`` function obeys it, which allows pruning and bounds.
    centers
        ``"free"``, or ``"rows"`` for centers that are input rows. ``"auto"`` is free where the metric has a rule.
    coreset
        ``"cells"``, ``"sensitivity"``, ``"kmeans++"``, ``"farthest"``, ``"uniform"``, or a function
        ``A(points, weights, size, rng)`` that returns row numbers.
    coreset_size
        The most points in any summary.
    n_init
        Starts to take the best of. After a coreset they share the one read; other seedings repeat their passes.
    max_iter
        The most refining passes over all rows. ``"auto"`` is none after a coreset, unless the effort is
        ``"best"``, and up to 300 after other seedings.
    tol
        Refining stops when the centers' squared shifts add up to this share of a column's mean variance; for
        medians and row centers, when the cost falls by less than this share.
    standardize
        Scale each column to unit variance, at the cost of one pass. Centers stay in the input's units.
    nan_policy
        ``"raise"``, or ``"omit"`` to leave out rows with a missing value and label them -1.
    random_state
        An integer gives the same bits on any scheduler and any number of workers.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    center_indices_ : ndarray of int64
        Row numbers, when centers are rows.
    labels_ : array of int32
        NumPy for data in memory; otherwise a lazy Dask array in the input's layout.
    cost_, inertia_ : float
        Exact. For lazy input, this and ``cluster_sizes_`` take one pass on first use.
    cluster_sizes_ : ndarray of int64
        Rows in each cluster.
    n_iter_, n_passes_, n_omitted_ : int
        Refining passes (1 if the solve needed none), all passes of the fit, and rows left out.

    Examples
    --------
    >>> KMeans(2, random_state=0).fit([[0.0], [2.0], [100.0], [102.0]]).cost_
    4.0
    """

    objective = "kmeans"
    cost_names = ("cost_", "inertia_")


class KMedian(_SumEstimator):
    """Centers with a low weighted sum of distances, which outliers move less than they do means.

    Free centers are geometric medians, per-column medians under ``"manhattan"``, and spherical medians under
    ``"cosine"``. The arguments and attributes are those of `KMeans`, without ``inertia_``.

    Examples
    --------
    >>> KMedian(1).fit([[1.0], [2.0], [100.0]]).cluster_centers_
    array([[2.]])
    """

    objective = "kmedian"


class KCenter(CenterEstimator):
    """Rows such that no row is far from its nearest one, with a proof of how much better any others could be.

    Parameters
    ----------
    n_outliers
        This many of the farthest rows are left out of the radius and labelled -1, at the cost of one pass.
    max_iter
        The most repair passes, each of which adds the rows left farthest out and solves again.

    The others are those of `KMeans`. Rows of weight 0 are skipped, and other weights have no effect.

    Attributes
    ----------
    radius_, cost_ : float
        The exact largest distance from a row to its center.
    lower_bound_ : float
        No ``n_clusters`` centers have a smaller radius.

    The others are those of `KMeans`.

    Examples
    --------
    >>> KCenter(2, random_state=0).fit([[0.0], [1.0], [2.0], [50.0]]).radius_
    1.0
    """

    objective = "kcenter"
    cost_names = ("cost_", "radius_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        effort: str = "balanced",
        metric: Any = "euclidean",
        triangle_inequality: bool = False,
        n_outliers: int = 0,
        coreset_size: int | str = "auto",
        max_iter: int | str = "auto",
        standardize: bool = False,
        nan_policy: str = "raise",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.effort = effort
        self.metric = metric
        self.triangle_inequality = triangle_inequality
        self.n_outliers = n_outliers
        self.coreset_size = coreset_size
        self.max_iter = max_iter
        self.standardize = standardize
        self.nan_policy = nan_policy
        self.random_state = random_state


def estimator_of(model: Model, totals: Tally | None = None) -> CenterEstimator:
    """The fitted estimator that holds ``model``."""
    kind = next(kind for kind in (KMeans, KMedian, KCenter) if kind.objective == model.settings.objective)
    names = inspect.signature(kind).parameters.keys() - {"random_state"}
    arguments = {name: getattr(model.settings, name) for name in names}
    return kind(**arguments, random_state=model.settings.seed).adopt(model, totals)


def load(
    path: Any,
    k: int | None = None,
    *,
    metric: Any = None,
    coreset: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> CenterEstimator:
    """The fitted estimator in a run folder, or in what ``save`` wrote.

    ``k`` chooses among a sweep's models; by default it is the suggested one. Functions are not stored, so a model
    that was fitted with one as its ``metric`` or ``coreset`` must be given it again.
    """
    from daskclust.estimators.storage import load_model

    return estimator_of(*load_model(path, k, metric=metric, coreset=coreset, storage_options=storage_options))
