"""Loops that draw rows by their cost. An empty array of weights stands for weights of 1."""

import numpy as np

from daskclust.kernels.jit import kernel

SPAN = 128
CERTAIN = 1 << 60
"""A chance of 1. Integers add up faster than floats when each sum waits for the last."""


@kernel
def seed_step(
    table: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
    spans: np.ndarray,
    uniforms: np.ndarray,
    drawn: np.ndarray,
) -> int:
    """One step of greedy k-means++. Returns the best of the candidates in ``drawn``, and draws the next ones.

    ``table`` holds what each row would cost at each candidate, and ``costs`` what it costs so far. ``drawn[0]``
    becomes -1 when nothing is left to draw. ``spans`` is room for the total of every `SPAN` rows.
    """
    n = len(costs)
    winner, lowest = 0, np.inf
    for t in range(len(table) if len(table) > 1 else 0):
        total = 0.0
        for i in range(n):
            total += weights[i] * (table[t, i] if table[t, i] < costs[i] else costs[i])
        if total < lowest:
            winner, lowest = t, total
    chosen = drawn[winner]
    for i in range(n):
        costs[i] = table[winner, i] if table[winner, i] < costs[i] else costs[i]
    costs[chosen] = 0
    total = 0.0
    for s in range(len(spans)):
        part = 0.0
        for i in range(np.uint64(s * SPAN), np.uint64(n if n < (s + 1) * SPAN else (s + 1) * SPAN)):
            part += weights[i] * costs[i]
        spans[s] = part
        total += part
    drawn[0] = -1
    for t in range(len(uniforms) if total > 0 else 0):
        # Each scan ends on an entry with some mass, even when rounding carries it to the end.
        left, before, span = uniforms[t] * total, 0.0, 0
        for s in range(len(spans)):
            if spans[s] > 0:
                span, before = s, left
                left -= spans[s]
                if left < 0:
                    break
        for i in range(span * SPAN, n if n < (span + 1) * SPAN else (span + 1) * SPAN):
            if weights[i] * costs[i] > 0:
                drawn[t] = i
                before -= weights[i] * costs[i]
                if before < 0:
                    break
    return chosen


@kernel
def below(costs: np.ndarray, weights: np.ndarray, cap: float) -> tuple[int, float]:
    """How many weighted costs reach ``cap``, and the sum of the others."""
    count, total = 0, 0.0
    for i in range(len(costs)):
        value = costs[i] * (weights[i] if len(weights) else 1.0)
        count += value >= cap
        total += 0.0 if value >= cap else value
    return count, total


@kernel
def draw_systematic(
    labels: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    base: np.ndarray,
    slope: float,
    progress: np.ndarray,
    picks: np.ndarray,
    chances: np.ndarray,
) -> int:
    """Keep each row with chance ``weight * (base[label] + slope * cost)``, evenly spaced in each cluster.

    ``progress`` starts at a uniform integer below `CERTAIN` for each cluster. Returns how many ``picks`` were made.
    """
    count = 0
    for i in range(len(labels)):
        c = np.uint64(labels[i])
        chance = (base[c] + slope * costs[i]) * (weights[i] if len(weights) else 1.0)
        chance = chance if chance < 1 else 1.0
        progress[c] += np.int64(chance * CERTAIN)
        if progress[c] >= CERTAIN and count < len(picks):
            progress[c] -= CERTAIN
            picks[count], chances[count] = i, chance
            count += 1
    return count


@kernel
def draw_pairs(labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, left: np.ndarray, pairs: np.ndarray) -> None:
    """In each cluster, the rows at which the running weight and weighted cost pass the two numbers in ``left``."""
    for i in range(len(labels)):
        c = np.uint64(labels[i])
        pairs[c, 0] = i if left[c, 0] >= 0 else pairs[c, 0]
        pairs[c, 1] = i if left[c, 1] >= 0 else pairs[c, 1]
        left[c, 0] -= weights[i]
        left[c, 1] -= weights[i] * costs[i]
