"""The arguments of a fit, checked before any data are read."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from daskclust.core.metrics import Metric
from daskclust.core.objective import Objective
from daskclust.errors import InputError

MOST_CLUSTERS = 1 << 20
METHODS = ("auto", "cells", "sensitivity", "kmeans++", "farthest", "uniform")
SEEDINGS = ("coreset", "k-means||", "k-means++", "random")


def draw_seed(random_state: Any) -> int:
    """The one integer that every random stream of a fit comes from."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(1 << 32))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(1 << 31))
    check_count("random_state", random_state, 0)
    return int(random_state)


def check_choice(name: str, value: Any, choices: tuple[str, ...], other: str = "") -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}{other}.")


def check_count(name: str, value: Any, least: int, auto: bool = False) -> None:
    if auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        also = ', or "auto"' if auto else ""
        raise InputError(f"{name} is {value!r}; use a whole number of {least} or more{also}.")


def check_enough(n_wanted: int, n_rows: int, n_usable: int | None = None) -> None:
    """Refuse to draw more centers than there are rows, or rows that are complete and have weight."""
    n_usable = n_rows if n_usable is None else n_usable
    if n_rows == 0:
        raise InputError("The data have no rows (0 samples). Check the path, and any filter that made them.")
    if n_usable == 0:
        raise InputError(f"None of the {n_rows:,} rows can be used: each has a missing value or a weight of zero.")
    if n_wanted > n_usable:
        usable = "" if n_usable == n_rows else " that are complete and have weight"
        raise InputError(
            f"{n_wanted:,} centers were asked for, but the data have only {n_usable:,} rows{usable} "
            f"(n_samples={n_usable}). Ask for {n_usable:,} or fewer."
        )


@dataclass(frozen=True, eq=False)
class Settings:
    """The estimators' arguments, which their docstrings describe, with the seed drawn."""

    objective: str
    n_clusters: int
    seed: int
    init: Any = "coreset"
    effort: str = "balanced"
    metric: Any = "euclidean"
    triangle_inequality: bool = False
    centers: str = "auto"
    coreset: Any = "auto"
    coreset_size: Any = "auto"
    n_init: Any = "auto"
    max_iter: Any = "auto"
    tol: float = 1e-4
    n_outliers: int = 0
    standardize: bool = False
    nan_policy: str = "raise"

    def __post_init__(self) -> None:
        check_count("n_clusters", self.n_clusters, 1)
        if self.n_clusters > MOST_CLUSTERS:
            raise InputError(f"n_clusters is {self.n_clusters:,}; the most is {MOST_CLUSTERS:,}.")
        check_count("n_outliers", self.n_outliers, 0)
        check_count("coreset_size", self.coreset_size, self.n_clusters + self.n_outliers, auto=True)
        check_count("n_init", self.n_init, 1, auto=True)
        check_count("max_iter", self.max_iter, 0, auto=True)
        check_choice("effort", self.effort, ("fast", "balanced", "best"))
        check_choice("nan_policy", self.nan_policy, ("raise", "omit", "auto"))
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise InputError(f"tol is {self.tol!r}; use a number of 0 or more.")
        if not isinstance(self.standardize, bool | np.bool_):
            raise InputError(f"standardize is {self.standardize!r}; use True or False.")
        if isinstance(self.init, str) or self.init is None or callable(self.init):
            check_choice("init", self.init, SEEDINGS, ", or an array of centers")
        if not callable(self.coreset):
            check_choice("coreset", self.coreset, METHODS, ", or a function")
        if self.goal.rule != "mean" and self.coreset == "cells":
            raise InputError('Cells are means, which suit only k-means with free centers. Use "sensitivity".')

    @cached_property
    def goal(self) -> Objective:
        """The power, the metric and the re-centering rule that these arguments stand for."""
        check_choice("objective", self.objective, ("kmeans", "kmedian", "kcenter"))
        check_choice("centers", self.centers, ("auto", "free", "rows"))
        return Objective.of(self.objective, Metric.of(self.metric, self.triangle_inequality), self.centers)
