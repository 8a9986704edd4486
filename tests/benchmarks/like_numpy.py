"""Time the stand-ins for numpy's calls beside numpy's own, and in-place transposes.

Run it as `python -m tests.benchmarks.like_numpy`. Nothing is compiled, so every call is as a first.
"""

from __future__ import annotations

import os
import tracemalloc
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import prod
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import codegen as cg
from codegen.bench.harness import Call, Job, race, random_bytes, returns
from codegen.bench.results import PLAIN, Timing
from codegen.bench.tables import print_table
from codegen.targets import KIB, MIB
from codegen.tune.turns import timed

VOLUMES = (
    ((256, 256, 170), "i2"),
    ((197, 233, 189), "f4"),
    ((512, 512, 300), "u1"),
    ((256, 256, 256), "f8"),
    ((509, 499, 491), "f4"),
)
MATRICES = ((8192, 8192), "u1"), ((4999, 5003), "f4"), ((3001, 9001), "f8"), ((9_000_001, 3), "f4")
STACKS = (
    (3, (1080, 1920), "u1"),
    (3, (1080, 1920), "f4"),
    (8, (1024, 1024), "u2"),
    (8, (1024, 1024), "f4"),
    (200, (256, 256), "i2"),
    (200, (512, 512), "f4"),
)
LARGE_ROUNDS = 3


def fortran_order() -> Iterator[Timing]:
    for shape, dtype in VOLUMES:
        yield _race(f"{dtype} {shape}", "asfortranarray", _array(shape, dtype), is_large=True)


def stacks() -> Iterator[Timing]:
    for count, shape, dtype in STACKS:
        arrays = [one.copy() for one in _array((count, *shape), dtype)]
        yield _race(f"{count} of {dtype} {shape}", "stack", arrays, -1, is_large=True)


