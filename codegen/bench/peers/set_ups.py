"""A function for each peer. It yields every set-up that may be its best, or none if it has none."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.harness import Contender
from codegen.bench.job import Job, SetUp
from codegen.bench.peers.models import litert_model, onnx_model
from codegen.bench.peers.pages import bytes_at, renew_in_huge_pages
from codegen.bench.pool import pooled_threads, run_together, shared_out
from codegen.call.memory import PAGE
from codegen.describe.arguments import Array

XNNPACK_MAX_RANK = 6
OPENCV_MAX_CHANNELS = 128
OPENCV_PIXEL_BYTES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
"""The sizes for which `cv2.transpose` has a kernel."""
OPENCV_MAX_BATCH = 4096
"""Each matrix of a batch is a call from Python, prepared beforehand."""


def in_numpy(job: Job) -> Iterator[SetUp]:
    forms = list(job.forms("u1 u2 u4 u8 c16"))
    merged = job.merged()
    if forms[0].src.itemsize < merged.run_bytes <= PAGE:  # a short run as one opaque item
        forms.append(job.viewed(merged, np.dtype((np.void, merged.run_bytes))))

    def prepare(src: Array, dst: Array) -> Contender:
        return partial(np.copyto, dst, src)

    for form in forms:
        yield job.done_by(shared_out(prepare, form.src.transpose(form.perm), form.dst, job.threads))


def in_torch(job: Job) -> Iterator[SetUp]:
    torch = import_module("torch")
    torch.set_num_threads(job.threads)
    for form in job.forms("u1 f2 f4 f8 c16"):
        src, dst = torch.from_numpy(form.src).permute(form.perm), torch.from_numpy(form.dst)
        yield job.done_by(partial(dst.copy_, src))
        if dst.ndim == 2:  # matrices have a path of their own, on one thread and often slower
            yield job.done_by(partial(dst[None].copy_, src[None]))


def in_onnxruntime(job: Job) -> Iterator[SetUp]:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    in_place = onnxruntime.OrtValue.ortvalue_from_numpy
    for form in job.forms("u1 u2 f4 f8"):
        session = onnxruntime.InferenceSession(onnx_model(form), options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        binding.bind_ortvalue_input("src", in_place(form.src))
        binding.bind_ortvalue_output("dst", in_place(form.dst))
        yield job.done_by(partial(session.run_with_iobinding, binding))


def in_xla(job: Job) -> Iterator[SetUp]:
    jax, device = import_module("jax"), _xla_device(job.threads)

    def set_up(form: Job) -> SetUp:
        src = jax.device_put(form.src, device, may_alias=True)
        # Only a buffer of XLA's own can be donated. Each call's result is the next one's gift.
        dst = jax.numpy.zeros(form.dst.shape, form.dst.dtype, device=device).block_until_ready()
        traced = jax.jit(lambda a, _: a.transpose(form.perm), donate_argnums=1, keep_unused=True)
        transpose = traced.lower(src, dst).compile()

        def run() -> None:
            nonlocal dst
            dst = transpose(src, dst).block_until_ready()

        def output() -> Array:
            return bytes_at(dst.unsafe_buffer_pointer(), dst.nbytes)

        renew_in_huge_pages(output())
        return SetUp(run, output)

    return map(set_up, job.forms("u1 u2 u4 u8 c16"))


@lru_cache(maxsize=1)
def _xla_device(threads: int) -> Any:
    """XLA sizes its pool once, as it starts, so another count needs another start."""
    jax = import_module("jax")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # saves a hop between threads
    import_module("jax.extend.backend").clear_backends()
    os.environ["PJRT_NPROC"] = str(threads)
    return jax.devices()[0]


def in_xnnpack(job: Job) -> Iterator[SetUp]:
    litert = import_module("ai_edge_litert.interpreter")
    for form in job.forms("i1 f2 f4", XNNPACK_MAX_RANK):
        interpreter = litert.Interpreter(model_content=litert_model(form), num_threads=job.threads)
        interpreter.allocate_tensors()
        if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
            raise RuntimeError("LiteRT did not hand the transpose to XNNPACK")
        src, dst = interpreter.tensor(0), interpreter.tensor(1)
        renew_in_huge_pages(src())
        renew_in_huge_pages(dst())
        np.copyto(src(), form.src)
        yield SetUp(interpreter.invoke, dst)


def in_opencv(job: Job) -> Iterator[SetUp]:
    """A matrix of pixels, or a batch of them."""
    cv2 = import_module("cv2")
    cv2.setNumThreads(1)  # these three calls use no more, so we share them out as for numpy
    form = job.merged()
    if form.perm not in ((1, 0), (0, 2, 1)):
        return
    batch, rows, columns = (1, *form.shape)[-3:]
    if batch > OPENCV_MAX_BATCH:
        return
    job = job.viewed(form, form.widest("u1 u2 f4 f8"))
    src, dst = job.src.reshape(batch, rows, columns, -1), job.dst.reshape(batch, columns, rows, -1)

    def set_up(prepare: Callable[[Array, Array], Contender], cut: int) -> SetUp:
        threads = pooled_threads(job.threads, dst.nbytes)
        axis = 0 if batch % threads == 0 else cut
        pieces = (np.array_split(a, threads, axis) for a in (src, dst.swapaxes(1, 2)))
        shares = [
            _in_order([prepare(a, out.swapaxes(0, 1)) for a, out in zip(*piece) if a.size])
            for piece in zip(*pieces)
        ]
        return job.done_by(shares[0] if threads == 1 else partial(run_together, shares))

    def split(a: Array, out: Array) -> Contender:
        return partial(cv2.split, a[None, ..., 0], list(out[:, None, :, 0]))

    def merge(a: Array, out: Array) -> Contender:
        return partial(cv2.merge, list(a[:, None, :, 0]), out[None, ..., 0])

    if form.run_bytes in OPENCV_PIXEL_BYTES:
        yield set_up(lambda a, out: partial(cv2.transpose, a, out), cut=1 if rows > columns else 2)
    if form.run_bytes == src.itemsize and columns <= OPENCV_MAX_CHANNELS:
        yield set_up(split, cut=1)
    if form.run_bytes == src.itemsize and rows <= OPENCV_MAX_CHANNELS:
        yield set_up(merge, cut=2)


def in_onednn(job: Job) -> Iterator[SetUp]:
    onednn = import_module("codegen.bench.peers.onednn")
    if job.layouts:
        src, dst = map(onednn.blocked, job.layouts, (job.src, job.dst))
        yield job.done_by(onednn.reorder(job.src, src, job.dst, dst, job.threads))
        return
    for form in job.forms("u1 u2 f4", onednn.MAX_RANK):
        src, dst = map(onednn.strided, (form.src.transpose(form.perm), form.dst))
        yield job.done_by(onednn.reorder(form.src, src, form.dst, dst, job.threads))


def _in_order(runs: Sequence[Contender]) -> Contender:
    return runs[0] if len(runs) == 1 else lambda: [run() for run in runs]
