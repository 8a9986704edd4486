"""Turn an einops pattern into a reshape, a transpose and another reshape.

einops does the parsing. It is run on `Steps`, a stand-in for an array that records what is done
to it, so patterns mean here exactly what they mean there.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from itertools import accumulate, pairwise
from operator import mul

from codegen.cached import cached_property
from codegen.describe.arguments import MAX_RANK, NamedSizes
from codegen.quoting import quoted, shortened


@dataclass(frozen=True)
class Steps:
    """Reshape to `split`, transpose by `perm`, and then reshape to `shape`.

    For einops this class is both an array and, through the array API, that array's library.
    """

    split: tuple[int, ...]
    perm: tuple[int, ...]
    shape: tuple[int, ...]
    names: tuple[str, ...] = ()
    """The name of each axis of the input. It is empty for a group and under the ellipsis."""

    @cached_property
    def permuted(self) -> tuple[int, ...]:
        return tuple(self.split[axis] for axis in self.perm)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array_namespace__(self) -> type[Steps]:
        return Steps

    def reshape(self, shape: Sequence[int]) -> Steps:
        # einops caches shapes, which may hold numpy integers.
        return replace(self, shape=tuple(map(int, shape)))

    def permute_dims(self, axes: Sequence[int]) -> Steps:
        return Steps(self.shape, tuple(axes), tuple(self.shape[n] for n in axes))


def describe_pattern(shape: tuple[int, ...], pattern: str, sizes: NamedSizes) -> Steps:
    if not isinstance(pattern, str):
        raise TypeError(f"pattern {quoted(pattern)} is not a string, such as 'b c h w -> b h w c'")
    return _recorded(shape, pattern, sizes)


def ungrouped(
    shape: tuple[int, ...], pattern: str, sizes: NamedSizes
) -> tuple[tuple[int, ...], str]:
    """Split the groups on the left of a pattern. Return the input's new shape and the pattern."""
    left, _, right = pattern.partition("->")
    parts = re.sub(r"[()]", " ", left)
    return _recorded(shape, f"{left} -> {parts}", sizes).shape, f"{parts} -> {right}"


@lru_cache(maxsize=256)
def _recorded(shape: tuple[int, ...], pattern: str, sizes: NamedSizes) -> Steps:
    try:
        einops, array_api = import_module("einops"), import_module("einops.array_api")
    except ImportError as error:
        raise ImportError("rearrange needs a package: pip install einops") from error
    if pattern.count("->") != 1:
        raise ValueError(f"pattern {quoted(pattern)} needs one '->', as in 'b c h w -> b h w c'")
    if any(extent < 0 for _, extent in sizes):
        raise ValueError(f"sizes {quoted(dict(sizes))} has a negative extent")
    try:
        steps: Steps = array_api.rearrange(Steps((), (), shape), pattern, **dict(sizes))
    except (einops.EinopsError, TypeError, ZeroDivisionError) as error:
        raise ValueError(
            f"pattern {quoted(pattern)}, for shape {shape}: {shortened(str(error).strip())}"
        ) from None
    if not steps.perm:  # With no transpose between them, one reshape may both split and merge axes.
        split = _common_split(shape, steps.shape)
        steps = Steps(split, tuple(range(len(split))), steps.shape)
    if max(len(steps.split), steps.ndim) > MAX_RANK:
        raise ValueError(f"pattern {quoted(pattern)} has more than {MAX_RANK} axes, numpy's limit")
    return replace(steps, names=_names(pattern, len(shape)))


def _common_split(before: Sequence[int], after: Sequence[int]) -> tuple[int, ...]:
    """Return the shortest shape that gives either of these when some of its axes are merged.

    An array can be viewed in that shape whatever its strides, since splitting an axis never copies.
    """
    if 0 in before:
        return tuple(before)
    cuts = sorted({1, *accumulate(before, mul), *accumulate(after, mul)})
    return tuple(inner // outer for outer, inner in pairwise(cuts))


def _names(pattern: str, rank: int) -> tuple[str, ...]:
    parts = re.findall(r"\(.*?\)|\.\.\.|\w+", pattern.partition("->")[0])
    return tuple(
        part if part.isidentifier() else ""
        for part in parts
        for _ in range(rank + 1 - len(parts) if part == "..." else 1)
    )
