"""Render: print a plan as C. Everything was decided before; this only names and formats."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path

import jinja2

from codegen.describe import Transpose
from codegen.plan import Plan, tuning
from codegen.plan.explain import summary
from codegen.plan.schedule import Schedule
from codegen.plan.tile import Index
from codegen.symbolic import Expression, Named, Size, Variable, named, symbols, total
from codegen.targets import Target

DEFAULT_NAME = "transpose"


@dataclass(frozen=True)
class Access:
    """A vector, and the offset of each of its pieces."""

    vector: int
    offsets: tuple[Size, ...]


@dataclass(frozen=True)
class Shuffled:
    vector: int
    left: int
    right: int
    lanes: int
    picks: tuple[int, ...]


@dataclass(frozen=True)
class TileFunction:
    """A tile with its indices turned into byte offsets, and its picks spread over the vector."""

    width: int
    loads: tuple[Access, ...]
    shuffles: tuple[Shuffled, ...]
    stores: tuple[Access, ...]
    repeats: int
    src_step: Size
    dst_step: Size

    @property
    def parameters(self) -> list[Variable | Named]:
        return sorted(symbols(_sizes_in(self)), key=str)


def render_transpose(request: Transpose, plan: Plan, name: str = DEFAULT_NAME) -> str:
    schedules = [choice.schedule for choice in plan.choices]
    tiles = [_tile_function(plan, schedule) for schedule in schedules]
    used = [tile for tile, schedule in zip(tiles, schedules) if schedule.tiles]
    vector_tiles = [tile for tile in used if tile.loads]
    return render(
        "transpose.c.j2",
        name=name,
        request=request,
        plan=plan,
        target=plan.target,
        summary=summary(plan),
        tiles=tiles,
        widths=[width for width in plan.target.widths if vector_tiles][::-1],
        joined=sorted({t.width >> n for t in vector_tiles for a in t.loads for n in range(len(a.offsets) // 2)}),
        split=sorted({(t.width, len(a.offsets)) for t in vector_tiles for a in t.stores if a.offsets[1:]}),
        shuffle_types=sorted({(t.width, s.lanes) for t in vector_tiles for s in t.shuffles}),
        streams=any(schedule.method.streams for schedule in schedules),
        prefetches=any(schedule.lookahead for schedule in schedules),
        operations={sign for sign in ("min", "max") if _mentions(sign, plan.choices)},
    )


def render(template: str, **values: object) -> str:
    text = _environment().get_template(template).render(values)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def _tile_function(plan: Plan, schedule: Schedule) -> TileFunction:
    tile, src_strides, dst_strides = schedule.tile, plan.geometry.src.strides, schedule.tile_strides

    def offset(index: Index, strides: tuple[Size, ...]) -> Size:
        return total(stride * at for stride, at in zip(strides, index))

    shuffles = []
    for vector, shuffle in enumerate(tile.network.shuffles, len(tile.loads)):
        lanes, segments = len(shuffle.picks), tile.width // tile.segment
        picks = tuple(
            (pick // lanes * segments + segment) * lanes + pick % lanes
            for segment in range(segments)
            for pick in shuffle.picks
        )
        shuffles.append(Shuffled(vector, shuffle.left, shuffle.right, len(picks), picks))
    return TileFunction(
        tile.width,
        loads=tuple(
            Access(vector, tuple(offset(piece, src_strides) for piece in pieces))
            for vector, pieces in enumerate(tile.loads)
        ),
        shuffles=tuple(shuffles),
        stores=tuple(
            Access(vector, tuple(offset(piece, dst_strides) for piece in pieces))
            for vector, pieces in zip(tile.network.results, tile.stores)
        ),
        repeats=tile.repeats,
        src_step=offset(tile.repeat_step, src_strides),
        dst_step=offset(tile.repeat_step, dst_strides),
    )


def _constants(*parts: object) -> list[Named]:
    """The named values that these parts of a plan need, each after those that it needs."""
    return [s for s in symbols(_sizes_in(parts), expand=True) if isinstance(s, Named)]


def _mentions(sign: str, part: object) -> bool:
    sizes = [*_sizes_in(part), *(constant.value for constant in _constants(part))]
    return any(f"{sign}(" in str(size) for size in sizes)


def _sizes_in(part: object) -> Iterator[Expression]:
    if isinstance(part, Expression):
        yield part
    elif isinstance(part, tuple | list):
        for member in part:
            yield from _sizes_in(member)
    elif is_dataclass(part):
        yield from _sizes_in([getattr(part, field.name) for field in fields(part)])


def _plus(pointer: str, offset: Size) -> str:
    """Brackets keep every intermediate pointer inside its buffer."""
    text = str(offset)
    if " + " in text or " - " in text:
        return f"{pointer} + ({text})"
    return pointer if offset == 0 else f"{pointer} + {text}".replace("+ -", "- ")


@cache
def _environment() -> jinja2.Environment:
    package = Path(__file__).parent
    environment = jinja2.Environment(
        # A wheel holds the templates inside the package; a checkout has them beside it.
        loader=jinja2.FileSystemLoader([package / "templates", package.parent / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["plus"] = _plus
    environment.globals.update(constants=_constants, tuning=tuning)
    return environment
