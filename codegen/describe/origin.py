"""Write the shell command that regenerates a file of emitted C, for its opening comment.

The command is `tensor-codegen emit` if that has options for the request, and otherwise `python -c`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from inspect import signature
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from codegen.describe.arguments import choice, dtype_label
from codegen.describe.layout import Layout
from codegen.targets import TARGETS, Target

Optimize: TypeAlias = Literal["speed", "size"]

Values: TypeAlias = Literal["constants", "arguments"]
"""Whether a conversion's values are compiled in, or passed to each call."""

WIDTH = 94

LONGEST_CALL = 2000
"""A call of more characters than this would bury the rest of the comment, so it is left out."""


class Delivery(NamedTuple):
    """What `emit` or `export` was asked for."""

    name: str
    optimize: Optimize = "speed"
    has_header: bool = False
    values: Values = "constants"


class Origin(NamedTuple):
    command: tuple[str, ...] = ()
    """The lines of the command. There are none if no command can be given."""
    is_fitted: bool = False
    """Whether the plan depends on more than the command says."""


UNKNOWN = Origin()


class _NoCommand(Exception):
    """A value cannot be written in a command, because it is too long or of the user's own class."""


def checked_delivery(name: str, optimize: str, values: str, has_header: bool = False) -> Delivery:
    return Delivery(
        name,
        choice(optimize, "optimize", get_args(Optimize)),
        has_header,
        choice(values, "values", get_args(Values)),
    )


def origin_of(
    kind: str,
    arguments: Sequence[Any],
    delivery: Delivery,
    convert: object = None,
    target: Target | None = None,
    is_tuned: bool = False,
) -> Origin:
    """Return the origin of the kernel that `cg.KIND_kernel(*arguments)` gives.

    Free text from the user, such as a field's name, never gets into the command.

    >>> origin_of("transpose", ((1, 0), np.dtype("u1"), (None, 3)), Delivery("flip")).command
    ('tensor-codegen emit transpose --perm 1,0 --dtype uint8 --shape n,3 --name flip',)
    """
    # A named target gives the same C everywhere. Any other was measured on this machine.
    is_fitted = is_tuned or (target is not None and target not in TARGETS.values())
    name = target.name if target and not is_fitted else None
    size = "size" if delivery.optimize == "size" else None
    if convert is None and (options := _OPTIONS[kind](*arguments)):
        options |= {"target": name, "optimize": size, "name": delivery.name}
        words = [f"--{key} {_typed(value)}" for key, value in options.items() if value is not None]
        words += ["-o ."] * delivery.has_header
        return Origin(_wrapped([f"tensor-codegen emit {kind}", *words], " \\"), is_fitted)
    try:
        kernel = _call(f"cg.{kind}_kernel", *arguments, convert=convert, target=name)
    except _NoCommand:
        return Origin((), is_fitted)
    values = "arguments" if delivery.values == "arguments" else None
    if delivery.has_header:
        call = _call(f"{kernel}.export", ".", delivery.name, optimize=size, values=values)
    else:
        source = _call(f"{kernel}.emit", delivery.name, optimize=size, values=values)
        call = f"print({source}, end='')"
    pieces = re.split("(?<=,) ", f'python -c "import codegen as cg; {call}"')
    return Origin(_wrapped(pieces) if len(call) <= LONGEST_CALL else (), is_fitted)


# Each of the next three returns the options of its `emit` command, or {} if there are none for it.


def _transpose(perm: Any, dtype: Any, shape: Any) -> dict[str, Any]:
    return {"perm": perm, "dtype": dtype, "shape": shape if set(shape) - {None} else None}


def _relayout(source: Layout, destination: Layout) -> dict[str, Any]:
    if (source.axes is None) != (destination.axes is None) or source.rank == 0:
        return {}
    if not (source.axes or (source.strides and destination.strides)):
        return {}
    extents = [dict(zip(s.axes or range(s.rank), s.shape)) for s in (source, destination)]
    if extents[0] != extents[1]:
        return {}
    options = {"shape": source.shape, "dtype": source.dtype, "axes": source.axes}
    for option, side in (("from", source), ("to", destination)):
        options[option] = side.order or side.axes
        options |= {f"{option}-strides": side.strides, f"{option}-base": side.base or None}
    return options if destination.strides or destination.axes == source.axes else {}


def _access(layout: Layout) -> dict[str, Any]:
    options = {key: value or None for key, value in layout._options().items()}
    return {"shape": layout.shape, "dtype": layout.dtype, **options}


_OPTIONS: dict[str, Any] = {"transpose": _transpose, "relayout": _relayout, "access": _access}


def _typed(value: Any) -> str:
    """Write a value as it is typed after an option."""
    if isinstance(value, tuple):
        value = ",".join("n" if entry is None else str(entry) for entry in value)
    text = _dtype_name(value) if isinstance(value, np.dtype) else str(value)
    return text if re.fullmatch(r"[\w,-]+", text) else f'"{text}"'


def _call(function: str, *arguments: Any, **options: Any) -> str:
    named = (f"{key}={_python(value)}" for key, value in options.items() if value is not None)
    return f"{function}({', '.join([*map(_python, arguments), *named])})"


def _python(value: Any) -> str:
    """Write a value as Python code that gives it back exactly."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > LONGEST_CALL:
            raise _NoCommand
        value = value.tolist()
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_python, value))}{',' * (len(value) == 1)})"
    if isinstance(value, np.dtype):
        return repr(_dtype_name(value))
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, complex):  # Its repr would lose the sign of a zero.
        return _call("complex", value.real, value.imag)
    if isinstance(value, str | int | float | None):
        return repr(value)
    if type(value).__module__.startswith("codegen.describe."):  # a layout or a conversion
        make, arguments = value.__reduce__()
        usual = signature(type(value)).parameters
        options = {k: v for k, v in make.keywords.items() if _python(v) != repr(usual[k].default)}
        return _call(f"cg.{type(value).__name__}", *arguments, **options)
    raise _NoCommand


def _dtype_name(dtype: np.dtype[Any]) -> str:
    """Name any dtype but a number as raw bytes, which keeps field names out of the C."""
    return str(dtype) if dtype_label(dtype) == dtype.name else f"V{dtype.itemsize}"


def _wrapped(pieces: list[str], continuation: str = "") -> tuple[str, ...]:
    """Join the pieces into lines. Each line but the last ends with `continuation`."""
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) >= WIDTH:
            lines[-1] += continuation
            lines.append(" ")
        lines[-1] += f" {piece}"
    return tuple(lines)
