"""What the caller asks of a reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.points import Features

_MOST_LISTED = 24


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments of `daskclust.open`, with each name or number as text."""

    features: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    nodata: tuple[float, ...] = ()
    weights: Any = None
    ids: tuple[str, ...] | None = None
    storage_options: dict[str, Any] | None = None
    decimal: str | None = None
    like: Features | None = None
    """The features of a fitted model, which the rows must match."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal= (--decimal) is {self.decimal!r}; give "." or ",".')

    @property
    def weights_name(self) -> str | None:
        return self.weights if isinstance(self.weights, str) else None

    def choose(self, names: Sequence[str], default: Sequence[str], what: str) -> list[str]:
        """Apply ``columns`` and ``exclude`` to ``names``, starting from ``default``."""
        check_names([*(self.columns or ()), *self.exclude], names, what)
        excluded = set(self.exclude)
        return [name for name in (default if self.columns is None else self.columns) if name not in excluded]


def check_names(wanted: Iterable[str], names: Sequence[str], what: str) -> None:
    known = set(names)
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"The input has no {what} {listed(unknown)}. It has {listed(names)}.")


def as_names(value: Any, argument: str) -> tuple[str, ...] | None:
    """One name or number, or several, as a tuple of text."""
    if value is None:
        return None
    names = tuple(map(str, [value] if np.isscalar(value) else value))
    if len(set(names)) < len(names):
        raise InputError(f"{argument}= (--{argument}) holds a name twice: {listed(names)}.")
    return names


def as_numbers(value: Any) -> tuple[float, ...]:
    values = np.atleast_1d([] if value is None else value)
    if values.dtype.kind not in "iuf":
        raise InputError(f"nodata= (--nodata) is {value!r}; give a number, or a list of numbers.")
    return tuple(values.ravel().tolist())


def listed(names: Sequence[Any]) -> str:
    """Names for a message."""
    shown = ", ".join(map(repr, names[:_MOST_LISTED])) or "none"
    return shown + (f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else "")
