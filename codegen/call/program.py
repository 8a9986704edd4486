"""One request for one target, taken through every stage as far as it is needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from codegen.call.arrays import Array
from codegen.call.library import ffi, load_library, pointer
from codegen.call.threads import run_together
from codegen.describe import Transpose
from codegen.lower import lower_transpose
from codegen.plan import Plan, make_plan
from codegen.render import render_transpose
from codegen.render.templates import render
from codegen.targets import Target


@dataclass(frozen=True)
class Program:
    request: Transpose
    target: Target

    @cached_property
    def plan(self) -> Plan:
        return make_plan(lower_transpose(self.request), self.target)

    @cached_property
    def source(self) -> str:
        return render_transpose(self.request, self.plan)

    @cached_property
    def library(self) -> Any:
        declarations = render("transpose.h.j2", request=self.request)
        return load_library(self.source, declarations, self.target)

    def prepare(
        self, src: Array, dst: Array, inputs: Sequence[int], threads: int
    ) -> Callable[[], None]:
        """The call, with its arguments converted. Its user must hold the arrays and `self`."""
        arguments = [pointer(src), pointer(dst)]
        if not self.request.is_fixed:
            arguments.append(ffi().new("int64_t[]", inputs))
        if threads == 1:
            return partial(self.library.transpose, *arguments)
        share = partial(self.library.transpose_part, *arguments)

        def run_share(part: int, _held: object = (self, src, dst)) -> None:
            share(part, threads)

        return partial(run_together, [partial(run_share, part) for part in range(threads)])


program_for = lru_cache(maxsize=256)(Program)
"""Equal requests share a program, so a kernel that is made again is ready at once."""
