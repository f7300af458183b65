"""Covering rows with k disks of a given radius: greedily with outliers, and by swap search."""

from collections.abc import Iterator

import numpy as np

from daskclust.core.crew import Crew
from daskclust.core.groups import Groups
from daskclust.core.metrics import TABLE_ENTRIES, Metric
from daskclust.kernels.disks import TRIES, swap_search

_MOST_PAIRS = 1 << 23
_BISECTED = 1.03


def greedy_disks(table: np.ndarray, counts: np.ndarray, k: int, n_outliers: int) -> Iterator[np.ndarray]:
    """Sets of up to ``k`` centers, from a square table of distances, while bisecting on the radius.

    Each center is the row whose disk holds the most weight not yet covered. Where it then covers three times
    the radius, the search succeeds at any radius from the optimum up (Charikar et al. 2001). Covering just
    the disk has no such proof, but mostly does better, so both are tried.
    """
    least = float(table.min(where=table > 0, initial=table.max()))
    for stretch in (3, 1):
        low, high, radius = least / _BISECTED, float(table.max()), 0.0
        while True:
            inside, left = table <= radius, counts.copy()
            centers: list[int] = []
            gains = np.einsum("ij,i->j", inside, left)
            while len(centers) < k and gains.max() > 0:
                centers.append(int(gains.argmax()))
                covered = np.flatnonzero((table[:, centers[-1]] <= stretch * radius) & (left > 0))
                gains -= np.einsum("ij,i->j", inside[covered], left[covered])
                left[covered] = 0
            yield np.array(centers or [0])
            low, high = (low, radius) if left.sum() <= n_outliers else (max(low, radius), high)
            if high <= low * _BISECTED:
                break
            radius = np.sqrt(low) * np.sqrt(high)


class Pairs:
    """Which candidate centers are within reach of which clients. Clients join as they prove to matter."""

    def __init__(self, candidates: np.ndarray, metric: Metric, crew: Crew) -> None:
        self.candidates, self.metric, self.crew = candidates, metric, crew
        self.n_clients = 0
        self.clients, self.servers = np.empty(0, np.int32), np.empty(0, np.int32)
        self.reduced = np.empty(0, candidates.dtype)

    def add(self, rows: np.ndarray, margins: np.ndarray, reach: float) -> bool:
        """Take on ``rows`` as clients, and keep the pairs within the reduced ``reach``; False if too many."""
        near = np.flatnonzero(self.reduced < reach)
        parts = [(self.clients[near], self.servers[near], self.reduced[near])]
        step = max(1, TABLE_ENTRIES // len(self.candidates))
        for first in range(0, len(rows), step):
            table = self.metric.table(self.candidates, rows[first : first + step], self.crew)
            table = (table + margins[first : first + step, None].astype(table.dtype)).ravel()
            near = np.flatnonzero(table < reach)
            clients, servers = np.divmod(near.astype(np.int32), len(self.candidates))
            parts.append((clients + (self.n_clients + first), servers, table[near]))
            if sum(len(part[0]) for part in parts) > _MOST_PAIRS:
                return False
        self.clients, self.servers, self.reduced = map(np.concatenate, zip(*parts, strict=True))
        self.n_clients += len(rows)
        return True

    def cover(self, centers: np.ndarray, reach: float, work: float, rng: np.random.Generator) -> np.ndarray | None:
        """As many candidates as ``centers`` that have every client within the reduced ``reach``, if found."""
        near = np.flatnonzero(self.reduced < reach)
        clients, servers, k = self.clients.take(near), self.servers.take(near), len(centers)
        server_starts = clients.searchsorted(np.arange(self.n_clients + 1, dtype=np.int32))
        if not np.diff(server_starts).all():
            return None
        served = Groups.by_label(servers, len(self.candidates))
        step_work = self.n_clients + TRIES * (k + 2 * len(near) / len(self.candidates))
        draws = rng.integers(1 << 40, size=int(np.clip(work / step_work, 8, 20 * self.n_clients)))
        centers, state = centers.astype(np.int64), np.tile(np.array([0, 0, 1]), (self.n_clients, 1))
        covered = swap_search(
            clients.take(served.members), served.starts, servers, server_starts, centers, state,
            np.zeros((2, k), np.int64), draws,
        )  # fmt: skip
        return centers if covered else None
