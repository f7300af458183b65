"""The one dial between time and cost, and what each setting of it stands for."""

from typing import NamedTuple


class Effort(NamedTuple):
    root: int
    """Points for each center in the summary at the root; down to a quarter of this where that is bulky."""
    leaf: int
    """The fewest points for each center in a block's summary."""
    n_rough: int
    """Rough centers that every row is measured against."""
    cell_columns: int
    """The widest rows for which cells are worth their second search."""
    search: int
    """Points for each center in the thinned summary that seeding and breathing work on."""
    search_share: float
    """The least share of the summary that thinning leaves."""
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
    """Searches from different seeds, of which the best is kept."""
    passes: int
    """The most Lloyd passes over all rows after the solve."""
    swap_work: float
    """The distances that one sweep of swap search may measure."""


EFFORTS = {
    "fast": Effort(
        root=192, leaf=4, n_rough=12, cell_columns=0, search=40, search_share=0, rounds=3, work=3e9,
        patience=0, hope=0.5, tolerance=3e-4, n_init=1, passes=0, swap_work=1e7,
    ),
    "balanced": Effort(
        root=1024, leaf=16, n_rough=48, cell_columns=16, search=64, search_share=0, rounds=12, work=2e10,
        patience=2, hope=0.3, tolerance=1e-4, n_init=1, passes=0, swap_work=6e7,
    ),
    "best": Effort(
        root=4096, leaf=32, n_rough=96, cell_columns=16, search=128, search_share=0.25, rounds=60, work=2e11,
        patience=10, hope=0.1, tolerance=3e-5, n_init=4, passes=4, swap_work=1e9,
    ),
}  # fmt: skip
