"""``sweep``: which k?"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from daskclust.algorithms import sweep as algorithm
from daskclust.algorithms.settings import Settings, draw_seed
from daskclust.errors import InputError
from daskclust.io import sources
from daskclust.passes import Run

if TYPE_CHECKING:
    from daskclust.estimators.fitted import CenterEstimator


class Sweep(algorithm.SweepResult):
    """``table`` has a line for each k, which ``pandas.DataFrame`` takes as it is."""

    def model(self, k: int | None = None) -> "CenterEstimator":
        """The fitted estimator for ``k``, by default the suggested one."""
        from daskclust.estimators.classes import estimator_of

        k = self.suggested_k if k is None else k
        if k not in self.models:
            raise InputError(f"The sweep has no model for k={k}. Choose from {', '.join(map(str, self.models))}.")
        return estimator_of(self.models[k], self.tallies[k])

    def __repr__(self) -> str:
        lines = [f"{'k':>6} {'cost':>12} {'silhouette':>11} {'smallest':>12}"]
        for row in self.table:
            mark = "  suggested" if row["k"] == self.suggested_k else ""
            lines.append("{k:>6} {cost:>12.6g} {silhouette:>11.3f} {smallest:>12,}".format(**row) + mark)
        return "\n".join(lines)


def sweep(
    X: Any,
    ks: Iterable[int],
    *,
    objective: str = "kmeans",
    effort: str = "balanced",
    metric: Any = "euclidean",
    triangle_inequality: bool = False,
    centers: str = "auto",
    coreset: Any = "auto",
    coreset_size: int | str = "auto",
    sample_weight: Any = None,
    standardize: bool = False,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> Sweep:
    """Fit every k in ``ks`` on one shared coreset, and score them all in a second pass.

    The result has a ``table`` of exact costs, silhouettes and smallest clusters, a ``suggested_k``, and
    ``model(k)``. The other arguments are those of `KMeans`.

    Examples
    --------
    >>> sweep([[0.0], [1.0], [2.0], [50.0], [51.0], [52.0], [99.0], [100.0]], [2, 3, 4], random_state=0).suggested_k
    3
    """
    ks = algorithm.check_ks(ks)
    settings = Settings(
        objective,
        ks[-1],
        draw_seed(random_state),
        effort=effort,
        metric=metric,
        triangle_inequality=triangle_inequality,
        centers=centers,
        coreset=coreset,
        coreset_size=coreset_size,
        standardize=standardize,
        nan_policy=nan_policy,
    )
    return Sweep(**vars(algorithm.sweep(sources.open(X, weights=sample_weight), settings, ks, Run())))
