"""Random inputs, poisoned outputs, and comparison by bytes."""

from math import prod

import numpy as np
from hypothesis import strategies as st

MARGIN = 256


def random_array(shape, dtype, offset=0):
    """Random bits, so NaN payloads and record padding count, `offset` bytes off alignment."""
    dtype = np.dtype(dtype)
    size = prod(shape) * dtype.itemsize + offset
    return np.ndarray(
        shape, dtype, np.random.default_rng(size).integers(256, size=size + 1, dtype="u1"), offset
    )


def spread(shape, dtype, steps, offset=0):
    """A random array whose strides are so many items, and just the memory that it spans."""
    reaches = [step * (extent - 1) for step, extent in zip(steps, shape)]
    memory = random_array((sum(map(abs, reaches)) + 1,), dtype, offset)
    origin, size = -sum(reach for reach in reaches if reach < 0), memory.itemsize
    strides = [step * size for step in steps]
    return np.ndarray(shape, dtype, memory.view("u1"), origin * size, strides), memory


def raw(array):
    """The same items as opaque bytes, which numpy copies whole."""
    return array.view((np.void, array.itemsize))


def assert_same(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    is_same = raw(result).tobytes() == raw(expected).tobytes()
    assert is_same, f"wrong bytes in a result of shape {result.shape}"


def check_writes(run, expected, offset=0):
    """`run(out)` must turn wrong bytes into `expected`, and leave those around them alone."""
    wanted = np.frombuffer(raw(expected).tobytes(), "u1")
    memory = np.full(wanted.size + 3 * MARGIN, 0xA5, "u1")
    start = MARGIN + -memory.ctypes.data % 64 + offset
    memory[start : start + wanted.size] = ~wanted
    out = np.ndarray(expected.shape, expected.dtype, memory, start)
    run(out)
    assert_same(out, expected)
    assert (memory[:start] == 0xA5).all()
    assert (memory[start + wanted.size :] == 0xA5).all()


def check_kernel(kernel, a, perm, offset=0, threads=None):
    check_writes(lambda out: kernel(a, out, threads=threads), a.transpose(perm), offset)


@st.composite
def shapes(draw, most_items, most_rank=5):
    extents = st.one_of(
        st.integers(1, 5), st.integers(6, 70), st.sampled_from([8, 16, 32, 64, 300])
    )
    shape = []
    for _ in range(draw(st.integers(1, most_rank))):
        shape.append(min(draw(extents), max(most_items // prod(shape), 1)))
    return tuple(draw(st.permutations(shape)))


@st.composite
def views(draw, shape, dtype, broadcasts=False):
    """A view of this shape, reordered, cropped, stepped or flipped; and the array behind it."""
    order = draw(st.one_of(st.just(range(len(shape))), st.permutations(range(len(shape)))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, -1, 2])) for _ in shape]
    spare = [draw(st.sampled_from([0, 0, 0, 3])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) + spare[axis] for axis in order]
    base = random_array(stored, dtype)
    view = base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(slice(extent) for extent in shape)]
    if broadcasts and draw(st.integers(0, 7)) == 7:
        view = np.broadcast_to(
            view[(slice(None),) * draw(st.integers(0, len(shape) - 1)) + (slice(1),)], shape
        )
    return view, base


item_dtypes = st.sampled_from([1, 1, 2, 2, 4, 4, 8, 16, 3, 6, 12, 24, 67]).map(
    lambda n: np.dtype(f"V{n}")
)
