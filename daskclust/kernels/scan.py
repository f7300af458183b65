"""The one scan that every block gets before it is used."""

import numpy as np

from daskclust.kernels.jit import kernel


@kernel
def largest_unsigned(bits: np.ndarray, mask: int) -> int:
    """The largest of ``bits & mask``.

    Without its sign, a float's bits sort as its size does, with infinity and NaN above all others.
    """
    largest = bits.dtype.type(0)
    for i in range(len(bits)):
        narrow = bits.dtype.type(bits[i] & mask)
        largest = narrow if narrow > largest else largest
    return largest
