"""A script that compares the one-call functions with numpy, wherever a wheel is installed.

It needs only the package and einops. Every array is too large to be left to numpy, and the log
must say that the stock kernels took each call.
"""

import logging
import os
import platform
import threading
from itertools import cycle
from math import prod

import numpy as np

import codegen as cg

ROUNDS = 24
LEAST_ITEMS = 2**16
LEAST_BYTES = 1_200_000
UNLOGGED = "in place"
"""Such a call logs no route. It warns if the stock kernels cannot be loaded."""

random = np.random.default_rng(0)
noise = random.bytes(32 * 2**20)


def random_array(dtype, nbytes=LEAST_BYTES):
    """Return random bits, of rank 2 to 4. The last axis is often as short as a pixel."""
    extents = [random.integers(5, 70) for _ in range(random.integers(0, 3))]
    extents.append(random.choice([2, 3, 4, 17, 64, 301]))
    items = max(nbytes // np.dtype(dtype).itemsize, LEAST_ITEMS)
    shape = max(items // prod(extents) + 1, 2), *extents
    return np.ndarray(shape, dtype, noise).copy()


def random_perm(a):
    """The last axis always moves, or numpy might be as fast and be given the call."""
    while (perm := tuple(random.permutation(a.ndim).tolist()))[-1] == a.ndim - 1:
        pass
    return perm


def plain_calls(dtype):
    """Yield each call's name, its result and numpy's."""
    a = random_array(dtype)
    perm = random_perm(a)
    view = a.transpose(perm)
    yield "transpose", cg.transpose(a, perm), view
    yield "in place", cg.transpose(a.copy(), perm, in_place=True), view
    yield "ascontiguousarray", cg.ascontiguousarray(view[::-1]), view[::-1]
    yield "asfortranarray", cg.asfortranarray(a).T, a.T
    cg.copyto(out := np.zeros(view.shape, dtype), view)
    yield "copyto", out, view
    matrix = a.reshape(-1, a.shape[-1])
    yield "rearrange", cg.rearrange(matrix, "a b -> (b a)"), matrix.T.ravel()
    planes = [np.roll(a, shift) for shift in range(random.integers(2, 6))]
    yield "stack", cg.stack(planes, -1), np.stack(planes, -1)
    large = random_array(dtype, 6_000_000)
    perm = random_perm(large)
    yield "two threads", cg.transpose(large, perm, threads=2), large.transpose(perm)


def converting_calls():
    pixels = random_array("u1")
    last, perm = pixels.ndim - 1, random_perm(pixels)
    mean, std = random.uniform(50, 150, (2, pixels.shape[last])).astype("f4")
    normalised = (pixels - mean) / std
    quantised = np.rint(normalised / np.float32(0.01)).clip(-128, 127).astype("i1")
    for a, convert, expected in [
        (pixels, cg.Normalize(mean, std, axis=last), normalised),
        (normalised, cg.Cast("f2"), normalised.astype("f2")),
        (normalised, cg.Quantize(0.01), quantised),
        (quantised, cg.Dequantize(0.5, 3), (quantised - np.float32(3)) / 2),
    ]:
        result = cg.transpose(a, perm, convert=convert, threads=2)
        yield type(convert).__name__, result, expected.transpose(perm)
    image = np.ndarray((random.integers(400, 500), 1001, 3), "u1", noise)
    blocked = np.pad(image, [(0, 0), (0, 0), (0, 1)])[None]
    yield "relayout", cg.relayout(image, "HWC", "CHW4c"), blocked


def main():
    os.environ["CODEGEN_COMPILE"] = "never"
    messages, count = [], 0
    logger = logging.getLogger("codegen")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(lambda record: messages.append(record.getMessage()))
    for number, dtype in zip(range(ROUNDS), cycle(["u1", "i2", "f4", "f8", "c16", "V3"])):
        for calls in plain_calls(dtype), converting_calls():
            for name, result, expected in calls:
                case = f"round {number}: {name}, to {expected.dtype} {expected.shape}"
                assert (result.dtype, result.shape) == (expected.dtype, expected.shape), case
                assert result.tobytes() == expected.tobytes(), case
                assert all("the stock kernels" in text for text in messages), (case, messages)
                assert messages or name == UNLOGGED, case
                messages.clear()
                count += 1
    assert threading.active_count() > 1, "no call used a second thread"
    print(f"{count} calls were right on {platform.machine()}, from {cg.__file__}")


if __name__ == "__main__":
    main()
