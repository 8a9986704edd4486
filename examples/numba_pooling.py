"""A pooling layer in numba, written once for plain, padded and blocked layouts.

It needs `pip install numba`.
"""

import numba
import numpy as np

import codegen as cg


@numba.njit(parallel=True)
def max_pool(source, result):
    """Write the greatest of each 2 x 2 window. numba compiles this once for each kind of layout."""
    batches, channels, rows, columns = result.shape
    for c in numba.prange(channels):
        for n in range(batches):
            for h in range(rows):
                for w in range(columns):
                    top = max(source[n, c, 2 * h, 2 * w], source[n, c, 2 * h, 2 * w + 1])
                    bottom = max(source[n, c, 2 * h + 1, 2 * w], source[n, c, 2 * h + 1, 2 * w + 1])
                    result[n, c, h, w] = max(top, bottom)


maps = np.random.default_rng(0).random((2, 19, 28, 28), np.float32)
bordered = np.pad(maps, [(0, 0), (0, 0), (1, 1), (1, 1)])
blocked = cg.Layout(maps.shape, maps.dtype, axes="NCHW", order="NCHW8c")
sources = {
    "plain": cg.Reader(maps),
    "padded": cg.Reader(bordered[:, :, 1:-1, 1:-1]),
    "blocked": cg.Reader(cg.relayout(maps, "NCHW", "NCHW8c"), blocked),
}

expected = maps.reshape(2, 19, 14, 2, 14, 2).max(axis=(3, 5))
for name, source in sources.items():
    pooled = np.empty_like(expected)
    max_pool(source, cg.View(pooled))
    print(name, "matches numpy:", np.array_equal(pooled, expected))
