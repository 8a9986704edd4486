"""The corpus. Every case is compiled a dozen times, so each must bring something new.

`is_large` plans for tiny caches, which gives a small array the schedule of a large one.
"""

from functools import cache

import numpy as np

import codegen as cg
from tests.corpus.access import access
from tests.corpus.copies import cast, in_blocks, relayout, transpose
from tests.corpus.stock import stock_case
from tests.corpus.strided import strided
from tests.support.conversions import BFLOAT16, FLOAT8S
from tests.support.strided import random_copies

# A run-time kernel chooses its schedule by the shape, so it is given large, small and thin ones.
MATRICES = (64, 80), (75, 41), (9, 11), (3, 50), (50, 2), (5, 6), (1, 1), (0, 9)
IMAGES = (17, 270, 3), (16, 64, 3), (2, 37, 3), (2, 17, 3), (2, 9, 3), (2, 2, 3), (1, 1, 3)


@cache
def cases_for(target):
    """Access functions are the same for every target."""
    return _copies() + (tuple(_accesses()) if target.name == "portable" else ())


@cache
def _copies():
    cases = (*_transposes(), *_relayouts(), *_casts(), *_formulas(), *_converted_relayouts())
    cases += tuple(_checkpoints())
    return (stock_case([*cases, *_for_stock_alone()]), *cases, *_run_time_strides())


def _for_stock_alone():
    """These cost no compile."""
    for pixel, channel in (3, -1), (4, -1), (4, 1), (1, 0):
        steps = [(pixel, channel), (3, 1)]
        yield transpose("colours", (0, 1), "u1", (333, 3), strides=lambda *_, s=steps: s)
    yield transpose("direct", (1, 0), "f4", (208, 75))
    for item, rows in ("V16", 67), ("V48", 26), ("V272", 9):
        yield transpose("streamed", (1, 0), item, (rows, 41))
    yield transpose("in_order", (1, 0), "f4", (16, 777))
    for rows, run in (3, 333), (19, 65), (37, 131):
        for convert in cg.Cast("f2"), cg.Quantize(np.linspace(1, 2, rows), axis=0):
            yield transpose("narrowed_first", (1, 0), "f4", (rows, run), convert=convert)
    halves = cg.Normalize([0, 0], [1, 2], axis=1, dtype="f2")
    for count in 257, 301:
        yield transpose("narrowed_into_the_stage", (0, 2, 1), "f4", (40, 2, count), convert=halves)
    for number, (dtype, shape, perm, strides) in enumerate(random_copies(120, 100_000, seed=2)):
        if all(strides[0]):
            yield transpose(f"random_{number}", perm, dtype, shape, strides=lambda *_, s=strides: s)


def _transposes():
    yield transpose("bytes", (1, 0), "u1", (67, 131))
    yield transpose("matrices", (1, 0), "f4", *MATRICES)
    yield transpose("to_planes", (2, 0, 1), "u1", *IMAGES)
    yield transpose("from_planes", (1, 2, 0), "u2", (3, 11, 13))
    yield transpose("pairs_to_planes", (1, 0), "u2", (37, 2))
    yield transpose("four_from_planes", (1, 0), "u1", (4, 53))
    yield transpose("filters", (0, 2, 3, 1), "f4", (5, 19, 3, 3))
    yield transpose("odd_items", (1, 0), "V3", (21, 34))
    yield transpose("wide_items", (1, 0), "c16", (40, 23))
    yield transpose("qubits", (6, 2, 7, 0, 4, 1, 5, 3), "c8", (2,) * 8)
    yield transpose("staged", (1, 0), "u2", (128, 200), is_large=True)
    yield transpose("staged_run_time", (1, 0), "f8", *MATRICES, is_large=True)
    yield transpose("packed", (1, 0), "f4", (67, 1024))
    yield transpose("whole_loads", (1, 0), "u1", (320, 1024), is_large=True)
    yield transpose("conflicting_stores", (1, 0), "f4", (1024, 19))
    yield transpose("aligned_slabs", (1, 0), "f4", (272, 150), is_large=True)
    yield transpose("combined", (1, 0), "u1", (301, 150), is_large=True)
    yield transpose("combined_runs", (2, 1, 0), "f4", (33, 9, 20), (48, 3, 17), is_large=True)
    yield transpose("aligned_rows", (1, 0), "f4", (2064, 19), is_large=True)
    yield transpose("nontemporal_runs", (1, 0, 2), "u1", (5, 7, 1100), is_large=True)
    yield transpose("flipped", (1, 0), "f4", (37, 41), strides=lambda h, w: [(-50, -1), (40, 1)])
    yield transpose("stepped", (1, 0), "u2", (37, 41), strides=lambda h, w: [(90, 2), (-80, 2)])
    yield transpose("bgra", (0, 1), "u1", (150, 3), strides=lambda n, c: [(4, -1), (c, 1)])
    yield transpose("one_channel", (0,), "u2", (131,), (40,), strides=lambda n: [(3,), (1,)])
    yield transpose(
        "cropped_bgr",
        (2, 0, 1),
        "u1",
        *IMAGES[:-1],
        strides=lambda h, w, c: [(w * c + 35, c, -1), (h * w, w, 1)],
        is_large=True,
    )


def _relayouts():
    yield relayout("pads", (2, 3, 5, 9), "u1", "NCHW", "NCHW16c")
    yield relayout("drops_padding", (2, 19, 5, 7), "u4", "NCHW8c", "NHWC")
    yield relayout("reblocks", (3, 19, 2, 5), "u2", "NCHW8c", "NCHW12c4n")
    yield relayout("run_time_blocks", (1, 11, 20, 23), "u4", "NCHW", "NCHW8c", is_run_time=True)
    yield relayout("staged_blocks", (1, 32, 9, 31), "u4", "NCHW16c", "NCHW", is_large=True)


