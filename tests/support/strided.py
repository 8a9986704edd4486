"""Seeded copies of every kind of shape, for the stock kernels, which take one with no compile."""

from itertools import product
from math import prod

import numpy as np

from codegen.targets import KIB, Machine
from tests.support.arrays import random_array

ITEM_BYTES = [1, 1, 1, 2, 2, 4, 4, 4, 8, 8, 16, 3, 5, 6, 12, 24, 67, 1100]

SMALL_CACHES = Machine(private_cache=16 * KIB, shared_cache=64 * KIB)
"""These copies fall on both sides of where such a machine starts to prefetch and to stream."""


def random_shape(random, items):
    if random.random() < 0.08:
        return (2,) * min(max(items.bit_length() - 1, 1), 16)
    shape = []
    for _ in range(random.integers(1, 6)):
        extent = random.choice(
            [random.integers(1, 5), random.integers(2, 18), 2 ** random.integers(3, 8), 3000]
        )
        most = max(items // prod(shape), 1)
        shape.append(int(extent if extent <= most else random.integers(most // 2, most) + 1))
    return tuple(random.permutation(shape).tolist())


def random_strides(random, shape, may_broadcast=False):
    """In items. Half are dense, and the others have gaps, steps and flips."""
    strides, span, is_dense = [0] * len(shape), 1, random.random() < 0.5
    for axis in reversed(range(len(shape))):
        step = 1 if is_dense or len(shape) > 5 else int(random.choice([1] * 6 + [-1, -1, 2]))
        strides[axis] = span * step
        span *= shape[axis] * abs(step) + (0 if is_dense else int(random.choice([0, 0, 0, 1, 3])))
    if may_broadcast and random.random() < 0.1:
        strides[random.integers(len(shape))] = 0
    return strides


def random_copies(count, most_bytes, seed=0):
    """Each is a dtype, a shape, a permutation, and the strides of both sides."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        size = random.choice(ITEM_BYTES)
        shape = random_shape(random, int(most_bytes * 300 ** -(random.random() ** 2) / size) + 1)
        perm = tuple(random.permutation(len(shape)).tolist())
        permuted = [shape[axis] for axis in perm]
        strides = random_strides(random, shape, True), random_strides(random, permuted)
        yield np.dtype(f"V{size}"), shape, perm, strides


def small_blocks():
    """Yield arrays with permutations that reorder small matrices, patches and blocks of weights.

    Each view begins and ends where its memory does, so a load past an item is one past a buffer.
    """
    blocks = [
        ((1501, 4, 4), (0, 2, 1)),
        ((1103, 5, 7), (0, 2, 1)),
        ((302, 12, 12), (0, 2, 1)),
        ((9, 4, 61, 4, 3), (0, 2, 4, 1, 3)),
        ((3, 14, 11, 14, 3), (0, 2, 4, 1, 3)),
        ((3, 16, 9, 4, 4, 9), (0, 2, 5, 3, 1, 4)),
        ((27, 5, 203, 2), (2, 0, 3, 1)),
    ]
    for number, (dtype, (shape, perm)) in enumerate(product(("u1", "u2", "V3", "u4"), blocks)):
        a = random_array(shape, dtype).copy()
        yield a, perm
        yield np.flip(a, number % a.ndim), perm
