"""The verifier and the interpreter each notice a tree that has been broken."""

from dataclasses import replace

import numpy as np
import pytest

from codegen.describe.requests import describe_transpose
from codegen.driver import plan
from codegen.statements import nodes
from codegen.statements.analysis import constants
from codegen.statements.expand import expand
from codegen.statements.nodes import Pointer
from codegen.statements.signature import signature_of
from codegen.statements.verify import MalformedKernel, verify
from codegen.symbolic import Variable, named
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
    module = expand(plan(request, shrunken(TARGETS["avx2"])), signature_of(request, "kernel"))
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


def test_one_scope_cannot_give_a_name_two_values():
    """Two strategies' stages would then be checked against their limit as one."""
    rows = Variable("rows")
    assert len(constants(named("stage", 2 * rows), named("stage", 2 * rows))) == 1
    with pytest.raises(ValueError, match="stage stands for both"):
        constants(named("stage", 2 * rows), named("stage", 4 * rows))
