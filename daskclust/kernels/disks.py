"""Covering clients with k disks of one radius: swap search with growing penalties (Zhang et al. 2020)."""

import numpy as np

from daskclust.kernels.jit import kernel

TRIES = 24
"""The most candidates that one step weighs."""


@kernel
def _toggle(clients: np.ndarray, slot: int, sign: int, state: np.ndarray, losses: np.ndarray) -> None:
    """Open (``sign`` 1) or close (-1) the disk in ``slot``."""
    for q in range(len(clients)):
        c = np.uint32(clients[q])
        if state[c, 0] == 1:
            losses[np.uint64(state[c, 1])] -= state[c, 2]
        state[c, 0] += sign
        state[c, 1] += sign * slot
        if state[c, 0] == 1:
            losses[np.uint64(state[c, 1])] += state[c, 2]


@kernel
def swap_search(
    clients: np.ndarray,
    client_starts: np.ndarray,
    servers: np.ndarray,
    server_starts: np.ndarray,
    centers: np.ndarray,
    state: np.ndarray,
    losses: np.ndarray,
    draws: np.ndarray,
) -> bool:
    """Swap ``centers`` until every client is covered. False if the random ``draws``, one a step, run out.

    ``clients`` lists what each candidate covers, and ``servers`` what covers each client. A line of ``state``
    holds how many centers cover a client, the sum of their slots, and its penalty; it comes in as 0, 0, 1.
    ``losses`` comes in as zeros: line 0 is the penalty that each center alone covers, line 1 is scratch.
    """
    k, loss, spared = len(centers), losses[0], losses[1]
    for slot in range(k):
        _toggle(
            clients[client_starts[centers[slot]] : client_starts[centers[slot] + 1]],
            slot,
            np.int64(1),
            state,
            loss,
        )
    newest, dropped = -1, -1
    for step in range(len(draws)):
        n_bare, target, offset = 0, 0, draws[step] % len(state)
        for c in range(len(state)):
            if state[c, 0] == 0:
                state[c, 2] += 1
                target = c if n_bare == 0 or c <= offset else target
                n_bare += 1
        if n_bare == 0:
            return True
        first, n_servers = server_starts[target], server_starts[target + 1] - server_starts[target]
        tries = TRIES if n_servers > TRIES else n_servers
        best, entering, leaving = -(1 << 62), -1, -1
        for t in range(tries):
            candidate = servers[first + ((draws[step] >> 20) + t * n_servers // tries) % n_servers]
            if candidate == dropped and n_servers > 1:
                continue
            gain = 0
            for q in range(client_starts[candidate], client_starts[candidate + 1]):
                client = np.uint32(clients[np.uint64(q)])
                alone = state[client, 0] == 1
                gain += state[client, 2] * (state[client, 0] == 0)
                spared[np.uint64(state[client, 1] * alone)] += state[client, 2] * alone
            for slot in range(k):
                change = gain - loss[slot] + spared[slot]
                spared[slot] = 0
                if change > best and (slot != newest or k == 1):
                    best, entering, leaving = change, candidate, slot
        if entering < 0:
            return False
        newest, dropped, centers[leaving] = leaving, centers[leaving], entering
        _toggle(clients[client_starts[dropped] : client_starts[dropped + 1]], leaving, np.int64(-1), state, loss)
        _toggle(clients[client_starts[entering] : client_starts[entering + 1]], leaving, np.int64(1), state, loss)
    return False
