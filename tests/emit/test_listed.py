"""Kernels for a stack of separate arrays, whose offsets are an argument."""

import ctypes
import mmap
import sys
from dataclasses import replace
from math import prod
from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.build.loader import ffi, pointer
from codegen.call.specialised import Program
from codegen.describe.converter import converter_for
from codegen.describe.copy import Copy, with_strides
from codegen.describe.order import permuting
from codegen.describe.sizes import LISTED_STRIDE, Sizes
from codegen.emit.tree.expand import expand
from codegen.emit.tree.signature import signature_of
from codegen.emit.tree.verify import verify
from codegen.plan.choose import choose_plans
from codegen.targets import LINE, TARGETS
from tests.support.arrays import assert_same, random_array, spread
from tests.support.effort import HOST_TARGETS, examples, slow_but
from tests.support.interpreter import Interpreter, Memory, Place
from tests.support.plans import drawn_plans, shrunken, span_of
from tests.support.strided import random_strides


def listed_request(first, dst, converter):
    """`dst` has the axis of the arrays first."""
    orders = permuting(tuple(range(dst.ndim)))
    dense = Copy(
        first.dtype, dst.shape, orders, converter.formula, converter.follows, is_listed=True
    )
    return with_strides(dense, dst.shape, (LISTED_STRIDE, *first.strides), dst.strides)[0]


class Stack:
    """Random arrays in one memory, in any order, each at one end of a page-aligned slot."""

    def __init__(self, seed, most_items):
        self.random = random = Random(seed)
        count = random.choice([2, 2, 3, 3, 3, 4, 4, 5, 8, 16, 16, 19, 64, 400])
        shape = [random.choice([1, 3, 16, 37, 64, 300]) for _ in range(random.choice([1, 2, 2, 3]))]
        while count * prod(shape) > most_items:
            shape[shape.index(max(shape))] //= 2
        dtype = np.dtype(random.choice(["u1", "u1", "u2", "f4", "u8", "V3"]))
        axis, convert = random.randrange(len(shape) + 1), None
        if dtype in ("u1", "u2") and random.random() < 0.4:
            convert = cg.Affine(np.arange((count, *shape)[axis]) + 1, axis=axis, dtype="f4")
        elif dtype == "u8" and random.random() < 0.4:
            convert = cg.Cast("f4")
        self.converter = converter_for(convert, dtype, len(shape) + 1)

        steps = random_strides(np.random.default_rng(seed), shape, may_broadcast=True)
        like, _ = spread(shape, dtype, steps)
        span, start = span_of(like)
        self.slot = mmap.PAGESIZE * -(-span.size // mmap.PAGESIZE)
        self.memory = np.frombuffer(mmap.mmap(-1, (2 * count + 1) * self.slot), "u1")
        self.memory[:] = random_array(self.memory.shape, "u1")
        self.forbidden, self.starts = np.ones_like(self.memory), []
        for number in random.sample(range(count), count):
            low = (2 * number + 1) * self.slot + random.choice([0, self.slot - span.size])
            self.forbidden[low : low + span.size] = 0
            self.starts.append(low + start)
        self.arrays = [np.ndarray(shape, dtype, self.memory, n, like.strides) for n in self.starts]
        self.offsets = [at - self.starts[0] for at in self.starts]

        self.wanted = np.stack(self.arrays)
        if convert:
            factors = np.expand_dims(
                getattr(convert, "scale", [1]), tuple(range(1, len(shape) + 1))
            )
            self.wanted = self.wanted.astype("f4") * np.moveaxis(factors, 0, axis).astype("f4")
        place = random.choice([len(shape), len(shape), random.randint(0, len(shape))])
        stored = (*shape[:place], count, *shape[place:])
        result = random_array(stored, self.converter.result).copy()
        self.dst = np.moveaxis(result, place, 0)
        self.request = listed_request(like, self.dst, self.converter)

    def target(self, names):
        target = TARGETS[self.random.choice(names)]
        machine = replace(target.machine, has_far_cache=self.random.random() < 0.5)
        return self.random.choice([target, shrunken(target._replace(machine=machine))])

    def interpret(self, plans):
        module = expand(plans, signature_of(self.request, "kernel"))
        verify(module)
        writes, start = span_of(self.dst)
        src = Memory(self.memory.tobytes(), forbidden=self.forbidden.tobytes())
        dst = Memory(writes.tobytes(), LINE + self.random.choice([0, 0, 16]))
        places = Place(src, self.starts[0]), Place(dst, start)
        interpreter = Interpreter(module, self.converter, self.request.dtype)
        interpreter.copy(
            "kernel", *places, Sizes(src_offsets=self.offsets), self.random.randint(1, 3)
        )
        writes[:] = dst.bytes
        assert_same(self.dst, self.wanted)


@pytest.mark.parametrize("batch", slow_but([0], range(2)))
def test_estimated_plans_read_only_the_arrays(batch):
    for seed in range(200 * batch, 200 * batch + examples(200)):
        stack = Stack(seed, 6000)
        stack.interpret(choose_plans(stack.request, stack.target(list(TARGETS))))


@pytest.mark.parametrize("batch", slow_but([0], range(2)))
def test_so_does_any_schedule_that_tuning_could_find(batch):
    for seed in range(200 * batch, 200 * batch + examples(200)):
        stack = Stack(seed, 6000)
        stack.interpret(drawn_plans(stack.request, stack.target(list(TARGETS)), stack.random))


@pytest.mark.skipif(sys.platform == "win32", reason="it needs mprotect")
@pytest.mark.parametrize("batch", slow_but([0], range(2)))
def test_compiled_kernels_between_unreadable_pages(batch):
    for seed in range(32 * batch, 32 * batch + examples(32)):
        stack = Stack(seed, 200_000)
        for at in range(0, stack.memory.size, 2 * stack.slot):
            address = ctypes.c_void_p(stack.memory.ctypes.data + at)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(stack.slot), 0) == 0
        library = Program(stack.request, stack.target(HOST_TARGETS)).library
        tables = [ffi.from_buffer("float[]", table) for table in stack.converter.tables]
        library.kernel(pointer(stack.arrays[0]), pointer(stack.dst), stack.offsets, *tables)
        assert_same(stack.dst, stack.wanted)


@pytest.mark.parametrize("count", [2, 3, 4, 16])
def test_planes_merge_into_pixels_in_vectors(count):
    plane, pixels = np.empty((480, 640), "u1"), np.empty((480, 640, count), "u1")
    request = listed_request(plane, np.moveaxis(pixels, 2, 0), converter_for(None, plane.dtype, 3))
    assert (request.size_arrays, request.is_fixed) == (("src_offsets",), True)
    (plan,) = choose_plans(request, TARGETS["avx2"])[0]
    assert not plan.tile.is_scalar


def test_an_array_that_has_such_a_stride_is_not_listed():
    plane, pixels = np.empty(64, "u1"), np.empty((64, 2), "u1")
    request = listed_request(plane, pixels.T, converter_for(None, plane.dtype, 2))
    request = replace(request, is_listed=False)
    source = Program(request, TARGETS["sse2"]).source(signature_of(request, "kernel"))
    assert "src_offsets" not in source
    assert f"src + {LISTED_STRIDE}" in source
