"""A function for each peer, which yields every way to do a transpose that may be its fastest."""

import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import CDLL, c_size_t, c_ubyte, c_void_p
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.harness import Call, Ways, WithCheck
from codegen.bench.peers.task import Task, in_order, in_parallel
from codegen.describe.arguments import Array

XNNPACK_MAX_RANK = 6
OPENCV_MAX_CHANNELS = 128

OPENCV_PIXEL_BYTES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
"""The sizes for which `cv2.transpose` has a kernel."""

OPENCV_MAX_BATCH = 4096
"""Each matrix of a batch is a call from Python, prepared beforehand."""

HUGE_PAGES_FROM = 4 << 20
"""The size from which numpy asks for huge pages."""


def in_numpy(task: Task) -> Ways:
    forms, merged = list(task.forms("u1 u2 u4 u8 c16")), task.merged()
    if forms[0].src.itemsize < merged.run_bytes <= 4096:  # A short run may go as one opaque item.
        forms.append(task.viewed(merged, np.dtype(f"V{merged.run_bytes}")))
    return (form.shared_out(lambda src, dst: partial(np.copyto, dst, src)) for form in forms)


def in_torch(task: Task) -> Ways:
    (torch := import_module("torch")).set_num_threads(task.threads)
    for form in task.forms("u1 f2 f4 f8 c16"):
        src, dst = torch.from_numpy(form.src).permute(form.perm), torch.from_numpy(form.dst)
        yield partial(dst.copy_, src)
        if dst.ndim == 2:  # Matrices have a path of their own, on one thread and often slower.
            yield partial(dst[None].copy_, src[None])


def in_onnxruntime(task: Task) -> Ways:
    for form in task.forms("u1 u2 f4 f8"):
        side = form.src.dtype, form.src.shape
        yield onnx_call(form, [("Transpose", {"perm": form.perm})], side, side[0], opset=13)


