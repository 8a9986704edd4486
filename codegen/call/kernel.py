"""Kernels: a change of layout that always runs as generated C."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from time import perf_counter
from typing import Any, NoReturn

from numpy import ndarray
from numpy.typing import DTypeLike

from codegen.build.compiler import flags_here
from codegen.build.host import choose_target, runs
from codegen.cached import cached_property
from codegen.call.buffers import bytes_of, new_storage
from codegen.call.export import Exportable
from codegen.call.memory import new_result
from codegen.call.operands import (
    as_numpy,
    check_output,
    check_packed_axis,
    checked_input,
    handed_back,
    may_overlap,
    readable,
    shared,
    stored_numbers,
    writable,
)
from codegen.call.route import SPECIALISED, PreparedCall, copy, forget_calls
from codegen.call.specialised import Program, program_for, remembered
from codegen.call.tensors import is_tensor, mark_written, refusing_a_resize, untraced
from codegen.call.threads import checked_threads, thread_count
from codegen.call.tuning import SECONDS, Trials, checked_seconds, tuned
from codegen.describe.arguments import Array, Axes, Shape, fits, optional_integers, row_major
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter
from codegen.describe.copy import Copy, with_strides
from codegen.describe.layout import Layout, fixed_shape, left_to_run_time
from codegen.describe.origin import Delivery, origin_of
from codegen.describe.requests import (
    describe_relayout,
    describe_transpose,
    layouts_of_call,
    transpose_arguments,
)
from codegen.describe.sizes import NO_SIZES, Sizes
from codegen.emit.export import Extension
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature, Use, signature_of
from codegen.targets import TARGETS
from codegen.tune.turns import Report

_BASELINES = (TARGETS["sse2"], TARGETS["neon"], TARGETS["portable"])
"""The targets that every CPU of an architecture runs: x86-64, AArch64, and any other."""


@untraced
def transpose_kernel(
    perm: Axes,
    dtype: DTypeLike,
    shape: Shape | None = None,
    *,
    convert: Conversion | None = None,
    target: str | None = None,
) -> Kernel:
    """A kernel for `a.transpose(perm).copy()`. It compiles on its first call or `bind`.

    Args:
        perm: the input's axes in the order that the output has them.
        dtype: any dtype that holds no references.
        shape: the input's extents. `None`, for one extent or all, means known at run time.
        convert: what to do to each item on its way, such as a `Cast` or a `Normalize`.
        target: an instruction set; by default the best that this machine runs.

    >>> import numpy as np
    >>> to_planar = transpose_kernel((2, 0, 1), "uint8", shape=(None, None, 3))
    >>> to_planar(np.zeros((480, 640, 3), "uint8")).shape
    (3, 480, 640)
    """
    return _TransposeKernel(transpose_arguments(perm, dtype, shape), convert, target)


@untraced
def relayout_kernel(
    source_layout: Layout,
    destination_layout: Layout,
    *,
    convert: Conversion | None = None,
    target: str | None = None,
) -> Kernel:
    """A kernel that copies between two layouts of one shape.

    Axes match by name where both layouts have names, and otherwise by position. Block padding is
    written as zero, or as the zero point of a `Quantize`. Gaps between strides are never written.
    The dtypes must agree with each other, or with `convert`. What the layouts leave to run time,
    each call gives as `shape`, `src_strides` and `dst_strides`.

    >>> from codegen import Layout
    >>> plain = Layout((2, 3), "uint8", axes="NC")
    >>> blocked = Layout((2, 3), "uint8", axes="NC", order="NC4c")
    >>> relayout_kernel(plain, blocked)(b"abcdef").tobytes()
    b'abc\\x00def\\x00'
    """
    return _RelayoutKernel((source_layout, destination_layout), convert, target)


class Kernel(Exportable):
    """Generated C for one change of layout, from `transpose_kernel` or `relayout_kernel`."""

    def __init__(self, arguments: Any, convert: Conversion | None, target: str | None) -> None:
        self._request, self._converter = self._describe(*arguments, convert)
        self._arguments, self._named_target, self._target = arguments, target, choose_target(target)
        # `copy` is quicker with `None` than with a converter that changes nothing.
        self._converter_if_any = None if convert is None else self._converter
        self._convert, self._remembers = convert, target is None
        self._tuned: dict[Copy, Program] = {}
        self._calls: dict[object, PreparedCall] = {}

    @property
    def source(self) -> str:
        """The C, with a conversion's values written in. Reading it needs no compiler."""
        return self.emit()

    @property
    def plan(self) -> Any:
        """Prints as the loops, tile, stores and thread split, and whether they were measured."""
        return next(reversed(self._tuned.values()), self._program).explanation

    @untraced
    def __call__(
        self,
        a: Any,
        out: Any = None,
        *,
        shape: Shape | None = None,
        src_strides: Shape | None = None,
        dst_strides: Shape | None = None,
        threads: int | None = None,
    ) -> Any:
        """Copy `a` into `out`, or into a new array, and return that.

        Where layouts leave an extent or a stride to run time, `shape` (the source's),
        `src_strides` and `dst_strides` list every axis.
        """
        if threads is not None:
            checked_threads(threads)
        if shape is src_strides is dst_strides is None:
            sizes = NO_SIZES
            if self._takes_views and type(a) is ndarray and (out is None or type(out) is ndarray):
                return copy(out, a, self._converter_if_any, threads, None, None, self)
        else:
            sizes = _sizes(shape, src_strides, dst_strides)
        src, dst, result = self._operands(readable(a), writable(out), sizes)
        dst = copy(dst, src, self._converter_if_any, threads, None, sizes, self)
        return handed_back(dst if result is None else result, a, out)

    @untraced
    def bind(
        self,
        a: Any,
        out: Any,
        threads: int | None = None,
        *,
        shape: Shape | None = None,
        src_strides: Shape | None = None,
        dst_strides: Shape | None = None,
    ) -> BoundKernel:
        """Check and compile now, for a call that does nothing but copy `a` to `out`."""
        for name, value in (("a", a), ("out", out)):
            if value is None or isinstance(value, list | tuple):
                raise TypeError(f"{name} is of type {type(value).__name__}; bind needs an array")
        sizes = _sizes(shape, src_strides, dst_strides)
        given, dst, _ = self._operands(shared(a, "a"), writable(out), sizes)
        assert dst is not None
        self._result_shape(dst, given)
        # Tiles are moved in any order, so a source that overlaps `out` is saved before each call.
        src = new_result(given.shape, given.dtype) if may_overlap(given, dst) else given
        program, arguments = self._variant(dst, src, sizes)
        count = thread_count(threads, max(src.nbytes, dst.nbytes))
        call = program.bind(src, dst, arguments, self._converter.tables, count)
        if src is not given:
            call = partial(_after_saving, given, src, call)
        mark_written(out)
        for name, value in (("a", a), ("out", out)):
            call = refusing_a_resize(call, value, name) if is_tensor(value) else call
        bound = BoundKernel(call)
        bound._kernel, bound._program, bound._held = self, program, (src, dst)
        return bound

    @untraced
    def tune(
        self,
        a: Any,
        out: Any = None,
        *,
        shape: Shape | None = None,
        src_strides: Shape | None = None,
        dst_strides: Shape | None = None,
        seconds: float = SECONDS,
        threads: int | None = None,
    ) -> Kernel:
        """This kernel with the fastest plan that a search of `seconds` finds.

        Plans are timed on scratch buffers like `a` and `out`, neither of which is written. The
        winner is remembered, for later kernels with no `target` and for the one-call functions.
        """
        sizes = _sizes(shape, src_strides, dst_strides)
        return self._tune(a, out, seconds, threads, lambda *_: None, sizes)

    def __repr__(self) -> str:
        return f"<Kernel {self._request}, for {self._target.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = {"convert": self._convert, "target": self._named_target}
        make: Any = transpose_kernel if self._takes_views else relayout_kernel
        return partial(make, **options), self._arguments

    _takes_views: bool
    """Whether it takes arrays of any strides, and not raw buffers."""

    _describe: Callable[..., tuple[Copy, Converter]]
    """Turns the arguments and a conversion into a request."""

    @abstractmethod
    def _operands(self, a: Any, out: Any, sizes: Sizes) -> tuple[Array, Array | None, Any]:
        """Return the source, the destination and the result that the user gets.

        The last two are `None` where `copy` is to allocate the result, or to return it.
        """

    @abstractmethod
    def _result_shape(self, dst: Array | None, src: Array) -> tuple[int, ...]:
        """Check that the arrays fit this kernel, and return the shape of a new result."""

    @abstractmethod
    def _variant(self, dst: Array | None, src: Array, sizes: Sizes) -> tuple[Program, Sizes]:
        """Return the program for these arrays' strides, and the sizes to call it with."""

    def _prepare(
        self, dst: Array | None, src: Array, _: Any, __: Any, sizes: Sizes
    ) -> PreparedCall:
        """`copy` calls this the first time that it sees arrays of this layout."""
        shape, (program, arguments) = self._result_shape(dst, src), self._variant(dst, src, sizes)
        nbytes = prod(shape) * self._converter.result.itemsize if dst is None else dst.nbytes
        move = program.prepare(arguments, self._converter.tables)
        return PreparedCall(shape, max(nbytes, src.nbytes), SPECIALISED, move)

    def _tune(
        self,
        a: Any,
        out: Any,
        seconds: float,
        threads: int | None,
        report: Report,
        sizes: Sizes = NO_SIZES,
    ) -> Kernel:
        deadline = perf_counter() + checked_seconds(seconds)
        src, dst, _ = self._operands(readable(a), writable(out), sizes)
        shape = self._result_shape(dst, src)
        dst = new_result(shape, self._converter.result) if dst is None else dst
        count = thread_count(threads, max(src.nbytes, dst.nbytes))
        kernel = self._estimated()
        kernel._remembers, kernel._tuned = self._remembers, dict(self._tuned)
        if src.nbytes:
            program, arguments = self._variant(dst, src, sizes)
            trials = Trials(program, (src, dst), arguments, self._converter.tables, count)
            kernel._tuned.pop(program.request, None)
            kernel._tuned[program.request] = tuned(program, trials, deadline, report)
            forget_calls()
        return kernel

    @cached_property
    def _program(self) -> Program:
        return self._program_for(self._request)

    def _program_for(self, request: Copy) -> Program:
        find = remembered if self._remembers else program_for
        return self._tuned.get(request) or find(request, self._target)

    def _estimated(self) -> Kernel:
        """Return this kernel with its default plan, ignoring any tuning."""
        kernel = type(self)(self._arguments, self._convert, self._named_target)
        kernel._remembers = False
        return kernel

    def _extension(self, delivery: Delivery) -> Extension:
        program, signature = self._exported(delivery)
        if self._named_target is None:
            program = program_for(program.request, next(filter(runs, _BASELINES)))
        declarations = render("copy.h.j2", signature=signature)
        return Extension(program.source(signature), declarations, flags_here(program.target))

    def _files(self, delivery: Delivery) -> Iterator[str]:
        (program, signature), convert = self._exported(delivery), self._convert
        if delivery.optimize == "size":
            program = program_for(program.request, TARGETS["portable"])
        is_tuned = any(any(found.schedules) for found in program.measured)
        origin = origin_of(self._kind, self._arguments, delivery, convert, program.target, is_tuned)
        signature = replace(signature, origin=origin, optimize=delivery.optimize)
        yield program.source(signature)
        yield program.header(signature)

    def _exported(self, delivery: Delivery) -> tuple[Program, Signature]:
        """Return the program for C that leaves Python, where a conversion may have another form."""
        takes_values, convert = delivery.values == "arguments", self._convert
        exported = convert and convert._for_export(takes_values)
        request, converter = self._describe(*self._arguments, exported)
        blocks = zip(converter.follows, converter.blocks)
        if takes_values and any(follow.step and follow.block != size for follow, size in blocks):
            raise ValueError(
                f"a block of {converter.blocks} ends inside a packed byte, so its values "
                "cannot be arguments; give a block_size of whole bytes"
            )
        program = self._program if request == self._request else self._program_for(request)
        use: Use = "pair" if delivery.has_header else "file"
        return program, signature_of(request, delivery.name, converter, use)

    def _signature(self, name: str) -> Signature:
        return signature_of(self._request, name, self._converter)


