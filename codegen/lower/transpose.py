"""A transpose is one nest, with a loop for each axis."""

from codegen.describe.transpose import Transpose
from codegen.lower.nest import Loop, Nest, canonical_nest


def lower_transpose(request: Transpose) -> Nest:
    loops = (
        Loop(request.shape[axis], request.src_strides[axis], dst_stride)
        for axis, dst_stride in zip(request.perm, request.dst_strides)
    )
    return canonical_nest(request.dtype.itemsize, loops)
