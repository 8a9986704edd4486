"""The stock kernels as one case. Its calls are those that Python would make, written as C."""

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from codegen.build.loader import ffi
from codegen.call.stock import Stock
from codegen.describe.spacing import LISTED_STRIDE
from codegen.describe.strided import StridedCopy
from codegen.render.stock import render_stock
from tests.corpus.case import Buffer, Call, Case, aligned, poisoned
from tests.support.arrays import random_array
from tests.support.routes import move_with
from tests.support.strided import STREAMING


def stock_case(cases):
    calls = (_through_stock(call) for case in cases for call in case.calls if call.arguments)
    return Case("stock", _source, (*calls, *_stacks()), _declarations)


def _stacks():
    """The arrays lie in one buffer, shuffled, so one ends where the buffer does."""
    for count, dtype, run in product((2, 3, 5, 21, 70), ("u1", "u4"), (1, 3)):
        planes = random_array((count, 83, run), dtype)
        order = np.random.default_rng(count).permutation(count)
        wanted = np.stack(planes[order], 1)
        recorder = _Recorder(planes, dst := poisoned(wanted))
        listed, offsets = dst.swapaxes(0, 1), (order - order[0]) * planes.strides[0]
        strides = (LISTED_STRIDE, *planes.strides[1:]), listed.strides
        strided = StridedCopy(planes.dtype, planes.shape, *strides, is_listed=True)
        kernels = Stock(recorder, STREAMING)
        kernels.prepare(kernels.plan(strided))(listed, planes[order[0]], [offsets], 1)
        buffers = Buffer(dst), Buffer(planes), aligned(offsets)
        label = f"stock, stacking {planes.shape} of {dtype}"
        yield Call(label, "\n".join(recorder.statements), buffers, wanted)


@cache
def _texts(target):
    return render_stock(target.instructions)


def _source(target):
    return _texts(target)[0]


def _declarations(target):
    source, header = _texts(target)
    return header + re.search(r"void stock_part\(.*\)", source)[0] + ";"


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
        pointers = _spelled([f"buffers[{2 + n}]" for n in range(len(tables))])
        request, *_, loops = plan.fields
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
