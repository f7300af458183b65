"""Numbers and names as people read them."""

from dask.utils import format_time

_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def number(value: float, digits: int = 6) -> str:
    """``1,234,568``, ``0.25`` or ``3.1e+15``."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e10 else f"{value:,.{digits}g}"


def brief(value: float, digits: int = 3) -> str:
    """``1.23M``, for where there is little room."""
    digits = max(digits, 4) if 1e3 <= abs(value) < 1e4 else digits
    rounded = float(f"{value:.{digits}g}")
    for unit, suffix in _SUFFIXES:
        if max(unit, 1e4) <= abs(rounded) < 1000 * unit:
            return f"{rounded / unit:.{digits}g}{suffix}"
    return f"{rounded + 0.0:,.{max(digits, 4)}g}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else format_time(seconds)


def printable(text: object, most: int | None = None) -> str:
    """``text`` without the control characters that terminals obey and XML forbids, cut to ``most``."""
    clean = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return clean if most is None or len(clean) <= most else clean[: most - 1] + "…"
