"""Check a tree before it is printed. A failure is a fault of the generator, never of its user."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import operands, walk
from codegen.emit.tree.nodes import Body, Function, Pointer, Statement, Storage, Way
from codegen.emit.tree.signature import Parameter
from codegen.symbolic import Operation, Size, symbols
from codegen.targets import SEGMENT

Scope = dict[str, Statement | Parameter]


class MalformedKernel(RuntimeError):
    pass


def verify(module: Body) -> None:
    _verify(module, {})


def _verify(body: Body, outer: Scope) -> None:
    scope = dict(outer)
    for statement in body:
        used = (symbol.name.partition("[")[0] for symbol in symbols(operands(statement)))
        if unset := {name for name in used if name not in scope}:
            raise MalformedKernel(f"{min(unset)} is not set in {statement}")
        for problem in _problems(statement, scope):
            raise MalformedKernel(f"{problem} in {statement!r:.500}")
        inner = dict(scope) if isinstance(statement, nodes.For) else scope
        for name in filter(None, getattr(statement, "names", [getattr(statement, "name", "")])):
            if name in scope:
                raise MalformedKernel(f"{name} is set twice")
            inner[name] = statement
        if isinstance(statement, Function):
            inner = scope | {parameter.name: parameter for parameter in statement.parameters}
            if inner[statement.name] is statement:  # Nothing recurses, so a local may hide it.
                del inner[statement.name]
        for field in ("body", "otherwise"):
            _verify(getattr(statement, field, ()), inner)


def _problems(statement: Statement, scope: Scope) -> Iterator[str]:
    def width(name: str) -> int | None:
        vector = scope[name]
        if isinstance(vector, nodes.LoadUnzipped):
            return SEGMENT
        return vector.count if isinstance(vector, nodes.Buffer) else getattr(vector, "width", None)

    for operand in operands(statement):
        yield from (f"the divisor {n} could be zero" for n in _unsafe_divisors(operand, scope))
    written: tuple[Pointer, ...] = ()
    match statement:
        case nodes.Shuffle(_, size, left, right, picks):
            if {width(left.name), width(right.name)} != {size}:
                yield "vectors differ in width"
            if size % len(picks) or max(picks) >= 2 * len(picks):
                yield "a pick is out of range"
        case nodes.Pack(_, size, fields, bits):
            if {width(field.name) for field in fields} != {size} or len(fields) * bits > 8:
                yield "the fields do not make up a byte"
        case nodes.Store(vector, size, written, is_nontemporal):
            if width(vector.name) != size or size % len(written):
                yield "the pieces do not make up the vector"
            if is_nontemporal and written[1:]:
                yield "a non-temporal store is in pieces"
        case nodes.StoreZipped(vectors, _, dst):
            written = (dst,)
            if {width(vector.name) for vector in vectors} != {SEGMENT}:
                yield "vectors differ in width"
        case nodes.CopyRow(Way.COMBINED, src) if _storage(scope[src.name]) is not Storage.MARGINED:
            yield "combining reads past a stage that has no margins"
        case nodes.CopyRow(dst=dst) | nodes.ZeroRow(dst=dst) | nodes.Convert(dst=dst):
            written = (dst,)
        case nodes.Call(function, arguments):
            callee = scope[function.name]
            if not isinstance(callee, Function) or len(arguments) != len(callee.parameters):
                yield "the arguments do not fit the function"
        case Function(role="schedule", body=body):
            if _bypasses_cache(body, scope) and nodes.Fence not in map(type, body):
                yield "no fence follows the non-temporal stores"
    for pointer in written:
        target = scope[pointer.name]
        if getattr(target, "kind", "writes") != "writes" or _storage(target) is Storage.ZEROS:
            yield f"{pointer.name} is read-only"


def _unsafe_divisors(size: Size, scope: Scope) -> Iterator[Size]:
    """A divisor must be a positive number, `parts`, or a count of panels inside the loop over them.

    The caller promises that `parts` is positive, and that loop would not run if a count were zero.
    """
    if isinstance(size, Operation):
        for operand in size.operands:
            yield from _unsafe_divisors(operand, scope)
        if size.sign in ("/", "%"):
            divisor = size.operands[1]
            is_positive = isinstance(divisor, int) and divisor > 0
            if not (is_positive or str(divisor) in ("parts", *_panel_counts(scope))):
                yield divisor


def _panel_counts(scope: Scope) -> list[str]:
    """Inside the loop over panels, return the names of the counts that its bound is made of."""
    lets = (scope.get(name) for name in ("panels", "last") if "panel" in scope)
    used = (operand for let in lets if isinstance(let, Statement) for operand in operands(let))
    return list(map(str, symbols(used)))


def _storage(definition: object) -> Storage | None:
    return definition.storage if isinstance(definition, nodes.Buffer) else None


def _bypasses_cache(body: Body, scope: Scope) -> bool:
    for statement in walk(body):
        match statement:
            case nodes.Store(is_nontemporal=True) | nodes.CopyRow(Way.NONTEMPORAL | Way.COMBINED):
                return True
            case nodes.Call(function) if isinstance(callee := scope.get(function.name), Function):
                if _bypasses_cache(callee.body, scope):
                    return True
    return False
