"""A transpose is one nest, with a loop for each axis."""

from codegen.describe.transpose import Transpose
from codegen.lower.nest import Loop, Nest, canonical


def lower_transpose(request: Transpose) -> Nest:
    value_steps = request.value_steps or (0,) * len(request.perm)
    loops = tuple(
        Loop(request.shape[axis], request.src_strides[axis], dst_stride, value_steps[axis])
        for axis, dst_stride in zip(request.perm, request.dst_strides)
    )
    return canonical(Nest(request.dtype.itemsize, loops, request.formula))
