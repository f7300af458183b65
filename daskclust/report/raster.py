"""The label map of a raster."""

import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from dask.task_spec import Task

from daskclust.algorithms.model import Model
from daskclust.passes.schedulers import Scheduler
from daskclust.report import colors
from daskclust.report.plane import flatten
from daskclust.report.svg import Axis, Chart, Plot
from daskclust.report.text import printable

_MOST_PIXELS = 640
_MOST_IN_LEGEND = 24
_SIDE = 440


def label_map(labels: Any, dims: Sequence[str], coords: Mapping[str, Any], model: Model) -> Plot:
    """The last two dimensions of ``labels``, at the start of any others.

    ``labels`` is a NumPy, Dask or Zarr array, read with a stride and so a chunk at a time. ``coords`` may
    hold an array of positions for each dimension.
    """
    steps = [math.ceil(n / _MOST_PIXELS) for n in labels.shape[-2:]]
    where = (*[0] * (labels.ndim - 2), *(slice(None, None, step) for step in steps))
    if isinstance(labels, zarr.Array):
        # As a task, the chunks are decoded on a worker if there is one, and only the picture comes back.
        key = f"report-label-map-{uuid.uuid4().hex}"
        small = Scheduler.choose(in_memory=False).get({key: Task(key, labels.__getitem__, where)}, key)
    else:
        small = np.asarray(labels[where])
    k = len(model.centers)
    notes = [f"At the first {printable(dim, 20)}." for dim in dims[:-2]]
    if max(steps) > 1:
        notes.append("One pixel in every {} × {}.".format(*steps))
    if k > colors.MOST_DISTINCT:
        places = flatten(model).centers
        shades = colors.by_likeness(places[:, [0, -1]])
        notes.append("Like clusters have like colors.")
    else:
        shades = colors.palette(k)
    keys = [(colors.css(shade), str(i)) for i, shade in enumerate(shades)] if k <= _MOST_IN_LEGEND else []
    if (small < 0).any():
        keys.append((colors.css(colors.MISSING), "no cluster"))

    (up, is_place), (across, _) = (_axis(dims[i], labels.shape[i], coords.get(dims[i])) for i in (-2, -1))
    # Maps have north at the top; images have their first row there.
    if is_place and up.low < up.high:
        small = small[::-1]
    else:
        up = Axis(up.high, up.low, up.label, whole=up.whole)
    aspect = float(np.clip(labels.shape[-2] / labels.shape[-1], 0.25, 4))
    size = (_SIDE / max(1, aspect), _SIDE * min(1, aspect))
    chart = Chart("Label map", across, up, note=" ".join(notes), size=size, grid=False)
    chart.image(np.vstack([shades, colors.MISSING])[small])
    chart.legend(keys, _SIDE)
    return chart.plot()


def _axis(dim: str, length: int, positions: Any) -> tuple[Axis, bool]:
    """From the first edge to the last: in the coordinate's units if it is evenly spaced, else in pixels."""
    label = printable(dim, 40)
    if positions is not None and length > 1 and positions.shape == (length,) and positions.dtype.kind == "f":
        values = np.asarray(positions[:], np.float64)
        step = (values[-1] - values[0]) / (length - 1)
        if step and np.allclose(np.diff(values), step, rtol=0.02, atol=0):
            return Axis(values[0] - step / 2, values[-1] + step / 2, label), True
    return Axis(-0.5, length - 0.5, label, whole=True), False
