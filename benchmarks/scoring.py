"""Costs recomputed on all rows from the centers alone, by code that shares nothing with daskclust."""

import numba
import numpy as np

_STEP = 1 << 21


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def squared_distances(rows: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From each row to the center that it is labelled with, by direct differences in float64."""
    out = np.empty(len(rows))
    for i in range(len(rows)):
        center, total = centers[labels[i]], 0.0
        for j in range(rows.shape[1]):
            total += (np.float64(rows[i, j]) - np.float64(center[j])) ** 2
        out[i] = total
    return out


class Scorer:
    """faiss finds each row's nearest center, on centered float32 copies; distances and sums are float64."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows.astype(np.float32) if rows.dtype == np.float16 else rows
        self._origin = rows[:: max(1, len(rows) // 10_000)].mean(axis=0, dtype=np.float64)
        self._centered = np.subtract(rows, self._origin.astype(np.float32), dtype=np.float32)

    def squares(self, centers: np.ndarray) -> np.ndarray:
        """Each row's squared distance to its nearest center."""
        import faiss

        centers = np.ascontiguousarray(centers, np.float64)
        centered = (centers - self._origin.astype(np.float32)).astype(np.float32)
        out = np.empty(len(self.rows))
        for span in (slice(start, start + _STEP) for start in range(0, len(out), _STEP)):
            labels = faiss.knn(self._centered[span], centered, 1)[1].ravel()
            out[span] = squared_distances(self.rows[span], centers, labels)
        return out

    def kmeans(self, centers: np.ndarray) -> dict[str, float]:
        return {"cost": float(self.squares(centers).sum())}

    def kmedian(self, centers: np.ndarray) -> dict[str, float]:
        return {"cost": float(np.sqrt(self.squares(centers)).sum())}

    def kcenter(self, centers: np.ndarray) -> dict[str, float]:
        return {"radius": float(np.sqrt(self.squares(centers).max()))}
