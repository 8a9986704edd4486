"""Change the layout of an array at the speed of a copy, through generated C.

The names in `__all__` are the whole public interface. The modules behind them are private.
"""

from codegen.bench.measure import Benchmark, benchmark
from codegen.build.compiler import CompileError
from codegen.call.generic import generic_transpose
from codegen.call.kernel import Kernel, transpose_kernel
from codegen.call.one_call import transpose

__all__ = [
    "Benchmark",
    "CompileError",
    "Kernel",
    "benchmark",
    "generic_transpose",
    "transpose",
    "transpose_kernel",
]

# Pickles and tracebacks then use the public names, which never move.
for _public in (Benchmark, CompileError, Kernel, transpose_kernel):
    _public.__module__ = __name__
