"""Kernels: a change of layout that always runs as generated C."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from codegen.build.compiler import flags_here
from codegen.build.host import runs
from codegen.call.arrays import Array, copy_bytes
from codegen.call.export import Exportable
from codegen.call.foreign import handed_back, in_place, readable, writable
from codegen.call.program import Program, program_for
from codegen.call.tensors import is_tensor, mark_written, untraced, while_in_place
from codegen.describe.converter import Converter
from codegen.render.export import Extension, Pair, copy_pair
from codegen.render.signature import Signature, signature_of
from codegen.render.templates import render
from codegen.targets import TARGETS

if TYPE_CHECKING:
    from codegen.plan.explain import Explanation
else:
    Explanation = Any  # for typing.get_type_hints

_BASELINES = (TARGETS["sse2"], TARGETS["neon"], TARGETS["portable"])
"""What every CPU of an architecture runs: x86-64, AArch64, and any other."""


class Prepared(NamedTuple):
    """A checked call, with all that must outlive it."""

    call: Callable[[], None]
    program: Program
    values: tuple[Array, ...]
    result: Any
    held: tuple[Array, ...]


class Kernel(Exportable):
    """Generated C for one change of layout, from `transpose_kernel` or `relayout_kernel`."""

    _program: Program
    _converter: Converter
    _named_target: str | None

    @property
    def source(self) -> str:
        """The C, with a conversion's values written in. Reading it needs no compiler."""
        return self.emit()

    @property
    def plan(self) -> Explanation:
        """Prints as the loops, tile, stores and thread split."""
        return self._program.explanation

    @untraced
    def __call__(self, a: Any, out: Any = None, *, threads: int | None = None) -> Any:
        """Copy `a` into `out`, or into a new array, and return that."""
        prepared = self._prepare(readable(a), writable(out), threads)
        prepared.call()
        return handed_back(prepared.result, a, out)

    @untraced
    def bind(self, a: Any, out: Any, threads: int | None = None) -> BoundKernel:
        """Check and compile now, for a call that does nothing but copy `a` to `out`."""
        for name, value in (("a", a), ("out", out)):
            if value is None or isinstance(value, list | tuple):
                raise TypeError(f"{name} is of type {type(value).__name__}; bind needs an array")
        prepared = self._prepare(in_place(a, "a"), writable(out), threads)
        mark_written(out)
        call = prepared.call
        for name, value in (("a", a), ("out", out)):
            call = while_in_place(call, value, name) if is_tensor(value) else call
        bound = BoundKernel(call)
        bound._prepared = prepared
        return bound

    def __repr__(self) -> str:
        return f"<Kernel {self._program.request}, for {self._program.target.name}>"

    @property
    def _kind(self) -> str:
        return self._program.name

    def _source_named(self, name: str) -> str:
        return self._program.source(name, self._converter.tables)

    def _pair(self, name: str) -> Pair:
        request, target = self._program.request, self._program.target
        return copy_pair(request, target, self._signature(name), self._source_named(name))

    def _extension(self, name: str) -> Extension:
        program = self._program
        if self._named_target is None:
            program = program_for(program.request, next(filter(runs, _BASELINES)))
        declarations = render("copy.h.j2", signature=self._signature(name))
        source = program.source(name, self._converter.tables)
        return Extension(source, declarations, flags_here(program.target))

    def _signature(self, name: str) -> Signature:
        return signature_of(self._program.request, name, self._converter.tables)

    @abstractmethod
    def _prepare(self, a: Any, out: Any, threads: int | None) -> Prepared: ...


class BoundKernel(partial[None]):
    """A kernel tied to two arrays, which it keeps alive. Calling it checks nothing more."""

    _prepared: Prepared

    @property
    def source(self) -> str:
        """The C for these arrays' strides."""
        return self._prepared.program.source(values=self._prepared.values)

    @property
    def plan(self) -> Explanation:
        return self._prepared.program.explanation

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} is tied to this process's memory; pickle the kernel, then bind")

    def __repr__(self) -> str:
        program = self._prepared.program
        return f"<BoundKernel {program.request}, for {program.target.name}>"


def saving_first(call: Callable[[], None], src: Array, read: Array) -> Callable[[], None]:
    """Tiles go in any order, so a source that `out` overlaps is read from a copy of it."""
    if read is src:
        return call

    def save_and_call() -> None:
        copy_bytes(src, read)
        call()

    return save_and_call