class _TransposeKernel(Kernel):
    _kind, _takes_views, _describe = "transpose", True, staticmethod(describe_transpose)

    def _operands(self, a: Any, out: Any, sizes: Sizes) -> tuple[Array, Array | None, Any]:
        if sizes != NO_SIZES:
            name = next(name for name, given in sizes._asdict().items() if given is not None)
            raise TypeError(f"{name} is for a relayout_kernel; this one takes it from its arrays")
        return (
            stored_numbers(as_numpy(a)),
            None if out is None else stored_numbers(out, "out"),
            None,
        )

    def _result_shape(self, dst: Array | None, src: Array) -> tuple[int, ...]:
        (perm, dtype, shape), converter = self._arguments, self._converter
        if checked_input(src).dtype != dtype:
            raise TypeError(f"a has dtype {src.dtype}, but this kernel takes {dtype}")
        if not fits(shape, src.shape):
            raise ValueError(f"a has shape {src.shape}, but this kernel takes {shape}")
        if not converter.formula:
            check_packed_axis(src, perm)
        converter.check_shape(items := converter.unpacked(src.shape))
        converter.check_output(dst)
        stored = converter.packed([items[axis] for axis in perm])
        if dst is not None:
            check_output(dst, stored, converter.result)
        return stored

    def _variant(self, dst: Array | None, src: Array, sizes: Sizes) -> tuple[Program, Sizes]:
        request, converter = self._request, self._converter
        # Block scales fit only a few shapes, so compiling for the exact one loses little, and that
        # kernel needs no code for a short last block.
        is_fixed_late = not request.is_fixed and any(f.block > 1 for f in converter.follows)
        is_dense = src.flags.c_contiguous and (dst is None or dst.flags.c_contiguous)
        if (is_dense and not is_fixed_late) or not src.size:
            return self._program, Sizes(src.shape)
        shape = converter.unpacked(src.shape)
        request = replace(request, fixed_shape=shape) if is_fixed_late else request
        dense: Any = row_major(request.storage_shape(1, shape), converter.result.itemsize)
        request, arguments = with_strides(
            request, shape, src.strides, dense if dst is None else dst.strides
        )
        return self._program_for(request), arguments


