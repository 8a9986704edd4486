"""The verifier and the interpreter each notice a tree that has been broken."""

from dataclasses import replace

import numpy as np
import pytest
from codegen.plan.strategies.conditions import is_multiple

from codegen.describe.layout import Layout
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.describe.sizes import RunTimeStride
from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import constants
from codegen.emit.tree.expand import expand
from codegen.emit.tree.nodes import Pointer
from codegen.emit.tree.signature import signature_of
from codegen.emit.tree.verify import MalformedKernel, verify
from codegen.plan import choose
from codegen.plan.choose import choose_plans
from codegen.symbolic import Operation, Variable, ceil_divide, maximum, named
from codegen.targets import TARGETS
from tests.support.interpreter import Interpreter, Memory, Place
from tests.support.plans import shrunken

SHAPE = 301, 70


def edited(body, kind, edit):
    """With `edit` applied to each statement of this kind. It gives those that take its place."""
    result = []
    for node in body:
        node = replace(node, body=edited(node.body, kind, edit)) if hasattr(node, "body") else node
        result += edit(node) if isinstance(node, kind) else [node]
    return tuple(result)


@pytest.fixture(scope="module")
def module():
    request, _ = describe_transpose((1, 0), "f4", SHAPE)
    module = expand(
        choose_plans(request, shrunken(TARGETS["avx2"])), signature_of(request, "kernel")
    )
    verify(module)
    return module


def interpret(module):
    src, dst = (Place(Memory(bytes(4 * np.prod(SHAPE)))) for _ in range(2))
    Interpreter(module).copy("kernel", src, dst, parts=2)


@pytest.mark.parametrize(
    ("kind", "edit", "problem"),
    [
        (nodes.Let, lambda node: [], "is not set"),
        (nodes.Let, lambda node: [node, node], "is set twice"),
        (nodes.Fence, lambda node: [], "no fence"),
        (nodes.Load, lambda node: [replace(node, width=16)], "differ in width"),
        (
            nodes.Store,
            lambda node: [replace(node, is_nontemporal=True, pieces=2 * node.pieces)],
            "is in pieces",
        ),
        (nodes.Store, lambda node: [replace(node, pieces=(Pointer("src"),))], "src is read-only"),
        (nodes.Call, lambda node: [replace(node, arguments=node.arguments[1:])], "do not fit"),
        (nodes.Buffer, lambda node: [replace(node, storage=nodes.Storage.BYTES)], "no margins"),
    ],
)
def test_the_verifier_refuses(module, kind, edit, problem):
    with pytest.raises(MalformedKernel, match=problem):
        verify(edited(module, kind, edit))


@pytest.mark.parametrize(
    ("kind", "edit", "error", "problem"),
    [
        (nodes.Let, lambda node: [], KeyError, "last"),
        (nodes.Fence, lambda node: [nodes.Fence()], AssertionError, "left waiting"),
        (
            nodes.Buffer,
            lambda node: [replace(node, count=node.count // 2)],
            AssertionError,
            "bounds",
        ),
        (
            nodes.For,
            lambda node: [replace(node, start=0) if node.stop == Variable("last") else node],
            AssertionError,
            "two threads",
        ),
    ],
)
def test_the_interpreter_refuses(module, kind, edit, error, problem):
    interpret(module)
    with pytest.raises(error, match=problem):
        interpret(edited(module, kind, edit))


def blocking_any_image():
    anything = Layout((None,) * 3, "f4", axes="CHW", strides=(None,) * 3)
    request, _ = describe_relayout(anything, replace(anything, strides=None, order="CHW4c"))
    return expand(choose_plans(request, TARGETS["sse2"]), signature_of(request, "kernel"))


def test_the_verifier_refuses_strips_that_divide_by_a_multiple_of_a_run_time_stride(monkeypatch):
    def steps_over(span, stride):
        is_far = stride == 0 or isinstance(stride, RunTimeStride)
        return 1 if is_far else ceil_divide(span, stride)

    monkeypatch.setattr("codegen.plan.strategies.blocking._steps_over", steps_over)
    monkeypatch.setattr("codegen.plan.choose._plans", choose._plans.__wrapped__)
    with pytest.raises(MalformedKernel, match=r"divisor 4 \* src_stride0 could be zero"):
        verify(blocking_any_image())


def test_the_verifier_refuses_a_kernel_that_goes_on_with_an_extent_of_zero():
    verify(module := blocking_any_image())
    careless = edited(module, nodes.If, lambda node: [node] * (node.body != (nodes.Return(),)))
    with pytest.raises(MalformedKernel, match="could be zero"):
        verify(careless)


N, STRIDE = Variable("shape[0]"), Variable("src_strides[0]")


@pytest.mark.parametrize(
    ("test", "safe", "unsafe"),
    [
        (1, N + 1, N),
        (1, maximum(STRIDE, 1), STRIDE + 1),
        (1, N % 4 + 1, STRIDE % 4 + 1),
        (1, 4 - N % 4, 3 - N % 4),
        (Operation("!=", (N, 0)), 4 * N, N // 4),
        (Operation("!=", (STRIDE, 0)), 1, STRIDE),
        (Operation(">=", (N, 8)), (N - 8) // 4 + 1, N - 8),
        (Operation("||", (Operation(">=", (N, 8)), STRIDE)), 1, N),
    ],
)
def test_a_divisor_must_be_positive_by_the_tests_before_it(test, safe, unsafe):
    def dividing(sign, divisor):
        parameters = (nodes.Parameter(name, "shape") for name in ("shape", "src_strides"))
        body = (nodes.If(test, (nodes.Let("x", Operation(sign, (64, divisor))),)),)
        return (nodes.Function("kernel", "whole", tuple(parameters), body),)

    for sign in "/%":
        verify(dividing(sign, safe))
        with pytest.raises(MalformedKernel, match="could be zero"):
            verify(dividing(sign, unsafe))


@pytest.mark.parametrize("stride", [-128, -100, 0, 100, 128])
def test_a_test_for_a_multiple_and_its_failure_agree_for_either_sign(stride):
    test, scope = is_multiple(STRIDE, 64), {STRIDE.name: stride}
    holds, fails = (Interpreter(()).value(size, scope) for size in (test.as_size, test.failure))
    assert holds == (stride % 64 == 0) != fails


def test_one_scope_cannot_give_a_name_two_values():
    """Two strategies' stages would then be checked against their limit as one."""
    rows = Variable("rows")
    assert len(constants(named("stage", 2 * rows), named("stage", 2 * rows))) == 1
    with pytest.raises(ValueError, match="stage stands for both"):
        constants(named("stage", 2 * rows), named("stage", 4 * rows))
