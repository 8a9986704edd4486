"""`emit` and `explain`: show a kernel without compiling it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from codegen.call.access import access_kernel
from codegen.call.export import Exportable
from codegen.call.kernel import Kernel, relayout_kernel, transpose_kernel
from codegen.cli.conversions import with_conversion
from codegen.cli.options import (
    DTYPE,
    PERM,
    SHAPE,
    TargetOption,
    parse_integers,
    parse_shape,
    parse_strides,
)
from codegen.cli.stock_plan import explain_stock
from codegen.describe.conversion import Conversion
from codegen.describe.converter import converter_for
from codegen.describe.layout import Layout, reindexed
from codegen.describe.order import checked_axes, parse_order

emit = typer.Typer(help="Print a kernel's C, or write it with a header.")

Name = Annotated[str, typer.Option(help="The name of the C function, or the start of each.")]
Optimize = Annotated[str, typer.Option(metavar="speed|size", help="size gives plain loops in C99.")]
Values = Annotated[
    str,
    typer.Option(
        metavar="constants|arguments", help="arguments passes a conversion's values to each call."
    ),
]
Strides = Annotated[
    str | None, typer.Option(help="A stride for each axis, in bytes, or n if known at run time.")
]
Base = Annotated[int, typer.Option(help="The offset of the first item, in bytes.")]
Folder = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="DIR", help="Write NAME.c and NAME.h in this folder."),
]


@emit.command()
@with_conversion
def transpose(
    perm: Annotated[str, PERM],
    dtype: Annotated[str, DTYPE],
    shape: Annotated[str | None, SHAPE] = None,
    target: TargetOption = None,
    name: Name = "transpose",
    folder: Folder = None,
    optimize: Optimize = "speed",
    values: Values = "constants",
    convert: Conversion | None = None,
) -> None:
    """Print the C for a transpose. Without --shape, all extents are left to run time."""
    kernel = _transpose(perm, dtype, shape, convert, target)
    _deliver(kernel, name, folder, optimize=optimize, values=values)


@emit.command()
def access(
    shape: Annotated[str, SHAPE],
    dtype: Annotated[str, DTYPE],
    axes: Annotated[str | None, typer.Option(help="A letter for each extent: OIHW.")] = None,
    order: Annotated[str | None, typer.Option(help="How they are stored: OHWI, OIHW8o.")] = None,
    strides: Strides = None,
    base: Base = 0,
    name: Name = "access",
    folder: Folder = None,
    optimize: Optimize = "speed",
) -> None:
    """Print the C offset, read and write functions of a layout."""
    steps = parse_strides(strides, "strides")
    layout = Layout(parse_shape(shape), dtype, axes=axes, order=order, strides=steps, base=base)
    _deliver(access_kernel(layout), name, folder, optimize=optimize)


@emit.command()
@with_conversion
def relayout(
    shape: Annotated[str, SHAPE],
    dtype: Annotated[str, DTYPE],
    source: Annotated[str | None, typer.Option("--from", help="The source's order: NCHW.")] = None,
    destination: Annotated[
        str | None, typer.Option("--to", help="The destination's order: NCHW16c.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(help="A letter for each extent. By default those of --from.")
    ] = None,
    from_strides: Strides = None,
    from_base: Base = 0,
    to_strides: Strides = None,
    to_base: Base = 0,
    target: TargetOption = None,
    name: Name = "relayout",
    folder: Folder = None,
    optimize: Optimize = "speed",
    values: Values = "constants",
    convert: Conversion | None = None,
) -> None:
    """Print the C that converts one layout to another. Strides follow their side's letters."""
    if not any((source, from_strides, axes)) or not (destination or to_strides):
        raise ValueError("a relayout needs --from or --from-strides, and --to or --to-strides")
    extents = parse_shape(shape)
    names = None if axes is None else checked_axes(axes, len(extents))
    names = names if source is None else parse_order(source, names, what="--from")[0]
    plain = Layout(extents, dtype, axes=names)
    result = converter_for(convert, plain.dtype, plain.rank, names).result
    reads = _placed(plain, "--from", source, from_strides, from_base)
    writes = _placed(replace(plain, dtype=result), "--to", destination, to_strides, to_base)
    kernel = relayout_kernel(reads, writes, convert=convert, target=target)
    _deliver(kernel, name, folder, optimize=optimize, values=values)


@with_conversion
def explain(
    perm: Annotated[str, PERM],
    dtype: Annotated[str, DTYPE],
    shape: Annotated[str | None, SHAPE] = None,
    target: TargetOption = None,
    stock: Annotated[
        bool, typer.Option("--stock", help="Explain the plain call, and not a specialised kernel.")
    ] = False,
    convert: Conversion | None = None,
) -> None:
    """Print how a transpose is done: its loops, tile, stores and thread split."""
    kernel = _transpose(perm, dtype, shape, convert, target)
    print(kernel._request, *explain_stock(kernel) if stock else [kernel.plan], sep="\n")


def _placed(
    plain: Layout, option: str, order: str | None, strides: str | None, base: int
) -> Layout:
    """Return one side's layout. If strides are given, the order only names the axis of each."""
    letters, stored = (None, ()) if order is None else parse_order(order, plain.axes, what=option)
    steps = parse_strides(strides, f"{option}-strides")
    if steps is None:
        return replace(plain, order=order, base=base)
    if letters and len(stored) == plain.rank:
        plain, order = reindexed(plain, "".join(letters[part.axis] for part in stored)), None
    return replace(plain, order=order, strides=tuple(steps), base=base)


def _transpose(
    perm: str, dtype: str, shape: str | None, convert: Conversion | None, target: str | None
) -> Kernel:
    extents = None if shape is None else parse_shape(shape)
    axes = parse_integers(perm, "perm")
    return transpose_kernel(axes, dtype, extents, convert=convert, target=target)


def _deliver(kernel: Exportable, name: str, folder: Path | None, **options: str) -> None:
    if folder is None:
        print(kernel.emit(name, **options), end="")
    else:
        print(*kernel.export(folder, name, **options), sep="\n")
