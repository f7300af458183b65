"""Seedings that look at all rows: random rows, k-means++ and k-means‖."""

from functools import partial
from typing import NamedTuple

import numpy as np

from daskclust.algorithms.coreset import preview, tree_coreset, with_enough_rows
from daskclust.algorithms.model import Solution
from daskclust.algorithms.plan import TreePlan, point_bytes, stream, summary_bytes
from daskclust.core.crew import Crew
from daskclust.core.effort import Effort
from daskclust.core.groups import cluster_costs
from daskclust.core.metrics import ROUGH
from daskclust.core.objective import Objective
from daskclust.core.seeding import draw, plusplus
from daskclust.core.solve import solve
from daskclust.core.summaries import Summariser, Summary
from daskclust.passes import Node, Run, fan_in
from daskclust.points import Block, Census, Points

_RACE, _PROPOSE, _ACCEPT, _SOLVE = 2, 3, 4, 5
_PROPOSAL_BYTES = 8 << 20


def _costs(goal: Objective, centers: np.ndarray | None, block: Block, slack: float = 0.0) -> np.ndarray:
    """What each row costs; with no centers yet, all cost the same."""
    if centers is None:
        return np.ones(len(block.rows))
    return goal.costs(goal.metric.nearest(block.rows, centers, block.crew, slack=slack).reduced)


def _weigh(costs: np.ndarray, block: Block) -> np.ndarray:
    return costs if block.weights is None else costs * block.weights


class _Race(NamedTuple):
    """Rows with a random key that is the smaller the more they cost, and the cost of all rows so far."""

    rows: np.ndarray
    ids: np.ndarray
    keys: np.ndarray
    cost: float


def _leaders(keys: np.ndarray, cost: float, expected: float, least: int) -> np.ndarray:
    """The total cost only grows up the tree, so a row that fails here would fail at the root."""
    keep = keys * cost < expected if cost else np.zeros(len(keys), bool)
    if np.count_nonzero(keep) < least:
        keep[np.argpartition(keys, least)[:least] if least < len(keys) else slice(None)] = True
    return np.flatnonzero(keep & np.isfinite(keys))


def _race_leaf(
    goal: Objective,
    centers: np.ndarray | None,
    expected: float,
    least: int,
    seed: tuple[int, ...],
    block: Block,
) -> _Race:
    # A round can draw copies of one row, and their ties are not worth settling.
    masses, rng = _weigh(_costs(goal, centers, block, ROUGH), block), stream(*seed, block.index)
    # Uniform keys give each row its own chance; exponential ones draw by weight without replacement.
    noise = rng.standard_exponential(len(masses)) if centers is None else 1 - rng.random(len(masses))
    with np.errstate(divide="ignore", over="ignore"):
        keys, cost = noise / masses, float(masses.sum(dtype=np.float64))
    keep = _leaders(keys, cost, expected, least)
    return _Race(block.rows[keep], block.ids(keep), keys[keep], cost)


def _race_merge(expected: float, least: int, parts: list[_Race], _: Node) -> _Race:
    rows, ids, keys = (np.concatenate(field) for field in list(zip(*parts, strict=True))[:3])
    cost = sum(part.cost for part in parts)
    keep = _leaders(keys, cost, expected, least)
    return _Race(rows[keep], ids[keep], keys[keep], cost)


def _race(
    points: Points,
    goal: Objective,
    centers: np.ndarray | None,
    expected: float,
    least: int,
    k: int,
    seed: tuple[int, ...],
    run: Run,
) -> _Race:
    """One pass that keeps each row with chance ``expected`` times its share of the cost, and ``least`` at least."""
    leaf, merge = (
        partial(_race_leaf, goal, centers, expected, least, seed),
        partial(_race_merge, expected, least),
    )
    return run.reduce(points, f"{goal.name}-sample", leaf, merge, finish=partial(with_enough_rows, k))


def random_rows(points: Points, k: int, goal: Objective, seed: int, run: Run) -> Solution:
    """``k`` rows drawn by weight, without replacement. One pass."""
    drawn = _race(points, goal, None, 0, k, k, (seed, _RACE, 0), run)
    return Solution(drawn.rows, drawn.ids)


def parallel(
    points: Points,
    k: int,
    goal: Objective,
    oversampling: float,
    n_rounds: int,
    effort: Effort,
    seed: int,
    run: Run,
) -> Solution:
    """k-means‖ (Bahmani et al., 2012), in ``n_rounds + 2`` passes.

    Each round keeps each row with chance ``oversampling * k`` times its share of the cost. The candidates are
    weighted by the rows nearest to them, and go to the weighted solve.
    """
    rows, ids = _race(points, goal, None, 0, 1, k, (seed, _RACE, 0), run)[:2]
    for turn in range(1, n_rounds + 1):
        least = max(0, k - len(rows)) if turn == n_rounds else 0
        drawn = _race(points, goal, rows, oversampling * k, least, k, (seed, _RACE, turn), run)
        rows, ids = np.concatenate([rows, drawn.rows]), np.concatenate([ids, drawn.ids])
    finish = partial(_solve_candidates, Summary(rows, None, ids), k, goal, effort, seed)
    return run.reduce(points, f"{goal.name}-weigh", partial(_count, goal, rows), _add, finish=finish)


def _count(goal: Objective, centers: np.ndarray, block: Block) -> np.ndarray:
    found = goal.metric.nearest(block.rows, centers, block.crew, slack=ROUGH)
    return cluster_costs(found.labels, found.reduced, block.weights, len(centers))[0]