def onnx_call(
    task: Task,
    operators: Sequence[tuple[str, dict[str, Any]]],
    source: tuple[np.dtype[Any], Sequence[int]],
    result_dtype: np.dtype[Any],
    scale: Array | None = None,
    opset: int = 21,
) -> Call:
    """Bind a model to the task's buffers. Each operator, given with its attributes, feeds the next.

    `source` is the input's dtype and shape, which count items even if the buffer packs them.
    """
    onnx, onnxruntime = import_module("onnx"), import_module("onnxruntime")
    helper, names = onnx.helper, [str(number) for number in range(len(operators) + 1)]
    nodes = [
        helper.make_node(kind, [given, *["scale"] * ("Linear" in kind)], [made], **attributes)
        for (kind, attributes), given, made in zip(operators, names, names[1:])
    ]
    (dtype, shape), to_onnx = source, helper.np_dtype_to_tensor_dtype
    src, dst = (to_onnx(dtype), shape), (to_onnx(result_dtype), [shape[n] for n in task.perm])
    describe = helper.make_tensor_value_info
    constants = [] if scale is None else [onnx.numpy_helper.from_array(scale, "scale")]
    graph = helper.make_graph(
        nodes, "chain", [describe(names[0], *src)], [describe(names[-1], *dst)], constants
    )
    # onnx's own default versions are often newer than onnxruntime reads.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = task.threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_input(names[0], "cpu", 0, *src, task.src.ctypes.data)
    binding.bind_output(names[-1], "cpu", 0, *dst, task.dst.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def in_xla(task: Task) -> Ways:
    return map(_xla_call, task.forms("u1 u2 u4 u8 c16"))


def _xla_call(task: Task) -> WithCheck:
    jax, device = import_module("jax"), _xla_device(task.threads)
    src = jax.device_put(task.src, device, may_alias=True)
    # XLA reuses an output only if it owns it, so each call donates the result of the one before.
    dst = jax.numpy.zeros(task.dst.shape, task.dst.dtype, device=device).block_until_ready()
    traced = jax.jit(lambda a, _: a.transpose(task.perm), donate_argnums=1, keep_unused=True)
    transpose = traced.lower(src, dst).compile()

    def run() -> None:
        nonlocal dst
        dst = transpose(src, dst).block_until_ready()

    def output() -> Array:
        return np.asarray((c_ubyte * dst.nbytes).from_address(dst.unsafe_buffer_pointer()))

    renew_in_huge_pages(output())
    return task.with_own_output(run, output)


@lru_cache(maxsize=1)
def _xla_device(threads: int) -> Any:
    """XLA sizes its thread pool once, as it starts, so another count needs a restart."""
    jax = import_module("jax")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # This saves a hop between threads.
    import_module("jax.extend.backend").clear_backends()
    os.environ["PJRT_NPROC"] = str(threads)
    return jax.devices()[0]


def in_xnnpack(task: Task) -> Ways:
    litert = import_module("ai_edge_litert.interpreter")
    for form in task.forms("i1 f2 f4", XNNPACK_MAX_RANK):
        runner = litert.Interpreter(model_content=_litert_model(form), num_threads=task.threads)
        runner.allocate_tensors()
        if not any(op["op_name"] == "DELEGATE" for op in runner._get_ops_details()):
            raise RuntimeError("LiteRT did not hand the transpose to XNNPACK")
        src, dst = runner.tensor(0), runner.tensor(1)
        renew_in_huge_pages(src())
        renew_in_huge_pages(dst())
        np.copyto(src(), form.src)
        yield task.with_own_output(runner.invoke, dst)


def _litert_model(task: Task) -> bytes:
    """Tensor 0 is the input, tensor 1 the output, and tensor 2 the permutation."""
    schema = import_module("ai_edge_litert.schema_py_generated")
    item = getattr(schema.TensorType, task.src.dtype.name.upper())
    # XNNPACK takes integers only if they are quantised.
    scale = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    tensors = [
        schema.TensorT(array.shape, item, quantization=scale if array.dtype.kind == "i" else None)
        for array in (task.src, task.dst)
    ]
    tensors.append(schema.TensorT([len(task.perm)], schema.TensorType.INT32, buffer=1))
    operator, code = schema.OperatorT(inputs=[0, 2], outputs=[1]), schema.BuiltinOperator.TRANSPOSE
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[schema.BufferT(), schema.BufferT(np.array(task.perm, "<i4").view(np.uint8))],
    )
    builder = import_module("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def renew_in_huge_pages(array: Array) -> None:
    """Give a peer's own buffer the huge pages that numpy's arrays get. Its contents are lost."""
    if sys.platform == "linux" and array.nbytes >= HUGE_PAGES_FROM:
        skipped = -array.ctypes.data % mmap.PAGESIZE
        length = (array.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        for advice in mmap.MADV_HUGEPAGE, mmap.MADV_DONTNEED:  # Touched pages would stay small.
            CDLL(None).madvise(c_void_p(array.ctypes.data + skipped), c_size_t(length), advice)


def in_opencv(task: Task) -> Iterator[Call]:
    """OpenCV takes a matrix of pixels, or a batch of them."""
    # These three calls use only one thread, so they are shared out as numpy's are.
    (cv2 := import_module("cv2")).setNumThreads(1)
    form, threads = task.merged(), task.pooled_threads
    batch, rows, columns = (1, 1, 1, *form.shape)[-3:]
    if form.perm not in ((1, 0), (0, 2, 1)) or batch > OPENCV_MAX_BATCH:
        return
    task = task.viewed(form, form.widest("u1 u2 f4 f8"))
    src = task.src.reshape(batch, rows, columns, -1)
    dst = task.dst.reshape(batch, columns, rows, -1).swapaxes(1, 2)

    def each_matrix(function: Any, arguments: Callable[[Array, Array], Any], cut: int) -> Call:
        """Threads share the batch if it divides evenly, and otherwise the axis `cut`."""
        pieces = (np.array_split(a, threads, cut if batch % threads else 0) for a in (src, dst))
        shares = (
            [partial(function, *arguments(a, b.swapaxes(0, 1))) for a, b in zip(*piece) if a.size]
            for piece in zip(*pieces)
        )
        return in_parallel(list(map(in_order, shares)))

    if form.run_bytes in OPENCV_PIXEL_BYTES:
        yield each_matrix(cv2.transpose, lambda *both: both, 1 if rows > columns else 2)
    if form.run_bytes == src.itemsize and columns <= OPENCV_MAX_CHANNELS:
        yield each_matrix(cv2.split, lambda a, out: (a[None, ..., 0], list(out[:, None, :, 0])), 1)
    if form.run_bytes == src.itemsize and rows <= OPENCV_MAX_CHANNELS:
        yield each_matrix(cv2.merge, lambda a, out: (list(a[:, None, :, 0]), out[None, ..., 0]), 2)


def in_onednn(task: Task) -> Ways:
    onednn = import_module("codegen.bench.peers.onednn")
    forms = [task] if task.layouts else task.forms("u1 u2 f4", onednn.MAX_RANK)
    return map(onednn.reorder, forms)


TRANSPOSES: dict[str, Callable[[Task], Ways]] = {
    "numpy": in_numpy,
    "torch": in_torch,
    "onnxruntime": in_onnxruntime,
    "xla": in_xla,
    "xnnpack": in_xnnpack,
    "opencv": in_opencv,
    "onednn": in_onednn,
}
RELAYOUTS = {"numpy": lambda task: [task.reference], "onednn": in_onednn}