def _run_time_strides():
    def layout(axes, dtype, shape, strides, base=0):
        return cg.Layout(shape, dtype, axes=axes, strides=strides, base=base)

    camera = layout("HWC", "u1", (None, None, 3), (None, 4, -1), base=2)
    yield strided("camera", camera, layout("CHW", "u1", (3, None, None), (None, None, 1)), 20)
    nchw, nhwc = (layout(axes, "f4", [None] * 4, [None] * 4) for axes in ("NCHW", "NHWC"))
    yield strided("padded", nchw, nhwc, 60, is_large=True)


def _casts():
    """Between them these take every step of `tiles/casts.py`."""
    pairs = [
        ("f2", "f4"),
        ("f8", "f2"),
        (BFLOAT16, "i1"),
        ("i8", BFLOAT16),
        ("u8", ">f4"),
        ("f4", "u4"),
        (">f8", "i8"),
        ("f2", "u8"),
        ("f4", bool),
        (bool, "f8"),
        ("i1", ">i4"),
        (">u4", ">f2"),
    ]
    pairs += [("f4", narrow) for narrow in (*FLOAT8S, "float4_e2m1fn", "int4")]
    pairs += zip((*FLOAT8S, "float4_e2m1fn", "int2"), ("f4", BFLOAT16, "f2", "f4", "f4", "f8"))
    return (cast(*pair) for pair in pairs)


def _formulas():
    normalize = cg.Normalize([123.675, 116.28, 103.53], [58.395, -57.12, 0.1], axis=2)
    yield transpose("normalize", (2, 0, 1), "u1", *IMAGES, convert=normalize)
    halves = cg.Normalize(*_values(21)[::-1], axis=0, dtype="f2")
    yield transpose("normalize_half", (1, 0), "f4", (21, 2001), convert=halves, has_literals=True)
    away = cg.Quantize(0.5, -3, dtype="i2", rounding="away")
    yield transpose("quantize_away", (0,), "f2", (2**16,), convert=away)
    even = cg.Quantize(*_values(19), axis=1, dtype="u1")
    yield transpose("quantize", (1, 0), "f4", (2203, 19), convert=even, is_large=True)
    widen = cg.Normalize(1, 3)
    yield transpose("aligned_normalize", (1, 0), "u1", (80, 41), convert=widen, is_large=True)
    brain = cg.Dequantize(*_values(37), axis=1, dtype=BFLOAT16)
    yield transpose("dequantize", (1, 0), "i1", (41, 37), convert=brain)
    yield transpose("axpby", (1, 0), "f4", (203, 207), convert=cg.Accumulate(1.1, -0.3))
    yield transpose("axpby_half", (0,), "f2", (2**16 + 3,), convert=cg.Accumulate(1.1, -0.3))
    turn = cg.Accumulate(1.1 + 0.7j, -0.3 + 0.7j)
    yield transpose("axpby_complex", (1, 0), "c8", (139, 151), convert=turn, is_large=True)
    yield transpose("scale_complex", (1, 0), ">c16", (71, 75), convert=cg.Accumulate(1.1 + 0.7j))


def _checkpoints():
    def scales(*shape):
        return np.resize([0.5, -0.1, 3.0, 2**-6, 1.0], shape)

    pixels = cg.Affine([127.5, 2, 1], 127.5, axis=0, dtype="u1", clip=(16, 235))
    yield transpose("to_pixels", (1, 2, 0), "f4", (3, 37, 71), convert=pixels)
    squares = cg.Dequantize(scales(3, 2), block_size=(16, 64), dtype=BFLOAT16)
    yield in_blocks("from_float8", (1, 0), FLOAT8S[0], squares, (37, 100))
    to_int4 = cg.Quantize(scales(67, 2), -1, dtype="int4", axis=1, block_size=32, packed=True)
    yield in_blocks("to_int4", (1, 0), BFLOAT16, to_int4, (67, 64))
    from_int4 = cg.Dequantize(scales(19, 5), 3, axis=1, block_size=32, packed="uint4")
    yield in_blocks("from_uint4", (0, 1), "u1", from_int4, (19, 75), is_large=True)
    to_int2 = cg.Quantize(100, dtype="int2", packed=True)
    yield in_blocks("to_int2", (0,), "f4", to_int2, (1,), (3,), (130,), (1024,))


def _converted_relayouts():
    quantize = cg.Quantize(*_values(3), axis=1)
    yield relayout("pads_zero_points", (1, 3, 9, 21), "f4", "NCHW", "NCHW4c", quantize)
    quantize = cg.Quantize(0.1, -7)
    yield relayout("pads_zero_point", (3, 8, 2, 5), BFLOAT16, "NHWC", "4nNHWC", quantize)
    dequantize = cg.Dequantize(*_values(5), axis=1)
    yield relayout(
        "unpacks",
        (1, 5, 17, 19),
        "u1",
        "NCHW8c",
        "NHWC",
        dequantize,
        is_run_time=True,
        is_large=True,
    )


def _accesses():
    yield access("plain", (7, 11, 13), "f4")
    yield access("weights", (19, 7, 5), "f2", is_run_time=True, axes="OIW", order="OIW4i16o4i")
    yield access("reversed", (9, 14), "V3", strides=(-50, 3), base=400)
    yield access("pitched", (5, 3, 2), "u1", is_run_time=True, strides=(-11, 2, 3), base=44)


def _values(count):
    """Scales and zero points that differ from each step of an axis to the next."""
    return np.resize([0.5, 0.1, 3.0, 2**-6, 1.0], count), np.arange(count) * 37 % 128
