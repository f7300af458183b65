"""An objective is data: a power of the distance, a metric, and the rule that re-centers a cluster."""

from dataclasses import dataclass

import numpy as np

from daskclust.core.metrics import Metric
from daskclust.errors import InputError

_POWERS = {"kmeans": 2.0, "kmedian": 1.0, "kcenter": np.inf}
_RULES = {
    ("kmeans", "euclidean"): "mean",
    ("kmeans", "cosine"): "mean",
    ("kmedian", "euclidean"): "median",
    ("kmedian", "manhattan"): "median",
    ("kmedian", "cosine"): "median",
}


@dataclass(frozen=True)
class Objective:
    name: str
    metric: Metric
    rule: str
    """``"mean"``, ``"median"`` or ``"rows"``."""

    @classmethod
    def of(cls, name: str, metric: Metric, centers: str = "auto") -> "Objective":
        rule = "rows" if centers == "rows" else _RULES.get((name, metric.name), "rows")
        if centers == "free" and rule == "rows":
            having = " or ".join(m for n, m in _RULES if n == name)
            raise InputError(
                f'{name} has no rule for free centers under the {metric.name} metric. Use centers="rows"'
                + (f", or the {having} metric." if having else ".")
            )
        return cls(name, metric, rule)

    @property
    def power(self) -> float:
        return _POWERS[self.name]

    def costs(self, reduced: np.ndarray) -> np.ndarray:
        """What rows at these reduced distances cost, before weights; for k-center, the distances."""
        if self.power != 2:
            return self.metric.expand(reduced)
        return reduced if self.metric.squared else reduced * reduced
