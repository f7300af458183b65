"""The one dial between time and cost, and what each setting of it stands for."""

from typing import NamedTuple


class Effort(NamedTuple):
    root: int
    """Points for each center in the summary at the root."""
    leaf: int
    """The fewest points for each center in a block's summary."""
    n_rough: int
    """Rough centers that every row is measured against."""
    cell_columns: int
    """The widest rows for which cells are worth their second search."""
    search: int
    """Points for each center in the thinned summary that seeding and breathing work on."""
    rounds: int
    """The most breaths."""
    work: float
    """The most multiply-adds, counted as one search of the neighbours for each breath."""
    patience: int
    """Failed breaths to put up with."""
    hope: float
    """Breathe only while the best split gains this share of what the least useful center is worth."""
    tolerance: float
    """The share of the cost that an iteration must gain."""
    n_init: int
    passes: int
    """The most Lloyd passes over all rows after the solve."""
    swap_work: float
    """The distances that one sweep of swap search may measure."""


EFFORTS = {
    "fast": Effort(128, 4, 12, 12, 32, 4, 3e9, 0, 0.5, 2e-4, 1, 0, 1e7),
    "balanced": Effort(256, 16, 48, 64, 64, 16, 3e10, 2, 0.3, 5e-5, 1, 0, 4e7),
    "best": Effort(1024, 32, 96, 64, 256, 120, 2e11, 24, 0.1, 1e-5, 2, 6, 1e9),
}
