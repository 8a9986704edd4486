"""`emit` and `explain`: show a kernel without compiling it."""

from typing import Annotated

import typer

from codegen.build.host import choose_target
from codegen.call.program import Program
from codegen.cli.options import DTYPE, PERM, SHAPE, TargetOption, parse_perm, parse_shape
from codegen.describe import describe_transpose
from codegen.plan.explain import Explanation
from codegen.render import DEFAULT_NAME, render_transpose
from codegen.render.names import checked_name

emit = typer.Typer(help="Print a kernel's C.")


@emit.command()
def transpose(
    perm: Annotated[str, PERM],
    dtype: Annotated[str, DTYPE],
    shape: Annotated[str | None, SHAPE] = None,
    target: TargetOption = None,
    name: Annotated[str, typer.Option(help="The C function's name.")] = DEFAULT_NAME,
) -> None:
    """Print the C for a transpose. Without --shape, all extents are left to run time."""
    program = _program(perm, dtype, shape, target)
    print(render_transpose(program.request, program.plan, checked_name(name)), end="")


def explain(
    perm: Annotated[str, PERM],
    dtype: Annotated[str, DTYPE],
    shape: Annotated[str | None, SHAPE] = None,
    target: TargetOption = None,
) -> None:
    """Print how a transpose is done: its loops, tile, stores and thread split."""
    program = _program(perm, dtype, shape, target)
    print(program.request, Explanation(program.plan), sep="\n")


def _program(perm: str, dtype: str, shape: str | None, target: str | None) -> Program:
    extents = None if shape is None else parse_shape(shape)
    return Program(describe_transpose(parse_perm(perm), dtype, extents), choose_target(target))
