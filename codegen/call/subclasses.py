"""Arrays that are more than their bytes: references, masks, units, scalings. numpy moves those."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from codegen.call.arrays import Array, check_output, is_masked, plain_output

_HOOKS = ("__array_function__", "__array_ufunc__", "__getitem__", "__setitem__")
_RULES = (*_HOOKS, "copy", "reshape", "transpose")
_NUMPYS_OWN = (np.ndarray, np.memmap, np.matrix, np.recarray)
"""What these override changes no value."""


def has_own_rules(value: object) -> bool:
    """Whether it is an array whose class does more than add attributes."""
    return type(value) is not np.ndarray and _overrides_rules(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _overrides_rules(kind: type) -> bool:
    return issubclass(kind, np.ndarray) and any(
        all(getattr(kind, rule) is not getattr(known, rule) for known in _NUMPYS_OWN)
        for rule in _RULES
    )


def needs_numpy(src: Array, out: object) -> bool:
    return src.dtype.hasobject or has_own_rules(src) or has_own_rules(out)


def copied_by_numpy(moved: Array, out: Array | None) -> Array:
    """`moved.copy()`, or `np.copyto`, which would leave a mask behind."""
    if out is None:
        return moved.copy()
    if is_masked(moved) and not is_masked(out):
        raise TypeError("a is a masked array but out is not, so the mask would be dropped")
    check = check_output if is_masked(moved) or moved.dtype.hasobject else plain_output
    check(out, moved.shape, moved.dtype)
    moved = moved.copy() if np.may_share_memory(np.asarray(moved), np.asarray(out)) else moved
    if is_masked(out):
        out[...] = moved
    else:
        np.copyto(out, moved)
    return out


def with_attributes_of(src: Array, result: Array) -> Array:
    """The class and attributes that `src.copy()` has, unless they say where or how it is stored."""
    if type(src) in (np.ndarray, np.memmap) or (isinstance(src, np.matrix) and result.ndim != 2):
        return result
    return np.ndarray.__array_wrap__(src, result)


def is_plain(value: object) -> bool:
    return isinstance(value, np.ndarray) and not has_own_rules(value)
