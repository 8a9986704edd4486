"""Change the layout of an array at the speed of a copy, through generated C.

The names in `__all__` are the whole public interface. The modules behind them are private.
"""

from codegen.bench.generic import generic_transpose
from codegen.bench.public import Benchmark, benchmark
from codegen.build.errors import CompileError
from codegen.call.access import access_kernel
from codegen.call.joining import concatenate, stack
from codegen.call.kernel import Kernel, relayout_kernel, transpose_kernel
from codegen.call.like_numpy import ascontiguousarray, asfortranarray, copyto
from codegen.call.one_call import rearrange, relayout, transpose
from codegen.call.picking import repeat, take
from codegen.call.ranges import block_range
from codegen.call.records import to_columns, to_records
from codegen.call.view import FeatureView, Reader, View
from codegen.describe.conversions import Accumulate, Affine, Cast, Dequantize, Normalize, Quantize
from codegen.describe.index import Index
from codegen.describe.layout import Layout
from codegen.version import __version__ as __version__

__all__ = [
    "Accumulate",
    "Affine",
    "Benchmark",
    "Cast",
    "CompileError",
    "Dequantize",
    "FeatureView",
    "Index",
    "Kernel",
    "Layout",
    "Normalize",
    "Quantize",
    "Reader",
    "View",
    "access_kernel",
    "ascontiguousarray",
    "asfortranarray",
    "benchmark",
    "block_range",
    "concatenate",
    "copyto",
    "generic_transpose",
    "rearrange",
    "relayout",
    "relayout_kernel",
    "repeat",
    "stack",
    "take",
    "to_columns",
    "to_records",
    "transpose",
    "transpose_kernel",
]

# Pickles then use the public names, which never move. `inspect` finds a class's source by its
# module, so classes keep theirs and go through codegen/pickling.py.
for _name in __all__:
    if not isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
