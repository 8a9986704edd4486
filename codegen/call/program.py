"""One copy for one target, taken through every stage as far as it is needed.

The stages are imported on first use, since a program whose kernels are on disk needs none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from codegen.cached import cached_property
from codegen.call.arrays import Array
from codegen.call.crew import threaded_call
from codegen.call.library import ffi, is_built, load_described, pointer
from codegen.describe.relayout import Relayout
from codegen.describe.transpose import Transpose
from codegen.render.signature import signature_of
from codegen.render.templates import render
from codegen.signals import undisturbed
from codegen.symbolic import typical
from codegen.targets import Target

if TYPE_CHECKING:
    from codegen.plan.choices import Plan
    from codegen.plan.explain import Explanation

_C_ARRAYS = {4: "float[]", 8: "double[]"}


@dataclass(frozen=True)
class Program:
    request: Transpose | Relayout
    target: Target

    @property
    def name(self) -> str:
        return "transpose" if isinstance(self.request, Transpose) else "relayout"

    @property
    @undisturbed
    def plans(self) -> tuple[Plan, ...]:
        from codegen.lower.relayout import lower_relayout
        from codegen.lower.transpose import lower_transpose
        from codegen.plan.choices import make_plans

        if isinstance(self.request, Transpose):
            return make_plans([lower_transpose(self.request)], self.target)
        return make_plans(lower_relayout(self.request), self.target)

    @property
    @undisturbed
    def explanation(self) -> Explanation:
        from codegen.plan.explain import Explanation

        return Explanation(self.plans, self.target)

    @undisturbed
    def source(self, name: str | None = None, values: Sequence[Array] = ()) -> str:
        """With `values`, the conversion's are compiled in."""
        from codegen.render.copy import render_copy

        signature = signature_of(self.request, name or self.name, values)
        return render_copy(self.request, self.plans, self.target, signature)

    @property
    def is_built(self) -> bool:
        return is_built(self.request.identity, self.target)

    @cached_property
    def library(self) -> Any:
        def crew(template: str) -> str:
            signature = signature_of(self.request, self.name)
            return render(template, signature=signature, names=[self.name])

        return load_described(
            self.request.identity,
            lambda: f"{self.source()}\n{crew('crew.c.j2')}",
            lambda: crew("crew.h.j2"),
            self.target,
        )

    def prepare(
        self, src: Array, dst: Array, inputs: Sequence[int], values: Sequence[Array], threads: int
    ) -> Callable[[], None]:
        """The call, with its arguments converted. Its user must hold the arrays."""
        arguments = [pointer(src), pointer(dst)]
        if not self.request.is_fixed:
            arguments.append(ffi().new("int64_t[]", inputs))
        if values:
            self._check_tables(src, values)
        for table in values:
            arguments.append(ffi().from_buffer(_C_ARRAYS[table.itemsize], table))
        return threaded_call(self.library, self.name, arguments, threads, dst.nbytes)

    def _check_tables(self, src: Array, tables: Sequence[Array]) -> None:
        """The C trusts its tables, so a fault in the steps must stop here."""
        request = self.request
        shape = src.shape if isinstance(request, Transpose) else map(typical, request.shape)
        read = [(extent, step) for extent, step in zip(shape, request.value_steps) if step]
        needed = sum((extent - 1) * step for extent, step in read) + 1
        if (given := min(map(len, tables))) < needed and src.size:
            raise ValueError(f"{request} reads {needed} values, but was given {given}")


program_for = lru_cache(maxsize=256)(Program)
"""Equal requests share a program, so a kernel that is made again is ready at once."""
