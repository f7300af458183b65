"""Turning stored values into measured ones: no-data becomes NaN, and packed values are unpacked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskclust.io.readers.extras import require
from daskclust.points.block import working_dtype

_NO_DATA = ("_FillValue", "missing_value", "nodata")
_UNPACKED = {"scale_factor": 1, "add_offset": 0, "_Unsigned": None}


def mask(values: np.ndarray, nodata: Sequence[float]) -> np.ndarray:
    """``values`` with NaN in place of each of ``nodata``; never in place."""
    missing = None
    for marker in nodata:
        # A Python number is compared in the array's own precision, as it was when it was stored.
        with np.errstate(over="ignore"):
            missing = values == marker if missing is None else missing | (values == marker)
    if missing is None or not missing.any():
        return values
    values = values.astype(working_dtype(values.dtype))
    np.copyto(values, np.nan, where=missing)
    return values


@dataclass(frozen=True, eq=False)
class Decoder:
    ATTRS = (*_NO_DATA, *_UNPACKED)
    """The attributes that no longer apply to decoded values."""

    nodata: tuple[float, ...]
    packing: dict[str, Any]

    @classmethod
    def of(cls, attrs: dict[str, Any], nodata: tuple[float, ...]) -> "Decoder":
        """From a variable's CF attributes, and the caller's own markers."""
        declared = [value for key in _NO_DATA for value in np.ravel(attrs.get(key, ())).tolist()]
        markers = {value for value in (*declared, *nodata) if isinstance(value, int | float) and value == value}
        packing = {key: attrs[key] for key in _UNPACKED if key in attrs}
        packed = any(np.any(value != _UNPACKED[key]) for key, value in packing.items())
        return cls(tuple(sorted(markers)), packing if packed else {})

    def dtype(self, stored: np.dtype) -> np.dtype:
        dtype = self._unpack(np.zeros(1, stored)).dtype
        return working_dtype(dtype) if self.nodata else dtype

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        if not self.packing:
            return mask(stored, self.nodata)
        values = self._unpack(stored)
        masked = mask(stored, self.nodata)
        return values if masked is stored else np.where(np.isnan(masked), np.float32(np.nan), values)

    def _unpack(self, stored: np.ndarray) -> np.ndarray:
        if not self.packing:
            return stored
        xr = require("xarray", "xarray")
        packed = xr.Dataset({"packed": ([f"axis{i}" for i in range(stored.ndim)], stored, self.packing)})
        return xr.decode_cf(packed)["packed"].values
