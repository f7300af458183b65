"""Colors for clusters, the same in every plot, and for values above and below a mean."""

import colorsys

import numpy as np

MISSING = np.array([255, 255, 255], np.uint8)
MOST_DISTINCT = 256
"""Past this many clusters, colors no longer tell them apart."""

_FIRST = bytes.fromhex("2f6fb3 f08a24 3a9d5d d1403f 8a63c2 27b3c4 e2c12e e278b5 8b5a3c 9cc653 23407a 9aa5b1")
_GOLDEN = (5**0.5 - 1) / 2
_DIVERGING = np.array([[33, 84, 160], [134, 179, 219], [247, 247, 245], [240, 158, 116], [176, 40, 36]])


def palette(k: int) -> np.ndarray:
    """(k, 3) bytes. Cluster i has one color whatever k is."""
    first = np.frombuffer(_FIRST, np.uint8).reshape(-1, 3)
    more = [colorsys.hls_to_rgb(i * _GOLDEN % 1, (0.36, 0.52, 0.68)[i % 3], 0.6) for i in range(len(first), k)]
    return np.vstack([first, (255 * np.reshape(more, (-1, 3))).astype(np.uint8)])[:k]


def by_likeness(places: np.ndarray) -> np.ndarray:
    """(k, 3) bytes in which nearby (k, 2) ``places`` look alike: one axis is lightness, the other hue."""
    first, second = (places.argsort(axis=0).argsort(axis=0) / max(1, len(places) - 1)).T
    tint = np.outer(second - 0.5, [110, -10, -110])
    return (45 + 175 * first[:, None] + tint).clip(0, 245).astype(np.uint8)


def diverging(values: np.ndarray) -> np.ndarray:
    """Blue at -1, near white at 0 and red at 1, as bytes along a new last axis."""
    stops = np.linspace(-1, 1, len(_DIVERGING))
    return np.stack([np.interp(values, stops, channel) for channel in _DIVERGING.T], axis=-1).astype(np.uint8)


def css(color: np.ndarray) -> str:
    return "#" + color.tobytes().hex()
