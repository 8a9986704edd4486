"""The `weights` suite: a matrix with block scales, as a language model stores it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from codegen.bench.cases import Case, make_case
from codegen.bench.harness import Call, Job, Options, WithCheck, returns, without_compiling
from codegen.bench.limit import straight_copies
from codegen.bench.peers.set_ups import onnx_call
from codegen.bench.peers.task import Task, in_order
from codegen.bench.results import COPY, PLAIN
from codegen.call.one_call import rearrange, transpose
from codegen.call.ranges import block_range
from codegen.call.tensors import as_tensor
from codegen.describe.arguments import Array
from codegen.describe.conversions import Affine, Cast, Dequantize, Quantize

BAND = 128
"""Passes over this many rows at a time stay near the cache. Passes over the whole are tried too."""


def cases(rows: int = 4096, columns: int = 11008) -> Iterator[Case]:
    """The default size is a feed-forward matrix of a 7B model. These cases need ml_dtypes."""
    random = np.random.default_rng(0)
    squares = random.uniform(0.01, 0.02, (rows // 128, columns // 128)).astype(np.float32)
    runs = random.uniform(0.3, 0.5, (rows, columns // 32)).astype(np.float32)
    from_float8 = Dequantize(squares, block_size=(128, 128), dtype="bfloat16")
    to_int4 = Quantize(runs, axis=1, block_size=32, dtype="int4", packed=True)
    from_int4 = Dequantize(runs, axis=1, block_size=32, dtype="bfloat16", packed="int4")
    kinds = [
        ("float8 to bfloat16", "float8_e4m3fn", columns, from_float8),
        ("bfloat16 to int4", "bfloat16", columns, to_int4),
        ("int4 to bfloat16", "uint8", columns // 2, from_int4),
    ]
    for (name, dtype, stored, convert), perm in product(kinds, [(0, 1), (1, 0)]):
        yield make_case(perm, dtype, (rows, stored), name + ", transposed" * perm[0], convert)


def whole_jobs(options: Options, rows: int = 4096, columns: int = 11008) -> Iterator[Job]:
    """Time the manual's recipes, from the matrix to the stored bytes. Each makes its own result.

    The jobs on GGUF's formats are left out unless the `gguf` package is installed.
    """
    threads, random = options.threads, np.random.default_rng(0)
    matrix = random.standard_normal((rows, columns), np.float32)
    packed = random.integers(256, size=(rows, columns // 2), dtype=np.uint8)
    blocks = matrix.reshape(-1, 32)
    ranges = partial(block_range, blocks, axis=0, threads=threads)
    in_halves = partial(rearrange, half=2, threads=threads)

    def job(name: str, src: Array, ours: Call, tool: str, usual: Any, wanted: Array) -> Job:
        nbytes = (src.nbytes + wanted.nbytes) // 2
        rivals = {tool: [usual], COPY: straight_copies(matrix, np.ones(nbytes, "u1"), threads)}
        return Job(name, nbytes, {PLAIN: without_compiling(ours)}, rivals, returns(wanted))

    def with_scales(scales: Array, block_bytes: int) -> tuple[Array, Array]:
        """Return GGUF's blocks with only their scales filled in, and the scales' inverses."""
        stored = np.empty((len(scales), block_bytes), np.uint8)
        Cast("float16")(scales, stored.view(np.float16)[:, 0], threads=threads)
        return stored, np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0)

    def write_q8_0() -> Array:
        low, high = ranges()
        stored, inverses = with_scales(abs(np.maximum(high, -low)) / 127, 34)
        to_int8 = Affine(inverses, axis=0, dtype="int8", rounding="away")
        to_int8(blocks, stored.view(np.int8)[:, 2:], threads=threads)
        return stored.reshape(rows, -1)

    def write_q4_0() -> Array:
        low, high = ranges()
        peaks, tied = np.copysign(np.maximum(high, -low), high + low), np.flatnonzero(high == -low)
        peaks[tied] = blocks[tied, abs(blocks[tied]).argmax(axis=1)]
        stored, inverses = with_scales(peaks / -8, 18)
        to_uint4 = Affine(inverses, 8.5, axis=0, dtype="uint4", rounding="down", packed=True)
        in_halves(blocks, "n (half i) -> n (i half)", out=stored[:, 2:], convert=to_uint4)
        return stored.reshape(rows, -1)

    def read_q4_1() -> Any:
        to_float = Affine(*q4_1.view(np.float16).T[:2], axis=0, unpack="uint4")
        return in_halves(q4_1[:, 4:], "n (i half) -> n (half i)", convert=to_float).reshape(
            rows, -1
        )

    if find_spec("gguf"):
        gguf = import_module("gguf")
        kinds = gguf.GGMLQuantizationType
        q4_1 = gguf.quantize(matrix, kinds.Q4_1).reshape(-1, 20)
        for name, ours, convert, src in [
            ("writing Q8_0", write_q8_0, gguf.quantize, matrix),
            ("writing Q4_0", write_q4_0, gguf.quantize, matrix),
            ("reading Q4_1", read_q4_1, gguf.dequantize, q4_1.reshape(rows, -1)),
        ]:
            usual = partial(convert, src, kinds[name[-4:]])  # It is slower on rows of one block.
            yield job(name, src, ours, "gguf", usual, usual())

    wanted = np.array([blocks.min(axis=1), blocks.max(axis=1)])
    whole = WithCheck(matrix.max, returns(wanted.max()))
    yield job(
        "block_range in blocks of 32, against a.max()", matrix, ranges, "numpy", whole, wanted
    )

    def by_numpy() -> Array:
        items = np.stack([packed & 15, packed >> 4], axis=-1).reshape(rows, -1)
        return np.ascontiguousarray((items[0::2] | items[1::2] << 4).T)

    repack = Cast("uint4", unpack="uint4", packed=True)
    ours = partial(transpose, packed, convert=repack, threads=threads)
    yield job("transposing packed int4", packed, ours, "numpy", by_numpy, by_numpy())


def in_numpy(task: Task) -> Iterator[Call]:
    tables: list[Array | None] = [None]
    if task.src.dtype.name.startswith("float8"):  # A table of all 256 values may beat the cast.
        tables.append(np.arange(256, dtype=np.uint8).view(task.src.dtype).astype(np.float32))
    for table, rows in product(tables, {BAND, len(task.src)}):
        yield _in_bands(np, np.asarray, task, rows, table)


def in_torch(task: Task) -> Iterator[Call]:
    (torch := import_module("torch")).set_num_threads(task.threads)
    return (_in_bands(torch, as_tensor, task, rows) for rows in {BAND, len(task.src)})


def in_onnxruntime(task: Task) -> Iterator[Call]:
    """It has blocks along one axis and no bfloat16 arithmetic. It may transpose at any step."""
    converter: Any = task.converter
    source, result = (np.dtype(end.name) for end in (converter.formula.src, converter.formula.dst))
    to_onnx, shape = import_module("onnx.helper").np_dtype_to_tensor_dtype, _shape(task)
    quantizes, (rows, columns) = isinstance(converter.conversion, Quantize), converter.blocks
    scale = np.repeat(_scales(task), rows or 1, 0)
    for place in range(3) if task.perm == (1, 0) else [None]:
        is_turned = place is not None and place <= quantizes  # before the scales are applied
        blocks = {"axis": int(not is_turned), "block_size": columns}
        operators = [("DequantizeLinear", blocks), ("Cast", {"to": to_onnx(result)})]
        if quantizes:
            blocks["output_dtype"] = to_onnx(result)
            operators = [("Cast", {"to": to_onnx(scale.dtype)}), ("QuantizeLinear", blocks)]
        if place is not None:
            operators.insert(place, ("Transpose", {}))
        with suppress(import_module("onnxruntime.capi.onnxruntime_pybind11_state").NotImplemented):
            turned = scale.T.copy() if is_turned else scale
            yield onnx_call(task, operators, (source, shape), result, turned)


def _shape(task: Task) -> tuple[int, ...]:
    """Return the matrix's shape in items, two of which may share a byte of the source."""
    return task.converter.unpacked(task.src.shape)


