"""Send the one-call functions down one route, whatever the size of the arrays."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from codegen.call import jobs, memory, route, specialised, tensors, threads
from codegen.describe.copy import Copy

NAMES = {"numpy": "numpy", "stock": "the stock kernels", "specialised": "a specialised kernel"}
ROUTES = tuple(NAMES)


def set_thresholds_to_zero(patch):
    """Small arrays then take the ways of large ones, so nothing is kept safe by its size."""
    for name in ("TINY_ITEMS", "LARGE_BYTES", "STRAIGHT_BYTES"):
        patch.setattr(route, name, 0)
    patch.setattr(route, "_calls", {})
    patch.setattr(jobs, "_jobs", {})
    patch.setattr(memory, "ALIGNED_BYTES", 0)
    patch.setattr(tensors, "SHORT_TENSOR", 0)
    patch.setattr(tensors, "FEW_ITEMS", 0)
    patch.setattr(threads, "BYTES_PER_THREAD", 1000)


def move_with(kernels, src, dst, converter, orders, shape, threads=1):
    """Copy by these very stock kernels."""
    how = orders, converter.formula, converter.follows, (src.strides, dst.strides)
    plans = kernels.plan(Copy(src.dtype, tuple(shape), *how))
    kernels.prepare(plans)(dst, src, converter.tables, threads)


@contextmanager
def recording_routes():
    """Give the list of calls that are prepared meanwhile. Each has its `route`."""
    calls, prepare = [], route._prepare

    def recorded(*arguments):
        calls.append(prepare(*arguments))
        return calls[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(route, "_calls", {})
        patch.setattr(route, "_seen", {})
        patch.setattr(route, "_prepare", recorded)
        yield calls


def swap_in_untried(call, specialised):
    """Stands in for the trial, whose outcome depends on the clock."""
    call.move, call.route = specialised, route.SPECIALISED


def _compiled(seconds, request, target):
    return specialised.remembered(request, target)


@contextmanager
def by_route(name):
    """Also check that every copy with bytes to move took it. A failed build raises."""
    prepare = route._prepare

    def specialised_at_once(dst, src, converter, *others):
        call = prepare(dst, src, converter, *others)
        call.count(converter)
        return call

    with pytest.MonkeyPatch.context() as patch:
        set_thresholds_to_zero(patch)
        if name == "numpy":
            patch.setattr(route, "stock", lambda: None)
        elif name == "specialised":
            patch.setattr(route, "counter_for", lambda *_: SimpleNamespace(add=_compiled))
            patch.setattr(route, "_prepare", specialised_at_once)
            patch.setattr(route.PreparedCall, "_keep_the_faster", swap_in_untried)
        with recording_routes() as calls:
            yield
    assert calls
    assert {call.route.partition(",")[0] for call in calls if call.nbytes} <= {NAMES[name]}
