"""Run a kernel's tree in Python, so that any target is checked with no compiler.

Every access is checked for bounds, an unset name is an error, buffers start as garbage, and a
non-temporal store reaches memory only at a fence.
"""

from collections import Counter
from contextlib import suppress
from random import Random
from typing import NamedTuple

import numpy as np

from codegen.describe.reference import evaluate
from codegen.describe.sizes import Sizes
from codegen.emit.tree.nodes import Pointer
from codegen.symbolic import ARITHMETIC, Operation
from codegen.targets import LINE, SEGMENT


class Memory:
    """`address` is that of its first byte. No byte that `forbidden` marks may be read."""

    def __init__(self, contents, address=0, forbidden=b""):
        self.bytes, self.address, self.forbidden = bytearray(contents), address, forbidden
        self.writers = bytearray(len(self.bytes))


class Place(NamedTuple):
    memory: Memory
    at: int = 0

    def span(self, count, start=0):
        first = self.at + start
        assert 0 <= first <= first + count <= len(self.memory.bytes), "out of bounds"
        return slice(first, first + count)

    def read(self, count):
        span = self.span(count)
        assert not any(self.memory.forbidden[span]), "a read between two arrays"
        return self.memory.bytes[span]

    @property
    def address(self):
        return self.memory.address + self.at


def garbage(count):
    return Place(Memory(Random(count).randbytes(count)))


class Returned(Exception):
    pass


