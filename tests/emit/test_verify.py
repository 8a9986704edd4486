"""The verifier and the interpreter each notice a tree that has been broken."""

from dataclasses import replace

import numpy as np
import pytest

from codegen.describe.requests import describe_transpose
from codegen.emit.tree import nodes
from codegen.emit.tree.expand import expand
from codegen.emit.tree.nodes import Pointer
from codegen.emit.tree.signature import Parameter, signature_of
from codegen.emit.tree.verify import MalformedKernel, verify
from codegen.plan.choose import choose_plans
from codegen.symbolic import Operation, Variable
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
        # Write-combining reads a line before the stage, which here has no margin.
        (
            nodes.Let,
            lambda node: [
                replace(node, value=Pointer("margined")) if node.name == "stage" else node
            ],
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


@pytest.mark.parametrize("sign", "/%")
@pytest.mark.parametrize("divisor", [0, -4, Variable("shape[0]"), Variable("a_panels")], ids=str)
def test_the_verifier_refuses_a_divisor_that_could_be_zero(sign, divisor):
    """A count of panels is positive only inside the loop over them."""

    def dividing_by(size):
        parameters = Parameter("shape", "shape"), nodes.Parameter("a_panels", "size")
        body = (nodes.Let("x", 1 + Operation(sign, (64, size))),)
        return (nodes.Function("kernel", "whole", parameters, body),)

    verify(dividing_by(4))
    with pytest.raises(MalformedKernel, match="could be zero"):
        verify(dividing_by(divisor))
