"""Comparing a call with numpy's own: values, dtype, flags and errors."""

import numpy as np
from hypothesis import strategies as st

PADDED = np.dtype([("a", "u1"), ("b", "i4")], align=True)
TILED_RECORDS = [
    np.dtype(fields, align=True)
    for fields in ("u1,u1,u1", "u1,i4", "f4,f4,f4,u4", "f4,f4,f4,u1,u1,u1,f8,u2", "f8,f4,i2,u1,i8")
]
"""Records that a weave cuts into equal words, some of which hold several fields or padding."""
dtypes = st.sampled_from(
    [*"u1 u1 i2 f2 f4 f4 >f4 i8 f8 c8 M8[s] S3 V12 u1,f4".split(), PADDED]  # noqa: SIM905
).map(np.dtype)
casts = st.sampled_from([None, None, None, "f4", "f2", "i2", "u1", ">f8", "c16", "?"])


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (IndexError, TypeError, ValueError, OverflowError, FloatingPointError) as error:
        return type(error)


def assert_like(result, wanted):
    if isinstance(wanted, type):
        assert result is wanted
        return
    assert (type(result), result.shape, result.dtype) == (type(wanted), wanted.shape, wanted.dtype)
    for flag in "C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE", "ALIGNED":
        assert result.flags[flag] == wanted.flags[flag], flag
    for name in wanted.dtype.names or [...]:
        assert np.array_equal(
            result[name], wanted[name], equal_nan=wanted[name].dtype.kind in "fcM"
        )
