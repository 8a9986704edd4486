"""The schedules that differ from a given one in a single aspect, for a search to try."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from codegen.plan.legality import unmet_requirement
from codegen.plan.plan import Plan
from codegen.plan.rules import PACKED_PANEL, Arrays, legal_plans
from codegen.plan.schedule import Schedule
from codegen.plan.tiles.choose import TILES
from codegen.targets import KIB, LINE

ASPECTS = "rule", "prefetch", "row", "tile", "panel", "order"
"""What a search changes, in the order in which it does. The likeliest to gain comes first."""


class Variants:
    """The legal variants of one nest's plan. No two that it yields have the same C."""

    def __init__(self, default: Plan, starts_on_line: bool) -> None:
        self._default, self._starts_on_line = default, starts_on_line
        self._seen = {_identity(default)}

    def untried(self, best: Schedule | None, aspect: str) -> Iterator[Schedule]:
        plan = replace(self._default, schedule=best or self._default.schedule)
        for fields in self._changes(plan)[aspect]:
            changed = plan.changed(**fields | {"rule": ""})
            if not unmet_requirement(changed) and _identity(changed) not in self._seen:
                self._seen.add(_identity(changed))
                yield changed.schedule

    def _changes(self, plan: Plan) -> dict[str, list[dict[str, Any]]]:
        best, blank = plan.schedule, Plan(plan.nest, plan.target)
        # Changing how a plan stores pays only along with other changes. So take whole schedules
        # from the rules, as they would choose them for a huge, a middling and a tiny array.
        sizes = 2**40, plan.target.machine.past_cache_from - 1, 1
        ruled = (islice(legal_plans(blank, Arrays(n, self._starts_on_line)), 3) for n in sizes)
        panel = best.panel or plan.target.machine.panel
        return {
            "rule": [other.schedule._asdict() for plans in ruled for other in plans],
            "prefetch": [
                {"src_prefetch": src, "dst_prefetch": dst}
                for src in ("panel", "strip", "")
                for dst in (src, "")[best.stores != "cached" :]
            ],
            "row": [{"row": n} for n in (2 * best.row, best.row // 2, 4 * best.row) if n >= LINE],
            "tile": [{"tile": name} for name in TILES if name != "one lane"],
            "panel": [{"panel": n} for n in (panel // 2, panel // 4, 2 * panel) if n >= 4 * KIB],
            "order": [
                {"follows_dst": not best.follows_dst},
                {"packs": not best.packs, "panel": 0 if best.packs else PACKED_PANEL},
                {"aligns": not best.aligns},
            ],
        }


def _identity(plan: Plan) -> object:
    """Return a value that is equal for plans with the same C."""
    cut = tuple(loop for loop in plan.panel_order if plan.panel_counts[loop] != 1)
    rest = plan.schedule._replace(rule="", tile="", row=0, panel=0, follows_dst=False)
    return rest, plan.tile, plan.strip, plan.panel, cut
