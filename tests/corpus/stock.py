"""The stock kernels as one case. Its calls are those that Python would make, written as C."""

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np

from codegen.build.loader import ffi
from codegen.call import together
from codegen.call.stock import Stock
from codegen.describe.converter import Converter
from codegen.describe.copy import Copy
from codegen.describe.order import straight
from codegen.describe.sizes import LISTED_STRIDE
from codegen.emit.stock import render_stock
from tests.corpus.case import Buffer, Call, Case, aligned, poisoned
from tests.support.arrays import random_array
from tests.support.routes import move_with
from tests.support.strided import STREAMING


def stock_case(cases):
    calls = (_through_stock(call) for case in cases for call in case.calls if call.arguments)
    return Case("stock", _source, (*calls, *_stacks(), *_weaves()), _declarations)


def _stacks():
    """The arrays lie in one buffer, shuffled, so one ends where the buffer does."""
    for count, dtype, run in product((2, 3, 5, 21, 70), ("u1", "u4"), (1, 3)):
        planes = random_array((count, 83, run), dtype)
        order = np.random.default_rng(count).permutation(count)
        wanted = np.stack(planes[order], 1)
        recorder = _Recorder(planes, dst := poisoned(wanted))
        listed, offsets = dst.swapaxes(0, 1), (order - order[0]) * planes.strides[0]
        strides = (LISTED_STRIDE, *planes.strides[1:]), listed.strides
        strided = Copy(
            planes.dtype, planes.shape, straight(planes.ndim), strides=strides, is_listed=True
        )
        kernels = Stock(recorder, STREAMING)
        kernels.prepare(kernels.plan(strided))(listed, planes[order[0]], [offsets], 1)
        buffers = Buffer(dst), Buffer(planes), aligned(offsets)
        label = f"stock, stacking {planes.shape} of {dtype}"
        yield Call(label, "\n".join(recorder.statements), buffers, wanted)


def _weaves():
    """Each source is a buffer of its own, so that a load past its last item is seen."""
    alpha = np.array([255], "u1")
    for dtype, rows, count in product(("u1", "u2", "f8"), (1, 3), (17, 333)):
        for widths in (3, 1), (1, 1, 1), (2, 5), (1,):
            sources = [random_array((rows, count + 1, n), dtype, n) for n in widths]
            views = [one[:, 1:, ::-1] for one in sources]
            if dtype == "u1":
                sources.append(alpha)
                views.append(np.broadcast_to(alpha, (rows, count, 1)))
            recorder = _Recorder(sources, dst := poisoned(wanted := np.concatenate(views, -1)))
            places = np.split(dst, np.cumsum([one.shape[-1] for one in views])[:-1], -1)
            parts = [together.Part(*pair, Converter(dst.dtype)) for pair in zip(places, views)]
            with patch.object(together, "stock", return_value=Stock(recorder, STREAMING)):
                together._copy_parts(parts, 2, 1)
            label = f"stock, weaving {widths} channels of {dtype} in {rows} x {count}"
            yield Call(label, *recorder.statements, tuple(map(Buffer, [dst, *sources])), wanted)


@cache
def _texts(target):
    return render_stock(target.instructions)


def _source(target):
    return _texts(target)[0]


def _declarations(target):
    source, header = _texts(target)
    shares = re.findall(r"void (?:stock|weave)_part\(.*\)", source)
    return header + "".join(f"{share};" for share in shares)


def _through_stock(call):
    src, dst, converter, orders, shape = call.arguments
    recorder = _Recorder(src, dst)
    move_with(Stock(recorder, STREAMING), src, dst, converter, orders, shape)
    constants = converter.formula.constants if converter.formula else ()
    tables = [
        *converter.tables,
        *(np.array([n], converter.formula.work.name) for _, n in constants),
    ]
    return replace(
        call,
        label=f"stock, as {call.label}",
        statement="\n".join(recorder.statements),
        buffers=(*call.buffers[:2], *map(aligned, tables)),
    )


@dataclass
class _Struct:
    type: str
    fields: tuple
    axes: tuple = ()
    failures = 0


class _Recorder:
    """Stands in for the library. Its passes are their own names."""

    def __init__(self, src, dst):
        self.src, self.dst, self.statements = src, dst, []

    def __getattr__(self, name):
        return name

    def new(self, pointer_type, fields):
        return _Struct(pointer_type.removesuffix(" *"), fields)

    def plan_copy(self, plan, *axes):
        plan.axes = axes

    def stock(self, src, dst, plan, tables):
        src, dst = _offset(src, self.src), _offset(dst, self.dst)
        reads_zeros = not any(plan.axes[1]) and not 0 <= src < self.src.nbytes
        read = "(double[2]){0}" if reads_zeros else f"(char *)buffers[1] + {src}"
        pointers = _spelled([f"buffers[{2 + n}]" for n in range(len(tables or ()))])
        request, *_, loops = plan.fields
        request = (*request, 0, 0, 0)[:8]  # -Wextra wants every field.
        axes = (f"(const int64_t[]){_spelled(values or [])}" for values in plan.axes)
        self.statements.append(
            f"{{ union {{ struct plan plan;"
            f" char room[sizeof(struct plan) + {loops} * sizeof(struct loop)]; }}"
            f" made = {{.room = {{0}}}};"
            f" made.plan.request = (struct request){_spelled(request)};"
            f" plan_copy(&made.plan, {', '.join(axes)});"
            f" stock_part({read}, (char *)buffers[0] + {dst}, &made.plan,"
            f" (const void *const[]){pointers}, part, parts); }}"
        )

    def weave(self, _src, _dst, plan, arrays):
        def place(pointer):
            for number, buffer in enumerate([self.dst, *self.src]):
                if 0 <= (offset := _offset(pointer, buffer)) < buffer.nbytes:
                    return f"(char *)buffers[{number}] + {offset}"
            raise AssertionError("it points into no buffer")

        *head, strands = plan.fields
        self.statements.append(
            f"{{ const struct {{ int64_t head[3], band, count; struct strand at[{len(strands)}]; }}"
            f" given = {_spelled([*head, strands])};"
            f" union {{ struct weave weave; char room[sizeof given]; }} made;"
            f" __builtin_memcpy(made.room, &given, sizeof given);"
            f" weave_part(NULL, NULL, &made.weave,"
            f" (const void *const[]){_spelled(list(map(place, arrays)))}, part, parts); }}"
        )


def _offset(pointer, array):
    return int(ffi.cast("uintptr_t", pointer)) - array.ctypes.data


def _spelled(value):
    if isinstance(value, _Struct):
        return f"&({value.type}){_spelled(value.fields)}"
    if isinstance(value, ffi.CData):
        return "NULL"
    if isinstance(value, tuple | list):
        return "{" + ", ".join(map(_spelled, value or [0])) + "}"
    return value if isinstance(value, str) else str(int(value))
