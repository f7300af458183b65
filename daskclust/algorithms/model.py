"""What a fit returns. It holds plain values and no reference to the data."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from daskclust.algorithms.settings import Settings
from daskclust.points import Features, Points, Scaling


class Preview(NamedTuple):
    """A few thousand weighted rows that stand for the data in plots, in the input's units."""

    points: np.ndarray
    weights: np.ndarray


class Solution(NamedTuple):
    """What an algorithm hands to `fit`: as `Model`, but in scaled units and with row ids.

    It holds fewer centers than were asked for only if the data have no more distinct rows.
    """

    centers: np.ndarray
    ids: np.ndarray | None = None
    preview: Preview | None = None
    n_iter: int = 0
    depth: int = 0
    lower_bound: float | None = None
    upper_bound: float | None = None
    cutoff: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    features: Features
    scaling: Scaling
    centers: np.ndarray
    """(k, columns), in the input's units."""
    center_indices: np.ndarray | None = None
    """Row numbers, when centers are rows."""
    preview: Preview | None = None
    n_iter: int = 0
    n_passes: int = 0
    n_rows: int = 0
    n_omitted: int = 0
    depth: int = 0
    """The most times that any row was summarised on its way up the tree."""
    lower_bound: float | None = None
    """Proven: no k centers have a lower cost or radius on the rows that were fitted."""
    upper_bound: float | None = None
    """Proven: these centers have no higher cost or radius on the rows that were fitted."""
    cutoff: float | None = None
    """With outliers: rows farther than this from every center are labelled -1."""
    notes: tuple[str, ...] = field(default=())
    """What a command tells the user about the fit."""

    def view(self, points: Points) -> Points:
        """``points`` in the units that this model measures in."""
        return points.view(nan_policy=self.settings.nan_policy, scaling=self.scaling)

    def scaled_centers(self) -> np.ndarray:
        return self.scaling.apply(np.array(self.centers, order="C"))


class Tally(NamedTuple):
    """Exact totals from a pass that assigns every row."""

    cost: float
    """The weighted sum of distances to the objective's power, or for k-center the radius."""
    sizes: np.ndarray
    """Rows in each cluster."""
    weights: np.ndarray
    """Total weight in each cluster."""
    costs: np.ndarray
    """Each cluster's cost or radius."""
    nearest: np.ndarray
    """The row number of the member nearest to each center; -1 for an empty cluster."""
    nearest_distances: np.ndarray
    n_rows: int
    n_omitted: int
    n_outliers: int
