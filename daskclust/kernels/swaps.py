"""What swapping a center for a row would save."""

import numpy as np

from daskclust.kernels.jit import kernel


@kernel
def best_swaps(
    table: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    second: np.ndarray,
    losses: np.ndarray,
    savings: np.ndarray,
    leaving: np.ndarray,
) -> None:
    """For each candidate, a line of ``table``, the center that it best replaces and what that saves.

    ``losses`` is what removing each center would cost. Only rows nearer to the candidate than to their second
    center correct it, so one scan prices all k swaps (Schubert and Rousseeuw, 2021).
    """
    balance = np.empty(len(losses))
    for t in range(len(table)):
        for c in range(len(losses)):
            balance[c] = -losses[c]
        shared = 0.0
        for i in range(len(labels)):
            cost = np.float64(table[t, i])
            if cost < second[i]:
                lower = cost < costs[i]
                shared += weights[i] * (costs[i] - cost) if lower else 0.0
                balance[np.uint64(labels[i])] += weights[i] * (np.float64(second[i]) - (costs[i] if lower else cost))
        best = 0
        for c in range(len(losses)):
            best = c if balance[c] > balance[best] else best
        savings[t], leaving[t] = shared + balance[best], best
