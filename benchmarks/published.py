"""Reference data sets and the figures published for them. The tests read them through this module too."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy.spatial.distance import cdist

SIPU = ("s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "dim32", "birch1", "birch2")

# objective: (estimator, its arguments, the most that the mean ratio may be, blocks of optima.json)
TSPLIB = {
    "k-center": ("KCenter", {}, 1.10, ("p_center_pullan", "p_center_smartlab")),
    "k-median": ("KMedian", {"centers": "rows"}, 1.01, ("p_median_real", "p_median_floor")),
    "k-means": ("KMeans", {}, 1.01, ("kmeans_bagirov",)),
}


def sipu(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows of one of Fränti and Sieranoja's sets, and the means of its true clusters."""
    with np.load(folder / "sipu" / f"{name}.npz") as file:
        rows, labels = file["X"], file["labels"]
    return rows, np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])


def spam(folder: Path) -> np.ndarray:
    """Spambase as the papers cluster it, with the class as a 58th column."""
    with np.load(folder / "uci" / "spambase.npz") as file:
        return np.column_stack([file["X"], file["labels"]])


def spam_ratios(folder: Path, init: str, k: int) -> dict[str, float]:
    """Our seed and final costs, each a median of 11, over those in Bahmani et al.'s table."""
    import daskclust

    table = json.loads((folder / "uci" / "reference.json").read_text())["spambase_bahmani"]["values"]
    paper = table[{"k-means||": "kmeans|| l=2k r=5", "k-means++": "kmeans++"}[init]]
    rows, costs = spam(folder), []
    for seed in range(11):
        if init == "k-means||":
            seeds = daskclust.kmeans_parallel(rows, k, oversampling_factor=2, n_rounds=5, random_state=seed)
        else:
            seeds, _ = daskclust.kmeans_plusplus(rows, k, n_local_trials=1, random_state=seed)
        final = daskclust.KMeans(k, init=seeds, tol=0).fit(rows).cluster_centers_
        costs.append([cdist(rows, centers, "sqeuclidean").min(axis=1).sum() for centers in (seeds, final)])
    medians = zip(("seed", "final"), np.median(costs, axis=0), strict=True)
    return {stage: float(cost / (1e5 * paper[stage][str(k)])) for stage, cost in medians}


class Instance(NamedTuple):
    objective: str
    name: str
    k: int
    rows: np.ndarray
    published: float
    floored: bool
    """The published cost rounds each distance down."""

    def solve(self, seed: int, **options: Any) -> tuple[float, int]:
        """The ratio of our cost to the published one, and the depth of the tree that gave it."""
        import daskclust

        estimator, arguments, _, _ = TSPLIB[self.objective]
        model = getattr(daskclust, estimator)(self.k, random_state=seed, **arguments, **options)
        distances = cdist(self.rows, model.fit(self.rows).cluster_centers_).min(axis=1)
        if self.floored:
            distances = np.floor(distances)
        costs = {"k-center": distances.max(), "k-median": distances.sum(), "k-means": distances @ distances}
        return float(costs[self.objective] / self.published), model.model_.depth


def tsplib(folder: Path, objective: str) -> list[Instance]:
    """Every instance with k up to 100 that has a published value for this objective."""
    optima = json.loads((folder / "tsplib" / "optima.json").read_text())
    return [
        Instance(objective, name, int(k), np.load(folder / "tsplib" / f"{name}.npy"), value, "floor" in block)
        for block in TSPLIB[objective][3]
        for name, values in optima[block]["values"].items()
        for k, value in values.items()
        if int(k) <= 100
    ]


def in_blocks(n_rows: int, n_blocks: int, fan_in: int) -> AbstractContextManager[Any]:
    """Force a plan of this many blocks."""
    return dask.config.set({"daskclust.block-rows": -(-n_rows // n_blocks), "daskclust.fan-in": fan_in})
