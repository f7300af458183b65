"""k-means++ on weighted rows in memory."""

import math

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.objective import Objective
from daskclust.kernels.sampling import SPAN, seed_step


def greedy_trials(k: int) -> int:
    """The usual number of candidates for each center of greedy k-means++."""
    return 2 + int(math.log(k))


def draw(masses: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` independent positions, each drawn in proportion to ``masses``, which are not all 0."""
    running = np.cumsum(masses, dtype=np.float64)
    return np.searchsorted(running, (1 - rng.random(count)) * running[-1])


def plusplus(
    rows: np.ndarray,
    weights: np.ndarray | None,
    k: int,
    goal: Objective,
    rng: np.random.Generator,
    trials: int = 1,
    crew: Crew = ALONE,
) -> np.ndarray:
    """The positions of ``k`` rows, each drawn in proportion to its weighted cost at those before it.

    With one trial the expected k-means cost is within 8(ln k + 2) of the optimum (Arthur and Vassilvitskii,
    2007). With more, the trial that lowers the cost most is kept, which does better in practice and has no such
    guarantee. Fewer than ``k`` come back only if the rows hold no more distinct ones.
    """
    n = len(rows)
    weights = np.ones(n) if weights is None else weights
    drawn = np.empty(trials, np.int64)
    drawn[0] = draw(weights, 1, rng)[0]
    uniforms, spans = rng.random((k, trials)), np.empty(-(-n // SPAN))
    costs = np.full(n, np.inf, np.float64 if goal.metric.function else rows.dtype)
    picks: list[int] = []
    while len(picks) < k and drawn[0] >= 0:
        table = goal.costs(goal.metric.table(rows, rows.take(drawn if picks else drawn[:1], axis=0), crew))
        picks.append(seed_step(table, weights, costs, spans, uniforms[len(picks)], drawn))
    return np.array(picks)