def _add(parts: list[np.ndarray], _: Node) -> np.ndarray:
    return np.sum(parts, axis=0)


def _solve_candidates(
    candidates: Summary,
    k: int,
    goal: Objective,
    effort: Effort,
    seed: int,
    weights: np.ndarray,
    _: Census,
    crew: Crew,
) -> Solution:
    summary = candidates.keep(np.arange(len(weights)), weights)
    centers, picks = solve(summary, k, goal, effort, stream(seed, _SOLVE), crew)
    return Solution(
        centers,
        None if picks is None or summary.ids is None else summary.ids[picks],
        preview(summary),
        depth=1,
    )


class _Proposals(NamedTuple):
    """Independent draws in proportion to the weighted cost, and the total with each trial center added."""

    rows: np.ndarray
    ids: np.ndarray
    costs: np.ndarray
    total: float
    trial_totals: np.ndarray


def _propose_leaf(
    goal: Objective,
    centers: np.ndarray | None,
    trials: np.ndarray | None,
    count: int,
    seed: tuple[int, ...],
    block: Block,
) -> _Proposals:
    costs = _costs(goal, centers, block)
    masses = _weigh(costs, block)
    total = float(masses.sum(dtype=np.float64))
    picks = draw(masses, count, stream(*seed, 0, block.index)) if total else np.empty(0, np.int64)
    trial_totals = np.empty(0)
    if trials is not None:
        table = np.minimum(goal.costs(goal.metric.table(block.rows, trials, block.crew)), costs)
        trial_totals = _weigh(table, block).sum(axis=1, dtype=np.float64)
    return _Proposals(block.rows[picks], block.ids(picks), costs[picks], total, trial_totals)


def _propose_merge(seed: tuple[int, ...], parts: list[_Proposals], node: Node) -> _Proposals:
    """Each draw comes from one child, chosen in proportion to its total."""
    trial_totals = np.sum([part.trial_totals for part in parts], axis=0)
    if not (costly := [part for part in parts if part.total]):
        return parts[0]
    totals, slots = np.array([part.total for part in costly]), np.arange(len(costly[0].ids))
    child = draw(totals, len(slots), stream(*seed, *node))
    rows, ids, costs = (np.stack(field)[child, slots] for field in list(zip(*costly, strict=True))[:3])
    return _Proposals(rows, ids, costs, float(totals.sum()), trial_totals)


def d2_sampling(
    points: Points, k: int, goal: Objective, n_trials: int, seed: int, run: Run, start: Solution | None = None
) -> Solution:
    """k-means++ over all rows, exactly; with ``start``, the centers that follow those.

    Rows that fit in an eighth of the summary budget take one pass. Otherwise a pass draws many proposals at the
    current costs, and each is accepted with the share of its cost that later centers have left, which is the D²
    distribution again. That takes a few passes; with more than one trial, one for each center.
    """
    n_rows = points.tiling.n_rows
    if start is None and n_rows is not None and 8 * n_rows * point_bytes(points) <= summary_bytes():
        whole = TreePlan(n_rows, n_rows, n_rows, fan_in(), n_rows, points.tiling.n_blocks)
        finish = partial(_plusplus_in_memory, k, goal, n_trials, seed)
        return tree_coreset(points, Summariser(goal, "uniform"), whole, k, seed, run, finish)

    count = max(4 * n_trials, min(max(1024, 32 * k), _PROPOSAL_BYTES // point_bytes(points)))
    rng, turns = stream(seed, _ACCEPT), iter(range(1 << 62))

    def propose(centers: np.ndarray | None, trials: np.ndarray | None = None) -> _Proposals:
        place = (seed, _PROPOSE, next(turns))
        leaf = partial(_propose_leaf, goal, centers, trials, count, place)
        return run.reduce(
            points,
            f"{goal.name}-propose",
            leaf,
            partial(_propose_merge, place),
            finish=partial(with_enough_rows, k),
        )

    if start is None:
        first = propose(None)
        start = Solution(
            first.rows[:1], first.ids[:1], preview(Summary(first.rows, np.full(count, first.total / count)))
        )
    centers, ids = start.centers, np.full(len(start.centers), -1) if start.ids is None else start.ids
    pool, bars, now = None, np.empty(0), np.empty(0)
    while len(centers) < k:
        accepted = np.flatnonzero(bars < now)[:n_trials]
        if pool is None or len(accepted) < n_trials:
            pool, pick = propose(centers), None
            if not pool.total:
                break
        else:
            bars[: accepted[-1] + 1] = np.inf
            trials, trial_ids, pick = pool.rows[accepted], pool.ids[accepted], 0
            if n_trials > 1:
                pool = propose(centers, trials)
                pick = int(pool.trial_totals.argmin())
        if pick is None or n_trials > 1:
            bars, now = rng.random(count) * pool.costs, pool.costs
        if pick is not None:
            centers, ids = np.concatenate([centers, trials[pick : pick + 1]]), np.append(ids, trial_ids[pick])
            now = np.minimum(now, goal.costs(goal.metric.table(pool.rows, centers[-1:]))[0])
    return start._replace(centers=centers, ids=None if start.ids is None else ids)


def _plusplus_in_memory(k: int, goal: Objective, n_trials: int, seed: int, whole: Summary, crew: Crew) -> Solution:
    picks = plusplus(whole.points, whole.weights, k, goal, stream(seed, _ACCEPT), n_trials, crew)
    return Solution(whole.points[picks], None if whole.ids is None else whole.ids[picks], preview(whole))
