"""Metrics: the named ones on the fused kernel, and a user's own function behind the same methods."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_name

from daskclust.core.crew import ALONE, Crew
from daskclust.core.groups import Groups
from daskclust.errors import InputError
from daskclust.kernels import nearest as kernels
from daskclust.kernels.groups import smallest

ROUGH = 1e-3
"""The ``slack`` of searches inside a solve: a center this much farther than the nearest will do."""

_FORMS = {
    "euclidean": kernels.EUCLIDEAN,
    "cosine": kernels.EUCLIDEAN,
    "manhattan": kernels.MANHATTAN,
    "chebyshev": kernels.CHEBYSHEV,
    "minkowski": kernels.MINKOWSKI,
}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_NONE = np.empty(0, np.int32)
# The most entries in a table of distances that is only a step on the way.
TABLE_ENTRIES = 1 << 19
# Zen cores subtract and multiply on separate units, so direct differences cost them little more than dot products.
DOT_WORK = 1 << 15 if get_host_cpu_name().startswith("znver") else 1500


class Nearest(NamedTuple):
    """For each row its nearest center (int32), and the reduced distances to that one and the next."""

    labels: np.ndarray
    reduced: np.ndarray
    second: np.ndarray


@dataclass(frozen=True)
class Metric:
    """A distance between rows. Cosine is the Euclidean distance between rows already of unit length.

    Searches return *reduced* distances, which sort like distances but skip the Euclidean square root.
    Rows and centers are C-ordered float32 or float64; the wider of the two types is used.
    """

    name: str
    p: float = 2.0
    function: Callable[[np.ndarray, np.ndarray], Any] | None = None
    triangle: bool = True
    """The triangle inequality holds, so pruning and bounds may rest on it."""

    @classmethod
    def of(cls, spec: Any, triangle_inequality: bool = False) -> "Metric":
        """From a user's ``metric`` argument. ``triangle_inequality`` is their word about a function."""
        if callable(spec):
            return cls("function", function=spec, triangle=bool(triangle_inequality))
        if isinstance(spec, tuple | list) and len(spec) == 2 and spec[0] == "minkowski":
            p = spec[1]
            if not isinstance(p, Real) or not float(p) >= 1:
                raise InputError(f"The Minkowski p is {p!r}; use a number of 1 or more. Below 1 it is no metric.")
            # Past this p, no float64 can tell the distance from Chebyshev's.
            power = float(p) if float(p) < 1e18 else np.inf
            return cls(_NAMED_POWERS.get(power, "minkowski"), power)
        if isinstance(spec, str) and spec in _FORMS and spec != "minkowski":
            return cls(spec, {"manhattan": 1.0, "chebyshev": np.inf}.get(spec, 2.0))
        raise InputError(
            f'The metric {spec!r} is unknown. Use "euclidean", "manhattan", "chebyshev", "cosine", '
            '("minkowski", p) or a function f(A, B).'
        )

    @property
    def unit(self) -> bool:
        return self.name == "cosine"

    @property
    def form(self) -> int:
        """The kernels' number for a named metric."""
        return _FORMS[self.name]

    @property
    def squared(self) -> bool:
        """Reduced distances are the squares of distances."""
        return self.name in ("euclidean", "cosine")

    def expand(self, reduced: Any) -> Any:
        """Distances from reduced distances."""
        return np.sqrt(reduced) if self.squared else reduced

    def nearest(
        self,
        rows: np.ndarray,
        centers: np.ndarray,
        crew: Crew = ALONE,
        *,
        among: Groups | None = None,
        candidates: Groups | None = None,
        slack: float = 0.0,
        second: bool = False,
    ) -> Nearest:
        """The nearest center of each row; with no ``slack``, the one that float64 brute force finds.

        Given ``among`` and ``candidates``, each list of rows is searched against its own list of centers,
        which is not empty unless it is, and the results follow ``among.members``. Ties go to the first center.
        """
        rows, centers = _same_type(rows, centers)
        among = among or Groups(_NONE, np.array([0, len(rows)]))
        candidates = candidates or Groups(np.arange(len(centers), dtype=np.int32), np.array([0, len(centers)]))
        n = int(among.starts[-1])
        dtype = np.float64 if self.function else rows.dtype
        found = Nearest(np.empty(n, np.int32), np.empty(n, dtype), np.empty(n if second else 0, dtype))
        if self.function:
            self._search_by_function(rows, among, centers, candidates, found)
        elif n:
            arguments = (rows, *among, centers, *candidates, self.form, self.p, slack, DOT_WORK, *found)
            each = len(candidates.members) / (len(candidates.starts) - 1)
            work = n * (each + 6) * (rows.shape[1] + 4)
            crew.split(lambda begin, end: kernels.search(*arguments, begin, end), n, work)
        return found

    def table(self, rows: np.ndarray, centers: np.ndarray, crew: Crew = ALONE) -> np.ndarray:
        """Reduced distances, by direct differences, of shape (centers, rows)."""
        rows, centers = _same_type(rows, centers)
        k, n = len(centers), len(rows)
        if self.function:
            return np.ascontiguousarray(self._call(rows, centers).T)
        table = np.empty(k * n, rows.dtype)
        if k and n:
            everyone = (np.arange(k, dtype=np.int32), np.array([0, k]), self.form, self.p, 0.0, DOT_WORK)
            arguments = (rows, _NONE, np.array([0, n]), centers, *everyone, _NONE, table, table[:0])
            crew.split(lambda begin, end: kernels.search(*arguments, begin, end), n, table.size * (rows.shape[1] + 4))
        return table.reshape(k, n)

    def neighbours(self, centers: np.ndarray, count: int, crew: Crew = ALONE) -> np.ndarray:
        """For each center itself, then the centers nearest to it, ``count`` in all."""
        k = len(centers)
        out = np.empty((k, min(k, count)), np.int32)
        step = max(1, min(TABLE_ENTRIES // k, 96))

        def fill(begin: int, end: int) -> None:
            for first in range(begin, end, step):
                lines = slice(first, min(end, first + step))
                table = self.table(centers, centers[lines])
                table.ravel()[first :: k + 1] = -1
                smallest(table, out[lines])

        crew.split(fill, k, k * k * (centers.shape[1] + 50))
        return out

    def _call(self, rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
        assert self.function
        wanted = (len(rows), len(centers))
        if not all(wanted):
            return np.empty(wanted)
        table = np.array(self.function(rows, centers), np.float64)
        if table.shape != wanted:
            raise InputError(
                f"The metric function returned shape {table.shape}. For f(A, B) it must return "
                f"the distances of shape (len(A), len(B)), here {wanted}."
            )
        if not (table.min() >= 0 and np.isfinite(table.max())):
            fault = f"the negative distance {table.min():g}" if table.min() < 0 else "NaN or infinity"
            raise InputError(f"The metric function returned {fault}. Distances must be finite, and 0 or more.")
        return table

    def _search_by_function(
        self, rows: np.ndarray, among: Groups, centers: np.ndarray, candidates: Groups, found: Nearest
    ) -> None:
        for g in np.flatnonzero(np.diff(among.starts)):
            chosen = candidates.list(g)
            step = max(1, TABLE_ENTRIES // len(chosen))
            for first in range(among.starts[g], among.starts[g + 1], step):
                span = slice(first, min(first + step, among.starts[g + 1]))
                table = self._call(rows[among.members[span] if len(among.members) else span], centers[chosen])
                winners = np.arange(len(table)), table.argmin(axis=1)
                found.labels[span], found.reduced[span] = chosen[winners[1]], table[winners]
                if len(found.second):
                    table[winners] = np.inf
                    found.second[span] = table.min(axis=1)


EUCLIDEAN = Metric("euclidean")


def _same_type(rows: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if rows.dtype == centers.dtype:
        return rows, centers
    return rows.astype(np.float64, copy=False), centers.astype(np.float64, copy=False)
