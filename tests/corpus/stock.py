"""The stock kernels as one case. Its calls are those that Python would make, written as C."""

import ctypes
import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np

from codegen.build.loader import ITEMS, ffi
from codegen.call import together
from codegen.call.like_numpy import allowed_cast
from codegen.call.records import _record_parts
from codegen.call.stock import Stock
from codegen.describe.converter import Converter
from codegen.describe.copy import Copy
from codegen.describe.order import straight
from codegen.describe.sizes import LISTED_STRIDE
from codegen.emit.stock import render_stock
from tests.corpus.case import Buffer, Call, Case, aligned, poisoned
from tests.support.arrays import random_array
from tests.support.like_numpy import TILED_RECORDS
from tests.support.routes import move_with
from tests.support.strided import SMALL_CACHES, small_blocks


def stock_case(cases):
    calls = (_through_stock(call) for case in cases for call in case.calls if call.arguments)
    return Case(
        "stock",
        _source,
        (*calls, *_small_blocks(), *_stacks(), *_weaves(), *_records()),
        _declarations,
    )


def _small_blocks():
    for a, perm in small_blocks():
        view, memory, recorder = a.transpose(perm), a if a.base is None else a.base, _Recorder()
        dst = poisoned(wanted := view.copy())
        how = Converter(a.dtype), straight(a.ndim), view.shape
        move_with(Stock(recorder, SMALL_CACHES), view, dst, *how)
        label = f"stock, {a.shape} of {a.dtype} with strides {a.strides}, perm {perm}"
        yield Call(label, recorder.statement([dst, memory]), (Buffer(dst), Buffer(memory)), wanted)


def _stacks():
    """The arrays lie in one buffer, shuffled, so one ends where the buffer does."""
    for count, dtype, run in product((2, 3, 5, 21, 70), ("u1", "u4"), (1, 3)):
        planes = random_array((count, 83, run), dtype)
        order = np.random.default_rng(count).permutation(count)
        wanted = np.stack(planes[order], 1)
        recorder = _Recorder()
        dst = poisoned(wanted)
        listed, offsets = dst.swapaxes(0, 1), (order - order[0]) * planes.strides[0]
        strides = (LISTED_STRIDE, *planes.strides[1:]), listed.strides
        strided = Copy(
            planes.dtype, planes.shape, straight(planes.ndim), strides=strides, is_listed=True
        )
        kernels = Stock(recorder, SMALL_CACHES)
        kernels.prepare(kernels.plan(strided))(listed, planes[order[0]], [offsets], 1)
        buffers = Buffer(dst), Buffer(planes), aligned(offsets)
        label = f"stock, stacking {planes.shape} of {dtype}"
        yield Call(label, recorder.statement([dst, planes, offsets]), buffers, wanted)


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
            recorder, dst = _Recorder(), poisoned(wanted := np.concatenate(views, -1))
            places = np.split(dst, np.cumsum([one.shape[-1] for one in views])[:-1], -1)
            parts = [together.Part(*pair, Converter(dst.dtype)) for pair in zip(places, views)]
            with patch.object(together, "stock", return_value=Stock(recorder, SMALL_CACHES)):
                together._copy_parts(parts, 2, 1)
            label = f"stock, weaving {widths} channels of {dtype} in {rows} x {count}"
            buffers = tuple(map(Buffer, [dst, *sources]))
            yield Call(label, recorder.statement([dst, *sources]), buffers, wanted)


def _records():
    """Records to columns and back, by tiles and through the stage, and then columns to cast."""
    for dtype, count in product(TILED_RECORDS, (70, 7001)):
        records = random_array((count, dtype.itemsize), "u1").view(dtype)[:, 0]
        columns = [records[name].copy() for name in dtype.names]
        # A call has one output, so the columns lie in that one after another.
        memory = poisoned(wanted := np.concatenate([column.view("u1") for column in columns]))
        pieces = np.split(memory, np.cumsum([column.nbytes for column in columns])[:-1])
        arrays = [records, *(piece.view(dtype[n]) for n, piece in enumerate(pieces))]
        copies = [(arrays[n], records[name], (0, n)) for n, name in enumerate(dtype.names, 1)]
        yield _woven(f"{count} of {dtype} to columns", copies, arrays, [memory, records], wanted)

        wanted = np.zeros(count, dtype)
        for name in dtype.names:
            wanted[name] = records[name]
        memory, inputs = poisoned(wanted.view("u1")), [*columns, np.zeros(dtype.itemsize, "u1")]
        arrays = [*inputs, memory.view(dtype)]
        copies = [(part.dst, part.src, part.views) for part in _record_parts(arrays)]
        label = f"{count} of {dtype} from columns"
        yield _woven(label, copies, arrays, [memory, *inputs], wanted.view("u1"))
    columns = [np.arange(3333).astype(dtype) for dtype in ("f8", "u1", ">i2", "f4", "i8")]
    matrix = poisoned(wanted := np.stack(columns, 1, dtype="f4"))
    copies = [(matrix[:, n], column, (n, -1)) for n, column in enumerate(columns)]
    yield _woven("mixed columns", copies, [*columns, matrix], [matrix, *columns], wanted)