class Interpreter:
    def __init__(self, module, converter=None, dtype=None):
        self.converter, self.dtype, self.globals = converter, dtype, {}
        self.unfenced, self.uncombined, self.row_ends = [], [], {}
        self.counts, self.writer, self.dst = Counter(), 0, None
        self.run(module, self.globals)

    def copy(self, name, src, dst, inputs=(), parts=1):
        """`src` and `dst` are places. No two shares or nests may write the same byte."""
        sizes = inputs if isinstance(inputs, Sizes) else Sizes(inputs)
        given = {"src": src, "dst": dst, "parts": parts, **sizes._asdict()}
        if formula := self.converter and self.converter.formula:
            tables = (Place(Memory(table.tobytes())) for table in self.converter.tables)
            given |= dict(zip(formula.values, tables))
        function, self.dst = self.globals[f"{name}_part"], dst.memory
        for given["part"] in range(parts):
            self.call(function, [given[parameter.name] for parameter in function.parameters])

    def call(self, function, arguments):
        scope = self.globals | {p.name: value for p, value in zip(function.parameters, arguments)}
        for name in set(Sizes._fields) & set(scope):
            scope |= {f"{name}[{at}]": value for at, value in enumerate(scope[name])}
        self.writer = self.writer % 255 + 1 if function.role == "schedule" else self.writer
        self.counts[function.name] += 1
        with suppress(Returned):
            self.run(function.body, scope)
        if function.role == "schedule":
            assert not self.unfenced + self.uncombined, "stores are left waiting"

    def run(self, body, scope):
        for statement in body:
            getattr(self, type(statement).__name__)(statement, scope)

    def value(self, operand, scope):
        if isinstance(operand, int):
            return operand
        if isinstance(operand, Operation):
            operands = [self.value(inner, scope) for inner in operand.operands]
            assert operand.sign not in "/%" or operands[1] > 0, "a divisor is not positive"
            if operand.sign in "/%" and operands[0] < 0:  # C rounds towards zero
                return -ARITHMETIC[operand.sign](-operands[0], operands[1])
            if operand.sign == "[]":
                assert operands[1] >= 0, "out of bounds"
                assert operands[0][operands[1]] is not None, "an entry is not set"
            return ARITHMETIC[operand.sign](*operands)
        found = scope[operand.name]
        if isinstance(operand, Pointer) and isinstance(found, Place):
            is_table = self.converter and operand.name in self.table_names
            unit = self.converter.formula.work.size if is_table else 1
            return Place(found.memory, found.at + unit * self.value(operand.offset, scope))
        if isinstance(operand, Pointer):  # into a table of offsets
            start = self.value(operand.offset, scope)
            assert start >= 0, "out of bounds"
            return found[start:]
        return found

    @property
    def table_names(self):
        return self.converter.formula.values if self.converter.formula else ()

    def write(self, place, contents):
        memory, span = place.memory, place.span(len(contents))
        if memory is self.dst:
            assert set(memory.writers[span]) <= {0, self.writer}, "two threads or nests write it"
            memory.writers[span] = bytes([self.writer]) * len(contents)
        memory.bytes[span] = contents

    def converted(self, x, dst, tables, pattern):
        x, converter = np.frombuffer(x, self.dtype), self.converter
        formula, values = converter.formula, []
        for name, table in zip(formula.values, tables):
            at, size = list(pattern) if name in formula.varying else [0], formula.work.size
            values.append(np.frombuffer(table.read(size * (max(at) + 1)), f"f{size}")[at])
        result = np.frombuffer(dst.read(len(x) * converter.result.itemsize), converter.result)
        with np.errstate(all="ignore"):
            evaluate(formula, result, x, values)
        self.write(dst, result.tobytes())

    def step(self, loop, scope, *values):
        self.counts[loop.name] += 1
        self.run(loop.body, scope | dict(zip(getattr(loop, "names", [loop.name]), values)))

    # A method for each statement.

    def Function(self, node, scope):
        scope[node.name] = node

    def Buffer(self, node, scope):
        is_table = node.storage == "offsets"
        scope[node.name] = [None] * node.count if is_table else garbage(node.count)

    def Vectors(self, node, scope):
        scope |= {name: garbage(node.width) for name in node.names}

    def Zeros(self, node, scope):
        scope[node.name] = Place(Memory(bytes(node.count)))

    def Let(self, node, scope):
        value = self.value(node.value, scope)
        scope[node.name] = -value.address % LINE if node.kind == "to_line" else value

    def SetEntry(self, node, scope):
        index = self.value(node.index, scope)
        assert index >= 0, "out of bounds"
        scope[node.table.name][index] = self.value(node.value, scope)

    def For(self, node, scope):
        start, stop, step = (self.value(n, scope) for n in (node.start, node.stop, node.step))
        for index in range(start, stop, step):
            self.step(node, scope, index)

    def ForPieces(self, node, scope):
        start, stop, step = (self.value(n, scope) for n in (node.start, node.stop, node.step))
        for index in range(start, stop - node.least + 1, step):
            self.step(
                node, scope, index, stop if stop - index < step + node.least else index + step
            )

    def ForTiles(self, node, scope):
        start, stop, step = (self.value(n, scope) for n in (node.start, node.stop, node.step))
        for index in range(start, stop, step):
            self.step(node, scope, min(index, stop - step))

    def Call(self, node, scope):
        self.call(scope[node.function.name], [self.value(one, scope) for one in node.arguments])

    def Helper(self, node, scope):
        arguments = [self.value(argument, scope) for argument in node.arguments]
        if node.function == "list_run":
            arguments[1].read(arguments[2])

    def If(self, node, scope):
        self.run(node.body if self.value(node.condition, scope) else node.otherwise, dict(scope))

    def Return(self, node, scope):
        raise Returned

    def Ignore(self, node, scope):
        for parameter in node.parameters:
            self.value(parameter, scope)

    def Load(self, node, scope):
        pieces = (self.value(p, scope).read(node.width // len(node.pieces)) for p in node.pieces)
        scope[node.name] = Place(Memory(b"".join(pieces) or bytes(node.width)))

    def LoadUnzipped(self, node, scope):
        run = self.value(node.src, scope).read(SEGMENT * len(node.names))
        lanes = np.frombuffer(run, f"V{node.lane}").reshape(-1, len(node.names))
        for name, column in zip(node.names, lanes.T):
            scope[name] = Place(Memory(column.tobytes()))

    def StoreZipped(self, node, scope):
        vectors = (scope[vector.name].read(SEGMENT) for vector in node.vectors)
        lanes = np.stack([np.frombuffer(vector, f"V{node.lane}") for vector in vectors], axis=1)
        self.write(self.value(node.dst, scope), lanes.tobytes())

    def Shuffle(self, node, scope):
        both = b"".join(scope[vector.name].read(node.width) for vector in (node.left, node.right))
        lane = node.width // len(node.picks)
        lanes = (both[pick * lane : (pick + 1) * lane] for pick in node.picks)
        scope[node.name] = Place(Memory(b"".join(lanes)))

    def Unpack(self, node, scope):
        packed = scope[node.packed.name].read(node.width)
        scope[node.name] = Place(Memory(byte >> node.shift for byte in packed))

    def Pack(self, node, scope):
        lanes = zip(*(scope[field.name].read(node.width) for field in node.fields))
        base = 2**node.bits
        packed = (sum(item % base * base**n for n, item in enumerate(items)) for items in lanes)
        scope[node.name] = Place(Memory(packed))

    def Store(self, node, scope):
        vector, size = scope[node.vector.name].read(node.width), node.width // len(node.pieces)
        for number, piece in enumerate(node.pieces):
            store = self.value(piece, scope), vector[number * size : (number + 1) * size]
            self.unfenced.append(store) if node.is_nontemporal else self.write(*store)

    def Convert(self, node, scope):
        src, dst, *tables = (self.value(p, scope) for p in (node.src, node.dst, *node.tables))
        self.converted(src.read(len(node.pattern) * self.dtype.itemsize), dst, tables, node.pattern)

    def CopyRow(self, node, scope):
        src, dst, count, *more = (
            self.value(operand, scope) for operand in (node.src, node.dst, node.bytes, *node.more)
        )
        if node.way == "convert_row":
            self.converted(src.read(count), dst, more, [0] * (count // self.dtype.itemsize))
        elif node.way == "copy_nontemporal":
            self.unfenced.append((dst, src.read(count)))
        elif node.way == "copy_combined":
            src.span(count + 2 * LINE, -LINE)
            assert more[1] >= 0
            self.counts["combined rows"] += 1
            self.counts["broken lines"] += self.row_ends.get(more[1], dst.at) != dst.at
            self.row_ends[more[1]] = dst.at + count
            self.uncombined.append((dst, src.read(count)))
        else:
            self.write(dst, src.read(count))

    def ZeroRow(self, node, scope):
        self.write(self.value(node.dst, scope), bytes(self.value(node.bytes, scope)))

    def Prefetch(self, node, scope):
        self.value(node.address, scope)

    def Fence(self, node, scope):
        if node.combiner:
            self.unfenced, self.uncombined = self.unfenced + self.uncombined, []
        end = 0  # of the store before, which the hardware combines with one that continues it
        for place, contents in self.unfenced:
            self.counts["broken stores"] += place.address != end and bool(
                (place.address | end) % LINE
            )
            end = place.address + len(contents)
        self.counts["broken stores"] += bool(end % LINE)
        while self.unfenced:
            place, contents = self.unfenced.pop()
            self.write(place, contents)