def _scales(task: Task) -> Array:
    counts = (n // (block or 1) for n, block in zip(_shape(task), task.converter.blocks))
    return task.converter.tables[0].reshape(*counts).copy()


def _in_bands(
    library: Any, wrap: Callable[[Array], Any], task: Task, rows: int, table: Array | None = None
) -> Call:
    """Convert `rows` rows at a time, by passes that numpy and torch spell alike.

    No array is allocated in the call. This takes whole blocks with no zero point, and int4 or
    float8. `table` has float8's values.
    """
    (height, width), is_turned = _shape(task), task.perm == (1, 0)
    count, scales = height // rows, _scales(task)[:, np.newaxis, :, np.newaxis]
    work, small, done = (wrap(np.empty((rows, width), t)) for t in ("f4", "i1", task.dst.dtype))
    blocks = work.reshape(len(scales) // count, -1, scales.shape[2], width // scales.shape[2])
    # Two items share a byte along the rows of whichever side is packed.
    quantizes = isinstance(task.converter.conversion, Quantize)
    even, odd = (small[n::2] if quantizes and is_turned else small[:, n::2] for n in (0, 1))
    low, high = map(wrap, np.empty((2, *even.shape), np.int8))

    def quantize(x: Any, scale: Any, out: Any) -> None:
        work[...] = x
        library.divide(blocks, scale, out=blocks)
        library.round(work, out=work)
        small[...] = library.clip(work, -8, 7, out=work)
        library.bitwise_and(even, 15, out=low)
        library.multiply(odd, 16, out=high)
        library.bitwise_or(low, high, out=low if is_turned else out.view(library.int8))
        if is_turned:
            out.view(library.int8)[...] = low.T

    def dequantize(x: Any, scale: Any, out: Any) -> None:
        if x.shape != work.shape:  # Signed shifts extend the sign of each half of a byte.
            x = x.view(library.int8)
            library.bitwise_right_shift(library.multiply(x, 16, out=low), 4, out=even)
            library.bitwise_right_shift(x, 4, out=odd)
            x = small
        if table is None:
            work[...] = x
        else:
            np.take(table, x.view(np.uint8), out=work, mode="wrap")
        library.multiply(blocks, scale, out=blocks)
        (done if is_turned else out)[...] = work
        if is_turned:  # Integers transpose faster than bfloat16.
            out.view(library.int16)[...] = done.view(library.int16).T

    parts = np.split(task.src, count), np.split(scales, count)
    bands = zip(*parts, np.split(task.dst, count, int(is_turned)))
    convert = quantize if quantizes else dequantize
    return in_order([partial(convert, *map(wrap, band)) for band in bands])


SET_UPS = {"numpy": in_numpy, "torch": in_torch, "onnxruntime": in_onnxruntime}