def numpys_best() -> Iterator[Timing]:
    """Cases with little or nothing to gain."""
    for size in 256 * KIB, 2 * MIB, 32 * MIB:
        a, name = _array((size // 4096, 1024), "f4"), f"{size // KIB} KiB"
        a[...] = np.arange(1024)
        yield _race(f"{name}, contiguous", "copyto", np.empty_like(a), a)
        yield _race(f"{name}, a row broadcast", "copyto", np.empty_like(a), a[0])
        yield _race(f"{name}, cropped", "ascontiguousarray", a[:, 3:-3])
        yield _race(f"{name}, to float64", "ascontiguousarray", a, "f8")
        yield _race(f"{name}, flipped", "ascontiguousarray", a[:, ::-1])
        yield _race(f"{name}, in 8 parts", "stack", [part.copy() for part in np.split(a, 8)])


def small_blocks() -> Iterator[Timing]:
    """No axis at the inner end of either array is long enough for a tile."""
    for name, shape, dtype, perm in [
        ("4 x 4 matrices", (100_000, 4, 4), "f4", (0, 2, 1)),
        ("3 x 3 matrices", (100_000, 3, 3), "f4", (0, 2, 1)),
        ("4 x 4 patches of RGB", (448, 4, 56, 4, 3), "f2", (0, 2, 4, 1, 3)),
        ("16 x 16 patches of RGB", (112, 16, 14, 16, 3), "u1", (0, 2, 4, 1, 3)),
        ("weights to OIhw4i16o4i", (16, 16, 16, 4, 4, 9), "i1", (0, 2, 5, 3, 1, 4)),
    ]:
        for times in 1, 16:
            view = _array((times * shape[0], *shape[1:]), dtype).transpose(perm)
            yield _race(f"{name}, {view.nbytes / 1e6:.1f} MB", "ascontiguousarray", view)


def gaps() -> Iterator[Timing]:
    """The destination is some of the channels of an image, so each item is a store of its own."""
    for dtype in "u1", "f4":
        rgba, planes = _array((540, 960, 4), dtype), np.ones((3, 540, 960), dtype)
        for name, dst, src in [
            ("a plane to one channel", rgba[..., 1], planes[0]),
            ("a transposed plane to one channel", rgba[..., 1], planes[0].T.copy().T),
            ("RGB to RGBA", rgba[..., :3], planes.reshape(540, 960, 3)),
            ("planes to RGBA", rgba[..., :3], planes.transpose(1, 2, 0)),
        ]:
            yield _race(f"{name}, {dtype}", "copyto", dst, src)


def recipes() -> Iterator[Timing]:
    """Those of docs/from-numpy.md. One whose library is absent is left out."""
    frame, cube = _array((1080, 1920, 3), "u1"), _array((128, 128, 128), "u4")
    planes, batch = list(cg.transpose(frame, (2, 0, 1))), _array((16, 256, 56, 56), "i4")
    window, rgb = np.zeros((3, 640, 640), "f4")[:, 140:500], frame[:360, :640, ::-1]
    numbers, to_unit = _array((1_000_000, 4), "u1"), cg.Normalize(0, 255)
    bits = [axis * 7 + bit for bit in range(7) for axis in range(3)]
    one: dict[str, Any] = {"threads": 1}

    def letterboxed() -> np.ndarray:
        cg.copyto(window, rgb.transpose(2, 0, 1), convert=to_unit, **one)
        return window

    def contiguous(view: Any) -> Call:
        return partial(cg.ascontiguousarray, view, **one)

    ways: dict[str, tuple[Call, Call]] = {
        name: (contiguous(view), partial(np.ascontiguousarray, view))
        for name, view in [("planes", np.moveaxis(frame, -1, 0)), ("rot90", np.rot90(frame))]
    }
    ways["letterbox"] = (
        letterboxed,
        lambda: np.divide(rgb.transpose(2, 0, 1), np.float32(255), out=window),
    )
    ways["byte shuffle"] = contiguous(numbers.T), numbers.T.copy
    ways["Morton order"] = (
        lambda: cg.relayout(cube, "ZYX", "ZYX" + "2z2y2x" * 7, **one).ravel(),
        cube.reshape([2] * 21).transpose(bits).ravel,
    )
    if find_spec("torch"):
        (torch := import_module("torch")).set_num_threads(1)
        tensor = torch.from_numpy(batch).permute(0, 2, 3, 1)
        ways["torch's contiguous"] = contiguous(tensor), tensor.contiguous
    if find_spec("cv2"):
        (cv2 := import_module("cv2")).setNumThreads(1)
        ways["cv2.merge"] = partial(cg.stack, planes, -1, **one), partial(cv2.merge, planes)
        turn = partial(cv2.rotate, frame, cv2.ROTATE_90_COUNTERCLOCKWISE)
        ways["cv2.rotate"] = contiguous(np.rot90(frame)), turn
    for name, (ours, theirs) in ways.items():
        expected = np.asarray(theirs()).copy()
        yield race(
            Job(name, expected.nbytes, {PLAIN: ours}, {"theirs": [theirs]}, returns(expected))
        )


def in_place() -> Iterator[Timing]:
    """Each turn finds the memory as the last left it, which is as good as any other bytes."""
    cases = [(*case, (2, 1, 0)) for case in VOLUMES] + [(*case, (1, 0)) for case in MATRICES]
    for shape, dtype, perm in [*cases, (*VOLUMES[3], (1, 0, 2)), (*VOLUMES[3], (0, 2, 1))]:
        a = _array(shape, dtype)
        ours, numpys = (
            partial(cg.transpose, a, perm, in_place=True, threads=1),
            a.transpose(perm).copy,
        )
        tracemalloc.start()
        ours()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        def is_right(call, numpys=numpys):
            return returns(numpys())(call)

        rivals = {"numpy": [numpys]}
        if find_spec("fastremap") and perm[::-1] == (0, 1, 2)[: a.ndim]:
            reverse = import_module("fastremap").asfortranarray
            rivals["fastremap"] = [lambda a=a, reverse=reverse: reverse(a).T]
        details = f"{a.nbytes / 1e6:.0f} MB, and {peak / 1e6:.0f} MB more"
        job = Job(
            f"{dtype} {shape}, perm {perm}", a.nbytes, {PLAIN: ours}, rivals, is_right, details
        )
        yield race(job, LARGE_ROUNDS, timed)


def _array(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.ndarray(shape, dtype, random_bytes(prod(shape) * np.dtype(dtype).itemsize))


def _race(name: str, function: str, *arguments: Any, is_large: bool = False) -> Timing:
    ours = partial(getattr(cg, function), *arguments, threads=1)
    numpys = partial(getattr(np, function), *arguments)
    if function == "copyto":
        dst, expected = arguments[0], np.broadcast_to(arguments[1], arguments[0].shape).copy()

        def check(call: Call) -> bool:
            dst[...] = expected == 0  # Every item starts wrong.
            call()
            return np.array_equal(dst, expected)

    else:
        check = returns(expected := numpys())
    job = Job(f"{function}, {name}", expected.nbytes, {PLAIN: ours}, {"numpy": [numpys]}, check)
    return race(job, LARGE_ROUNDS, timed) if is_large else race(job)


def _print(title: str, timings: Iterable[Timing]) -> None:
    print_table(f"{title}, on one thread.", timings)


if __name__ == "__main__":
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(CODEGEN_CACHE_DIR=folder, CODEGEN_COMPILE="never")
        _print("Volumes to Fortran order", fortran_order())
        _print("Stacks along the last axis", stacks())
        _print("Where numpy is at its best", numpys_best())
        _print("Small blocks", small_blocks())
        _print("Gaps in the destination", gaps())
        _print("Recipes", recipes())
        _print("In place, beside numpy's copy", in_place())