class _RelayoutKernel(Kernel):
    _kind, _takes_views, _describe = "relayout", False, staticmethod(describe_relayout)

    @cached_property
    def _layouts_for(self) -> Callable[[Sizes], tuple[Layout, Layout]]:
        """Gives both layouts with a call's sizes filled in. It caches the slow checks."""
        source, destination = self._arguments
        given = self._request, source, destination, self._convert
        return lru_cache(maxsize=256)(partial(layouts_of_call, *given))

    @cached_property
    def _have_pitch(self) -> list[bool]:
        """Whether each buffer may be longer than needed, even if a call's strides leave no gap."""
        return ["strides" in left_to_run_time(layout) for layout in self._arguments]

    def _operands(self, a: Any, out: Any, sizes: Sizes) -> tuple[Array, Array | None, Any]:
        source, destination = self._layouts_for(sizes)
        src = bytes_of(a, source, "a", has_pitch=self._have_pitch[0])
        self._converter.check_output(out)
        result = new_storage(destination) if out is None else out
        dst = bytes_of(result, destination, "out", writable=True, has_pitch=self._have_pitch[1])
        return src, dst, result

    def _result_shape(self, dst: Array | None, src: Array) -> tuple[int, ...]:
        return ()

    def _variant(self, dst: Array | None, src: Array, sizes: Sizes) -> tuple[Program, Sizes]:
        return self._program, sizes._replace(shape=fixed_shape(self._layouts_for(sizes)[0]))


class BoundKernel(partial[None]):
    """A kernel tied to two arrays, which it keeps alive. Calling it checks nothing more."""

    _program: Program
    _kernel: Kernel
    _held: object

    @property
    def source(self) -> str:
        """The C for these arrays' strides."""
        name, converter = self._kernel._kind, self._kernel._converter
        return self._program.source(signature_of(self._program.request, name, converter))

    @property
    def plan(self) -> Any:
        return self._program.explanation

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} is tied to this process's memory; pickle the kernel, then bind")

    def __repr__(self) -> str:
        return f"<BoundKernel {self._program.request}, for {self._program.target.name}>"


def _sizes(shape: Shape | None, src_strides: Shape | None, dst_strides: Shape | None) -> Sizes:
    return Sizes(*map(optional_integers, (shape, src_strides, dst_strides), Sizes._fields))


def _after_saving(src: Array, saved: Array, call: Callable[[], None]) -> None:
    copy(saved, src)
    call()
