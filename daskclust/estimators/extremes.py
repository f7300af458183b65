"""The public functions that find extreme rows. They do not import scikit-learn."""

from typing import Any

from daskclust.algorithms import diameter as spans
from daskclust.algorithms import farthest
from daskclust.algorithms.diameter import Diameter
from daskclust.algorithms.farthest import Traversal
from daskclust.algorithms.scaling import prepare
from daskclust.core.metrics import Metric
from daskclust.io import sources
from daskclust.passes import Run


def farthest_first(
    X: Any,
    n: int | None = None,
    *,
    start: Any = None,
    radius: float | None = None,
    metric: Any = "euclidean",
    triangle_inequality: bool = False,
    standardize: bool = False,
    nan_policy: str = "raise",
) -> Traversal:
    """Pick diverse rows, each the farthest from all picked before it: the exact greedy traversal.

    Ties go to the lowest row number, so the result does not depend on chunks or scheduler. Without
    ``start``, the radius after k picks is at most twice the least that any k centers can have.

    Parameters
    ----------
    X
        Anything that `daskclust.open` takes or returns.
    n
        The number of rows to pick. With ``radius`` it is the most, and may be left out.
    start
        The numbers of rows that are chosen already; only new rows are returned. By default the first
        pick is row 0, or the first row that is not omitted.
    radius
        Stop as soon as every row is within this distance of a pick or a starting row.
    metric
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``("minkowski", p)``, or a function
        ``f(A, B)`` that returns distances of shape ``(len(A), len(B))``.
    triangle_inequality
        Your word that a function obeys it, which lets distances be skipped.
    standardize
        Scale each column to variance 1 first, which takes one more pass. Radii are in those units.
    nan_policy
        ``"raise"`` on a missing value, or ``"omit"`` the rows that have one.

    Returns
    -------
    Traversal
        ``indices`` (row numbers), ``radii`` (the covering radius after each pick) and ``n_passes``.

    Examples
    --------
    >>> picked = farthest_first([[0], [1], [40], [43], [100], [101]], 2, start=[0])
    >>> picked.indices.tolist(), picked.radii.tolist()
    ([5, 3], [43.0, 3.0])
    """
    measure, run = Metric.of(metric, triangle_inequality), Run()
    farthest.check_request(n, start, radius)
    points = prepare(sources.open(X), measure, run, standardize=standardize, nan_policy=nan_policy)
    return farthest.farthest_first(points, n, run, metric=measure, start=start, radius=radius)


def diameter(
    X: Any,
    *,
    metric: Any = "euclidean",
    coreset_size: Any = "auto",
    exact: bool = False,
    triangle_inequality: bool = False,
    standardize: bool = False,
    nan_policy: str = "raise",
) -> Diameter:
    """Find two rows far apart, and a proven interval for the largest distance between rows, in one pass.

    Parameters
    ----------
    X
        Anything that `daskclust.open` takes or returns.
    coreset_size
        The most rows in any summary. A number k gives the classic estimate from k farthest-first centers.
    exact
        Close the interval, in up to two more passes.
    metric, triangle_inequality, standardize, nan_policy
        As for `farthest_first`. A function gives a finite ``upper`` only with ``triangle_inequality``,
        or where every pair is measured.

    Returns
    -------
    Diameter
        ``lower``, ``upper``, ``indices`` (the two rows that are ``lower`` apart) and ``n_passes``.

    Raises
    ------
    DaskclustError
        If ``exact`` meets its limit of work. The error has ``lower``, ``upper`` and ``indices``.

    Examples
    --------
    >>> found = diameter([[0, 0], [10, 0], [5, 8], [5, -8]], exact=True)
    >>> found.lower, found.upper, found.indices.tolist()
    (16.0, 16.0, [2, 3])
    """
    measure, run = Metric.of(metric, triangle_inequality), Run()
    spans.check_arguments(coreset_size, exact)
    points = prepare(sources.open(X), measure, run, standardize=standardize, nan_policy=nan_policy)
    return spans.diameter(points, run, metric=measure, coreset_size=coreset_size, exact=exact)