def _woven(label, copies, arrays, buffers, wanted):
    recorder = _Recorder()
    parts = [together.Part(d, s, allowed_cast(s.dtype, d.dtype), views) for d, s, views in copies]
    with patch.object(together, "stock", return_value=Stock(recorder, SMALL_CACHES)):
        together._prepared_weave(parts, arrays, 1)(arrays, 1)
    statement = recorder.statement(buffers)
    return Call(f"stock, weaving {label}", statement, tuple(map(Buffer, buffers)), wanted)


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
    move_with(Stock(recorder := _Recorder(), SMALL_CACHES), src, dst, converter, orders, shape)
    return replace(
        call,
        label=f"stock, as {call.label}",
        statement=recorder.statement([dst, src, *converter.tables]),
        buffers=(*call.buffers[:2], *map(aligned, converter.tables)),
    )


@dataclass
class _Struct:
    type: str
    fields: tuple | dict
    axes: tuple = ()
    next = None
    failures = exceptions = 0


class _Recorder:
    """Stands in for the library, for one call. Its passes are their own names."""

    def __getattr__(self, name):
        return name

    def new(self, pointer_type, fields):
        if pointer_type == "struct conversion *":  # gcc wants the braces of one table at least.
            fields = *fields[:3], fields[3] or [(0, 0, 0, 0)], *fields[4:]
        return _Struct(pointer_type.removesuffix(" *"), fields)

    def plan_copy(self, plan, *axes):
        plan.axes = axes

    def stock(self, plan, arrays, _header):
        self.plan, self.arrays = plan, ctypes.cast(arrays - ITEMS, ctypes.py_object).value

    weave = stock

    def statement(self, buffers):
        """`buffers` are the arrays that the C has as `buffers[0]` and so on."""
        # With a header of 0, an array of pointers can stand in for each of numpy's objects.
        objects = [f"(void *[4]){{{_place(array, buffers)}}}" for array in self.arrays]
        rest = f"(int64_t)(uintptr_t)(void *[]){_spelled(objects)}, 0, part, parts"
        if self.plan.type == "struct weave":
            return f"{{ {_weave(self.plan)} weave_part(&made.weave, {rest}); }}"
        plans = [self.plan]
        while plans[-1].next:
            plans.append(plans[-1].next)
        made = " ".join(map(_plan, plans, range(len(plans))))
        return f"{{ {made} stock_part(&made0.plan, {rest}); }}"


def _plan(plan, number):
    request = plan.fields["request"]
    request = request + (0, (0, 0, 0), 0, 0)[len(request) - 5 :]  # -Wextra wants every field.
    axes = (f"(const int64_t[]){_spelled(values or [])}" for values in plan.axes)
    return (
        f"union {{ struct plan plan;"
        f" char room[sizeof(struct plan) + {plan.fields['loop']} * sizeof(struct loop)]; }}"
        f" made{number} = {{.room = {{0}}}};"
        f" made{number}.plan.request = (struct request){_spelled(request)};"
        f" plan_copy(&made{number}.plan, {', '.join(axes)});"
    ) + f" made{number - 1}.plan.next = &made{number}.plan;" * (number > 0)


def _weave(plan):
    *head, strands = plan.fields
    return (
        f"const struct {{ int64_t shape[3], band, stage_bytes, count, prefetches, failures,"
        f" exceptions; struct strand at[{len(strands)}]; }}"
        f" given = {_spelled([*head, strands])};"
        f" union {{ struct weave weave; char room[sizeof given]; }} made;"
        f" __builtin_memcpy(made.room, &given, sizeof given);"
    )


def _place(array, buffers):
    for number, buffer in enumerate(buffers):
        offset = array.ctypes.data - buffer.ctypes.data
        if array is buffer or (
            0 <= offset < buffer.nbytes and not any(array is b for b in buffers)
        ):
            return f"(char *)buffers[{number}] + {offset}"
    raise AssertionError("it points into no buffer")


def _spelled(value):
    if isinstance(value, _Struct):
        return f"&({value.type}){_spelled(value.fields)}"
    if isinstance(value, ffi.CData):
        return "NULL"
    if isinstance(value, tuple | list):
        return "{" + ", ".join(map(_spelled, value or [0])) + "}"
    if isinstance(value, float):
        return value.hex().replace("inf", "__builtin_inf()").replace("nan", '__builtin_nan("")')
    return value if isinstance(value, str) else str(int(value))
