"""An einops pattern as a transpose between two reshapes. einops parses it, and is recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from itertools import accumulate, pairwise
from operator import mul

from codegen.describe.arguments import MAX_RANK, integer
from codegen.quoting import quoted, shortened


@dataclass(frozen=True)
class Steps:
    """To einops it is both an array and that array's library."""

    split: tuple[int, ...]
    perm: tuple[int, ...]
    shape: tuple[int, ...]
    is_permuted: bool = False
    letters: str = ""
    """For each axis of the input, its name if that is one letter."""

    @property
    def permuted(self) -> tuple[int, ...]:
        return tuple(self.split[axis] for axis in self.perm)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array_namespace__(self) -> type[Steps]:
        return Steps

    def reshape(self, shape: Sequence[int]) -> Steps:
        extents = tuple(map(int, shape))  # einops may recall another caller's numpy integers
        return replace(self, shape=extents)

    def permute_dims(self, axes: Sequence[int]) -> Steps:
        return Steps(self.shape, tuple(axes), tuple(self.shape[n] for n in axes), is_permuted=True)


def describe_pattern(shape: tuple[int, ...], pattern: str, sizes: Mapping[str, int]) -> Steps:
    if not isinstance(pattern, str):
        raise TypeError(f"pattern {quoted(pattern)} is not a string, such as 'b c h w -> b h w c'")
    if not (isinstance(sizes, Mapping) and all(isinstance(name, str) for name in sizes)):
        raise TypeError(f"sizes {quoted(sizes)} is not a dict of extents, such as {{'p': 16}}")
    extents = tuple((name, integer(size, "sizes", sizes)) for name, size in sizes.items())
    if any(extent < 0 for _, extent in extents):
        raise ValueError(f"sizes {quoted(sizes)} has a negative extent")
    return _recorded(shape, pattern, extents)


@lru_cache(maxsize=256)
def _recorded(shape: tuple[int, ...], pattern: str, sizes: tuple[tuple[str, int], ...]) -> Steps:
    try:
        einops, array_api = import_module("einops"), import_module("einops.array_api")
    except ImportError as error:
        raise ImportError("rearrange needs a package: pip install einops") from error
    if pattern.count("->") != 1:
        raise ValueError(f"pattern {quoted(pattern)} needs one '->', as in 'b c h w -> b h w c'")
    try:
        steps: Steps = array_api.rearrange(_unpermuted(shape), pattern, **dict(sizes))
    except (einops.EinopsError, TypeError, ZeroDivisionError) as error:
        raise ValueError(
            f"pattern {quoted(pattern)}, for shape {shape}: {shortened(str(error).strip())}"
        ) from None
    if not steps.is_permuted:  # then a reshape may have been the split, the merge or both
        steps = replace(_unpermuted(_common_split(shape, steps.shape)), shape=steps.shape)
    if max(len(steps.split), steps.ndim) > MAX_RANK:
        raise ValueError(f"pattern {quoted(pattern)} has more than {MAX_RANK} axes, numpy's limit")
    return replace(steps, letters=_letters(pattern, len(shape)))


def _common_split(before: Sequence[int], after: Sequence[int]) -> tuple[int, ...]:
    """The fewest axes that both shapes merge from. Splitting an array's axes never copies it."""
    if 0 in before:
        return tuple(before)
    cuts = sorted({1, *accumulate(before, mul), *accumulate(after, mul)})
    return tuple(inner // outer for outer, inner in pairwise(cuts))


def _unpermuted(shape: tuple[int, ...]) -> Steps:
    return Steps(shape, tuple(range(len(shape))), shape)


def _letters(pattern: str, rank: int) -> str:
    names = re.findall(r"\(.*?\)|\.\.\.|\w+", pattern.partition("->")[0])
    letters = "".join(
        "?" * (rank + 1 - len(names)) if name == "..." else name if len(name) == 1 else "?"
        for name in names
    ).upper()
    return "".join(letter if letters.count(letter) == 1 else "?" for letter in letters)
