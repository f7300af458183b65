"""Axes and marks, drawn as SVG.

A plotting library takes longer to import than a small command takes to run, and these plots need little of
one. ElementTree does the escaping, so names stay text.
"""

import base64
import io
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from daskclust.errors import InputError
from daskclust.report.text import brief, number, printable

INK, FAINT, GRID, BLUE, ORANGE = "#1f2933", "#616e7c", "#e4e7eb", "#2f6fb3", "#d9650d"
LETTER = 7.0
"""About the width of one letter of a label."""


@dataclass(frozen=True, repr=False)
class Plot:
    """A picture that shows itself in a notebook. ``svg`` is its markup."""

    title: str
    svg: str
    width: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG file."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"Plots are SVG; give {path} a name that ends in .svg.")
        Path(path).write_text(self.svg, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Plot: {self.title}>"

    def _repr_svg_(self) -> str:
        return self.svg

    def __html__(self) -> str:
        return self.svg


@dataclass(frozen=True)
class Axis:
    """A range of values. ``low`` is at the left or the bottom."""

    low: float
    high: float
    label: str = ""
    log: bool = False
    whole: bool = False
    """Ticks fall on whole numbers."""
    marks: Sequence[tuple[float, str]] | None = None
    """Ticks and their labels, in place of round numbers."""

    @classmethod
    def around(cls, values: ArrayLike, label: str = "", *, zero: bool = False, whole: bool = False) -> "Axis":
        """A linear axis that holds ``values`` with a margin, and starts at 0 if ``zero``."""
        low, high = float(np.min(values)), float(np.max(values))
        if zero:
            return cls(0, high * 1.06 or 1, label, whole=whole)
        margin = 0.05 * (high - low) if high - low > 1e-12 * abs(high) else 0.05 * abs(high) or 1
        return cls(low - margin, high + margin, label, whole=whole)

    @classmethod
    def spanning(cls, values: ArrayLike, label: str, *, zero: bool = False, whole: bool = False) -> "Axis":
        """As `around`, but logarithmic where the values are positive and span several powers of ten."""
        low, high = float(np.min(values)), float(np.max(values))
        if 0 < 200 * low < high:
            margin = (high / low) ** 0.05
            return cls(low / margin, high * margin, f"{label} (log scale)", log=True)
        return cls.around(values, label, zero=zero, whole=whole)

    def share(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis each value lies, from 0 to 1."""
        values = np.asarray(values, np.float64)
        if self.log:
            return np.log(np.maximum(values, self.low) / self.low) / math.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> Sequence[tuple[float, str]]:
        if self.marks is not None:
            return self.marks
        low, high = sorted((self.low, self.high))
        if self.log:
            powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
            return [(10.0**p, brief(10.0**p)) for p in powers[:: math.ceil(len(powers) / most)]]
        rough = max((high - low) / most, 1 if self.whole else 0)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= rough)
        digits = max(3, math.floor(math.log10(max(-low, high, step))) - math.floor(math.log10(step)) + 1)
        multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
        if max(-low, high) < 1e5:
            return [(i * step, number(i * step, max(digits, 6))) for i in multiples]
        return [(i * step, brief(i * step, digits)) for i in multiples]


class Chart:
    """A titled pair of axes. Marks are placed in data units, and later ones cover earlier ones."""

    def __init__(
        self,
        title: str,
        x: Axis,
        y: Axis,
        *,
        note: str = "",
        size: tuple[float, float] = (440, 220),
        grid: bool = True,
        slant: bool = False,
    ) -> None:
        """``size`` is that of the area inside the axes."""
        self.title, self.x, self.y, (self.width, self.height) = title, x, y, size
        across, up = x.ticks(max(2, int(self.width / 60))), y.ticks(max(2, int(self.height / 36)))
        self.left = max(62, (38 if y.label else 18) + LETTER * max((len(t) for _, t in up), default=0))
        if slant:
            overhang = (0.82 * LETTER * len(t) - self.width * float(x.share(at)) for at, t in across)
            self.left = max(self.left, 8 + max(overhang))
        self.top = 54 if note else 40
        drop = 0.6 * LETTER * max(len(t) for _, t in across) + 20 if slant else 24
        self.foot = self.top + self.height + drop + (22 if x.label else 4)
        self.extent = max(self.left + self.width + 24, 28 + 0.87 * LETTER * len(note), 28 + 8.5 * len(title))
        self.bottom = self.foot + 4
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        _set(self.root, role="img", aria_label=title, font_family="system-ui, sans-serif", font_size=11.5)
        self.add("rect", width="100%", height="100%", fill="white")
        self.text(14, 22, title, "start", font_size=14.5, font_weight=600, fill=INK)
        self.text(14, 40, note, "start")
        base = self.top + self.height
        for value, label in up:
            at = float(self.py(value))
            if grid:
                self.add("path", d=f"M{self.left:.1f} {at:.1f}h{self.width:.1f}", stroke=GRID)
            self.text(self.left - 7, at + 4, label, "end")
        for value, label in across:
            at = float(self.px(value))
            self.add("path", d=f"M{at:.1f} {base:.1f}v4", stroke=FAINT)
            if slant:
                self.text(at + 3, base + 15, label, "end", transform=f"rotate(-35 {at + 3:.1f} {base + 15})")
            else:
                self.text(at, base + 17, label)
        self.add("path", d=f"M{self.left:.1f} {base:.1f}h{self.width:.1f}", stroke=FAINT)
        self.text(self.left + self.width / 2, self.foot - 8, x.label)
        middle = self.top + self.height / 2
        self.text(20, middle, y.label, transform=f"rotate(-90 20 {middle:.1f})")

    def px(self, values: ArrayLike) -> np.ndarray:
        return self.left + self.width * self.x.share(values)

    def py(self, values: ArrayLike) -> np.ndarray:
        return self.top + self.height * (1 - self.y.share(values))

    def add(self, tag: str, tip: str = "", **attributes: Any) -> ElementTree.Element:
        """An element, placed in pixels. ``tip`` shows when the pointer rests on it."""
        element = _set(ElementTree.SubElement(self.root, tag), **attributes)
        if tip:
            ElementTree.SubElement(element, "title").text = printable(tip)
        return element

    def text(self, x: float, y: float, words: str, anchor: str = "middle", **attributes: Any) -> None:
        """A label, placed in pixels."""
        if words:
            element = self.add("text", x=x, y=y, text_anchor=anchor, **({"fill": FAINT} | attributes))
            element.text = printable(words)

    def line(self, x: ArrayLike, y: ArrayLike, color: str = BLUE, **attributes: Any) -> None:
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in self._pixels(x, y))
        style: dict[str, Any] = {
            "fill": "none",
            "stroke": color,
            "stroke_width": 2,
            "stroke_linejoin": "round",
        }
        self.add("polyline", points=path, **(style | attributes))

    def dots(self, x: ArrayLike, y: ArrayLike, color: str, size: float, opacity: float = 1.0) -> None:
        """Discs of one size, as one path: thousands of elements would slow the page."""
        places = dict.fromkeys(f"M{a:.1f} {b:.1f}h0" for a, b in self._pixels(x, y))
        style = {"stroke": color, "stroke_width": size, "stroke_linecap": "round", "opacity": str(opacity)}
        self.add("path", "", d="".join(places), **style)

    def box(self, x: tuple[float, float], y: tuple[float, float], color: str, tip: str = "") -> None:
        (left, right), (top, bottom) = sorted(self.px(x)), sorted(self.py(y))
        self.add("rect", tip, x=left, y=top, width=right - left, height=bottom - top, fill=color)

    def image(self, pixels: np.ndarray) -> None:
        """Fill the axes with a (rows, columns, 3) array of bytes, its first row at the top."""
        from PIL import Image

        png = io.BytesIO()
        Image.fromarray(pixels).save(png, "png", compress_level=3)
        self.add(
            "image",
            x=self.left,
            y=self.top,
            width=self.width,
            height=self.height,
            preserveAspectRatio="none",
            style="image-rendering:pixelated",
            href="data:image/png;base64," + base64.b64encode(png.getvalue()).decode(),
        )

    def legend(self, entries: Iterable[tuple[str, str]], width: float) -> None:
        """Swatches under the axes, in lines that are ``width`` long."""
        x, y = 0.0, self.foot + 4
        self.extent = max(self.extent, self.left + width)
        for color, label in entries:
            length = 26 + LETTER * len(label)
            if x and x + length > width:
                x, y = 0.0, y + 18
            self.add("rect", x=self.left + x, y=y, width=11, height=11, rx=2, fill=color, stroke=GRID)
            self.text(self.left + x + 15, y + 10, label, "start")
            x, self.bottom = x + length, y + 22

    def plot(self) -> Plot:
        width, height = round(self.extent), round(self.bottom)
        _set(self.root, viewBox=f"0 0 {width} {height}", width=width, height=height)
        return Plot(self.title, ElementTree.tostring(self.root, encoding="unicode"), width)

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> Iterable[tuple[float, float]]:
        return zip(self.px(x).tolist(), self.py(y).tolist(), strict=True)


def _set(element: ElementTree.Element, **attributes: Any) -> ElementTree.Element:
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    return element
